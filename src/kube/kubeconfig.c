#include "kubeconfig.h"

#include "overrides.h"

#include <kubefpga/base/text.h>
#include <kubefpga/base/yaml.h>

enum field_type {
    FIELD_TEXT,
    FIELD_PATH,
    FIELD_COMMAND, /* a path only if it has a slash; else looked for on $PATH */
    FIELD_BASE64,
    FIELD_BOOLEAN,
    FIELD_MAP,
    FIELD_TEXT_LIST,
    FIELD_MAP_LIST,
    FIELD_MAP_OF_TEXT_LISTS,
};

struct field {
    const char *key;
    enum field_type type;
    const struct field *fields; /* of a map, or of each map in a list */
};

/* The fields that we use. As in kubectl, any other is ignored. */
static const struct field variable_fields[] = {
    { .key = "name", .type = FIELD_TEXT },
    { .key = "value", .type = FIELD_TEXT },
    { 0 },
};
static const struct field exec_fields[] = {
    { .key = "apiVersion", .type = FIELD_TEXT },
    { .key = "command", .type = FIELD_COMMAND },
    { .key = "args", .type = FIELD_TEXT_LIST },
    { .key = "env", .type = FIELD_MAP_LIST, .fields = variable_fields },
    { .key = "installHint", .type = FIELD_TEXT },
    { .key = "interactiveMode", .type = FIELD_TEXT },
    { .key = "provideClusterInfo", .type = FIELD_BOOLEAN },
    { 0 },
};
static const struct field user_fields[] = {
    { .key = "client-certificate", .type = FIELD_PATH },
    { .key = "client-certificate-data", .type = FIELD_BASE64 },
    { .key = "client-key", .type = FIELD_PATH },
    { .key = "client-key-data", .type = FIELD_BASE64 },
    { .key = "token", .type = FIELD_TEXT },
    { .key = "tokenFile", .type = FIELD_PATH },
    { .key = "username", .type = FIELD_TEXT },
    { .key = "password", .type = FIELD_TEXT },
    { .key = "as", .type = FIELD_TEXT },
    { .key = "as-uid", .type = FIELD_TEXT },
    { .key = "as-groups", .type = FIELD_TEXT_LIST },
    { .key = "as-user-extra", .type = FIELD_MAP_OF_TEXT_LISTS },
    { .key = "auth-provider", .type = FIELD_MAP },
    { .key = "exec", .type = FIELD_MAP, .fields = exec_fields },
    { 0 },
};
static const struct field cluster_fields[] = {
    { .key = "server", .type = FIELD_TEXT },
    { .key = "certificate-authority", .type = FIELD_PATH },
    { .key = "certificate-authority-data", .type = FIELD_BASE64 },
    { .key = "insecure-skip-tls-verify", .type = FIELD_BOOLEAN },
    { .key = "tls-server-name", .type = FIELD_TEXT },
    { .key = "proxy-url", .type = FIELD_TEXT },
    { .key = "disable-compression", .type = FIELD_BOOLEAN }, /* we never ask for any */
    { .key = "extensions", .type = FIELD_MAP_LIST },
    { 0 },
};
static const struct field context_fields[] = {
    { .key = "cluster", .type = FIELD_TEXT },
    { .key = "user", .type = FIELD_TEXT },
    { .key = "namespace", .type = FIELD_TEXT },
    { 0 },
};

#define NAMED_LIST(list, entry, entry_fields)                                                      \
    {                                                                                              \
        .key = (list), .type = FIELD_MAP_LIST, .fields = (const struct field[])                    \
        {                                                                                          \
            { .key = "name", .type = FIELD_TEXT },                                                 \
                { .key = (entry), .type = FIELD_MAP, .fields = (entry_fields) }, { 0 },            \
        }                                                                                          \
    }

static const struct field file_fields[] = {
    { .key = "current-context", .type = FIELD_TEXT },
    NAMED_LIST("clusters", "cluster", cluster_fields),
    NAMED_LIST("users", "user", user_fields),
    NAMED_LIST("contexts", "context", context_fields),
    { 0 },
};

static bool is_list_of(const json_t *value, json_type type)
{
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (json_typeof(json_array_get(value, i)) != type)
            return false;
    }
    return json_is_array(value);
}

static bool is_map_of_text_lists(const json_t *value)
{
    const char *key;
    json_t *member;

    json_object_foreach ((json_t *)value, key, member) {
        if (!is_list_of(member, JSON_STRING) && !json_is_null(member))
            return false;
    }
    return json_is_object(value);
}

/* What the value should have been, or NULL if it is right. */
static const char *expected_type(const json_t *value, enum field_type type)
{
    AUTO_BUFFER struct buffer decoded = { 0 };

    switch (type) {
    case FIELD_BASE64:
        return json_is_string(value) && text_base64_decode(json_string_value(value), &decoded)
                   ? NULL
                   : "base64";
    case FIELD_BOOLEAN:
        return json_is_boolean(value) ? NULL : "true or false";
    case FIELD_MAP:
        return json_is_object(value) ? NULL : "a map";
    case FIELD_TEXT_LIST:
        return is_list_of(value, JSON_STRING) ? NULL : "a list of text";
    case FIELD_MAP_LIST:
        return is_list_of(value, JSON_OBJECT) ? NULL : "a list of maps";
    case FIELD_MAP_OF_TEXT_LISTS:
        return is_map_of_text_lists(value) ? NULL : "a map of lists of text";
    default:
        return json_is_string(value) ? NULL : "text";
    }
}

static void make_absolute(json_t *map, const struct field *field, const char *directory)
{
    const char *path = JSON_TEXT_AT(map, field->key);
    bool is_path = field->type == FIELD_PATH || (field->type == FIELD_COMMAND && strchr(path, '/'));

    if (is_path && path[0] && path[0] != '/') {
        AUTO_FREE char *absolute = xasprintf("%s/%s", directory, path);

        json_object_set_new(map, field->key, json_string_nocheck(absolute));
    }
}

/* Checks types and makes paths absolute. Errors never show a value, which may be a secret. */
static int prepare(const struct yaml_object *file, const char *directory, json_t *map,
                   const struct field *fields, struct error *err)
{
    for (const struct field *field = fields; field && field->key; field++) {
        json_t *value = json_object_get(map, field->key);

        if (!value || json_is_null(value))
            continue;

        const char *expected = expected_type(value, field->type);

        if (expected) {
            error_set(err, "%s must be %s", field->key, expected);
            return yaml_locate_error(file, json_is_boolean(value) ? map : value, err);
        }
        if (prepare(file, directory, value, field->fields, err) < 0)
            return -1;
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (prepare(file, directory, json_array_get(value, i), field->fields, err) < 0)
                return -1;
        }
        make_absolute(map, field, directory);
    }
    return 0;
}

static int merge_list(json_t **merged, const struct yaml_object *file, const char *list,
                      const char *kind, struct error *err)
{
    json_auto_t *own = json_object();
    json_t *entry;
    size_t index;

    json_array_foreach (JSON_AT(file->value, list), index, entry) {
        const char *name = JSON_TEXT_AT(entry, "name");
        json_t *settings = JSON_AT(entry, kind);

        if (json_object_get(own, name)) {
            error_set(err, "a second %s is named \"%s\"", kind, name);
            return yaml_locate_error(file, entry, err);
        }
        json_object_set_new(own, name, settings ? json_incref(settings) : json_object());
    }
    json_object_update(own, *merged);
    json_decref(*merged);
    *merged = STEAL(own);
    return 0;
}

int kubeconfig_merge(struct kubeconfig *merged, const char *name, const char *directory,
                     const char *bytes, size_t length, struct error *err)
{
    AUTO_YAML_OBJECTS struct yaml_objects documents = { 0 };

    if (yaml_parse_documents(name, bytes, length, &documents, err) < 0)
        return -1;
    if (documents.count == 0)
        return 0;

    const struct yaml_object *file = &documents.items[0];
    const char *kind = kubeconfig_text(file->value, "kind");
    const char *current = kubeconfig_text(file->value, "current-context");

    if (kind && !text_equal(kind, "Config")) {
        error_set(err, "this is a %s, not a kubeconfig", kind);
        return yaml_locate_error(file, NULL, err);
    }
    if (prepare(file, directory, file->value, file_fields, err) < 0 ||
        merge_list(&merged->clusters, file, "clusters", "cluster", err) < 0 ||
        merge_list(&merged->users, file, "users", "user", err) < 0 ||
        merge_list(&merged->contexts, file, "contexts", "context", err) < 0)
        return -1;
    if (current && !merged->current_context)
        merged->current_context = xstrdup(current);
    return 0;
}

static int add_context_names(const struct kubeconfig *merged, struct error *err)
{
    AUTO_BUFFER struct buffer names = { 0 };
    const struct error cause = *err;
    const char *name;
    json_t *context;

    json_object_foreach (merged->contexts, name, context)
        buffer_printf(&names, "%s%s", names.length > 0 ? ", " : "", name);
    return error_set(err, "%s (contexts: %s)", cause.text, names.length > 0 ? names.data : "none");
}

static int refuse_missing(const char *kind, const char *name, const char *context,
                          struct error *err)
{
    if (context)
        return error_set(err, "%s \"%s\" of context \"%s\" does not exist", kind, name, context);
    return error_set(err, "%s \"%s\" does not exist", kind, name);
}

int kubeconfig_choose(const struct kubeconfig *merged, const struct kube_flags *flags,
                      struct kubeconfig_choice *choice, struct error *err)
{
    const char *name = unless_empty(flags->context) ?: merged->current_context;
    const char *given_cluster = unless_empty(flags->cluster);
    const char *given_user = unless_empty(flags->user);
    bool has_server = unless_empty(flags->server) != NULL;

    if (!name && !given_cluster && !has_server) {
        error_set(err, "no current-context is set: choose one with `kubectl config use-context`");
        return add_context_names(merged, err);
    }
    choice->context = name ? json_object_get(merged->contexts, name) : NULL;
    if (name && !choice->context) {
        refuse_missing("context", name, NULL, err);
        return add_context_names(merged, err);
    }

    const char *cluster = given_cluster ?: JSON_TEXT_AT(choice->context, "cluster");
    const char *user = given_user ?: JSON_TEXT_AT(choice->context, "user");

    choice->cluster = json_object_get(merged->clusters, cluster);
    choice->user = json_object_get(merged->users, user);
    choice->user_name = user;
    if (!choice->cluster && (given_cluster || !has_server))
        return refuse_missing("cluster", cluster, given_cluster ? NULL : name, err);
    if (!choice->user && user[0])
        return refuse_missing("user", user, given_user ? NULL : name, err);
    if (!kubeconfig_text(choice->cluster, "server") && !has_server)
        return error_set(err, "cluster \"%s\" has no server", cluster);
    return 0;
}

const char *kubeconfig_text(const json_t *settings, const char *key)
{
    const char *text = JSON_TEXT_AT(settings, key);

    return text[0] ? text : NULL;
}

char *kubeconfig_data(const json_t *settings, const char *key)
{
    AUTO_BUFFER struct buffer decoded = { 0 };

    if (!text_base64_decode(JSON_TEXT_AT(settings, key), &decoded) || !buffer_text(&decoded)[0])
        return NULL;
    return buffer_take(&decoded);
}

void kubeconfig_release(struct kubeconfig *merged)
{
    free(merged->current_context);
    json_decref(merged->clusters);
    json_decref(merged->users);
    json_decref(merged->contexts);
    *merged = (struct kubeconfig){ 0 };
}
