#include <kubefpga/tuning/files.h>

#include <kubefpga/base/text.h>

bool tuning_files_is_tuning(const struct yaml_object *object)
{
    return text_equal(JSON_TEXT_AT(object->value, "kind"), TUNING_KIND);
}

struct tuning *tuning_files_read(const struct yaml_object *object, struct error *err)
{
    const json_t *version = JSON_AT(object->value, "apiVersion");
    const json_t *namespace = JSON_AT(object->value, "metadata", "namespace");
    const json_t *blamed = NULL;
    AUTO(tuning_release) struct tuning *tuning = tuning_from_json(object->value, &blamed);

    if (!text_equal(json_text_or_empty(version), TUNING_API_VERSION)) {
        error_set(err, "its apiVersion must be " TUNING_API_VERSION);
        blamed = version;
    } else if (namespace && !json_is_null(namespace) && !json_is_string(namespace)) {
        error_set(err, "metadata.namespace must be text: quote it");
        blamed = namespace;
    } else if (tuning->problem) {
        error_set(err, "%s", tuning->problem);
    } else {
        return STEAL(tuning);
    }
    error_wrap(err, TUNING_KIND " \"%.253s\"", JSON_TEXT_AT(object->value, "metadata", "name"));
    yaml_locate_error(object, blamed, err);
    return NULL;
}

int tuning_files_add(const struct yaml_objects *objects, const char *default_namespace,
                     struct tuning_catalog *catalog, struct error *err)
{
    for (size_t i = 0; i < objects->count; i++) {
        const struct yaml_object *object = &objects->items[i];
        const char *namespace = JSON_TEXT_AT(object->value, "metadata", "namespace");

        if (!tuning_files_is_tuning(object))
            continue;

        struct tuning *tuning = tuning_files_read(object, err);
        if (!tuning)
            return -1;
        tuning_catalog_put(catalog, namespace[0] ? namespace : default_namespace, tuning);
    }
    return 0;
}
