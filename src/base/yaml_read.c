#include <kubefpga/base/yaml.h>

#include "yaml_load.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <dirent.h>
#include <sys/stat.h>

enum {
    /* Every item of a list can inherit its kind and apiVersion. */
    MAX_TYPE_LENGTH = 512
};

int yaml_locate_error(const struct yaml_object *object, const json_t *value, struct error *err)
{
    const struct yaml_place *place = yaml_source_find(object->source, value);

    if (!place)
        place = yaml_source_find(object->source, object->value);
    return error_wrap(err, "%s:%zu", object->source->name, place ? place->line : object->line);
}

const char *yaml_number_text(const struct yaml_object *object, const json_t *value)
{
    const struct yaml_place *place =
        json_is_number(value) ? yaml_source_find(object->source, value) : NULL;

    return place ? place->number_text : NULL;
}

static int check_is_map(const struct yaml_object *object, struct error *err)
{
    if (json_is_object(object->value))
        return 0;
    error_set(err, "expected an object with keys and values, but found %s",
              json_is_array(object->value) ? "a list" : "a single value");
    return yaml_locate_error(object, NULL, err);
}

static int add_document(struct yaml_objects *objects, const struct yaml_object *object,
                        struct error *err)
{
    if (check_is_map(object, err) < 0)
        return -1;
    /* The capacity doubles whenever the count reaches a power of two. */
    if ((objects->count & (objects->count - 1)) == 0)
        objects->items = xreallocarray(objects->items, 2 * objects->count + 1, sizeof *object);
    objects->items[objects->count++] = *object;
    json_incref(object->value);
    return 0;
}

/* The API server leaves the type off the items of a PodList and its like. */
static void inherit_type(json_t *item, const json_t *list)
{
    const char *kind = JSON_TEXT_AT(list, "kind");

    if (JSON_AT(item, "kind") || JSON_AT(item, "apiVersion") || !text_ends_with(kind, "List"))
        return;
    json_object_set(item, "apiVersion", JSON_AT(list, "apiVersion"));
    json_object_set_new(item, "kind", json_stringn(kind, strlen(kind) - strlen("List")));
}

static int add_manifest(struct yaml_objects *objects, const struct yaml_object *object,
                        struct error *err)
{
    const char *kind = JSON_TEXT_AT(object->value, "kind");
    const json_t *items = JSON_AT(object->value, "items");

    if (check_is_map(object, err) < 0)
        return -1;
    if (!kind[0] || !JSON_TEXT_AT(object->value, "apiVersion")[0]) {
        error_set(err, "not a Kubernetes object: it has no %s", kind[0] ? "apiVersion" : "kind");
        return yaml_locate_error(object, NULL, err);
    }
    if (json_string_length(JSON_AT(object->value, "kind")) > MAX_TYPE_LENGTH ||
        json_string_length(JSON_AT(object->value, "apiVersion")) > MAX_TYPE_LENGTH) {
        error_set(err, "not a Kubernetes object: its kind or apiVersion is longer than %d bytes",
                  MAX_TYPE_LENGTH);
        return yaml_locate_error(object, NULL, err);
    }
    if (json_is_null(items) && text_ends_with(kind, "List"))
        return 0;
    if (!json_is_array(items))
        return add_document(objects, object, err);

    for (size_t i = 0; i < json_array_size(items); i++) {
        struct yaml_object item = *object;

        item.value = json_array_get(items, i);
        inherit_type(item.value, object->value);
        if (add_manifest(objects, &item, err) < 0)
            return -1;
    }
    return 0;
}

typedef int object_adder(struct yaml_objects *objects, const struct yaml_object *object,
                         struct error *err);

static int parse(const char *name, const char *bytes, size_t length, object_adder *add,
                 struct yaml_objects *objects, struct error *err)
{
    if (length > YAML_MAX_FILE_BYTES)
        return error_set(err, "%s is larger than %d bytes", name, YAML_MAX_FILE_BYTES);

    struct yaml_source *source = xcalloc(1, sizeof *source);

    source->name = xstrdup(name);
    source->next = objects->sources;
    objects->sources = source;
    if (yaml_source_load(source, bytes, length, err) < 0)
        return -1;

    for (size_t i = 0; i < source->documents.count; i++) {
        const struct yaml_place *document = &source->documents.items[i];
        struct yaml_object object = { document->value, source, document->line };

        if (add(objects, &object, err) < 0)
            return -1;
    }
    return 0;
}

int yaml_parse_documents(const char *name, const char *bytes, size_t length,
                         struct yaml_objects *objects, struct error *err)
{
    return parse(name, bytes, length, add_document, objects, err);
}

int yaml_parse_manifests(const char *name, const char *bytes, size_t length,
                         struct yaml_objects *objects, struct error *err)
{
    return parse(name, bytes, length, add_manifest, objects, err);
}

static int read_file(const char *path, struct yaml_objects *objects, struct error *err)
{
    AUTO_BUFFER struct buffer contents = { 0 };

    if (file_read_input(path, YAML_MAX_FILE_BYTES, &contents, err) < 0)
        return -1;
    return yaml_parse_manifests(file_input_name(path), buffer_text(&contents), contents.length,
                                objects, err);
}

static bool is_directory(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int has_manifest_name(const struct dirent *entry)
{
    return text_ends_with(entry->d_name, ".yaml") || text_ends_with(entry->d_name, ".yml") ||
           text_ends_with(entry->d_name, ".json");
}

static int read_directory(const char *path, struct yaml_objects *objects, struct error *err)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(path, &entries, has_manifest_name, alphasort);
    const char *separator = text_ends_with(path, "/") ? "" : "/";
    int result = 0;

    if (count < 0)
        return error_set_errno(err, "read %s", path);
    if (count == 0)
        return error_set(err, "%s holds no .yaml, .yml or .json file", path);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *file = xasprintf("%s%s%s", path, separator, entries[i]->d_name);

        if (result == 0 && !is_directory(file))
            result = read_file(file, objects, err);
        free(entries[i]);
    }
    return result;
}

int yaml_read_manifests(const char *path, struct yaml_objects *objects, struct error *err)
{
    if (!text_equal(path, "-") && is_directory(path))
        return read_directory(path, objects, err);
    return read_file(path, objects, err);
}

void yaml_objects_release(struct yaml_objects *objects)
{
    for (size_t i = 0; i < objects->count; i++)
        json_decref(objects->items[i].value);
    free(objects->items);
    while (objects->sources) {
        struct yaml_source *source = objects->sources;

        objects->sources = source->next;
        yaml_source_free(source);
    }
    *objects = (struct yaml_objects){ 0 };
}
