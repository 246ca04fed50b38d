#include <kubefpga/mapping/update.h>

#include "operations.h"
#include "quantity.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

static const struct pick_field container_fields[] = {
    { PICK_KEY("name"), .selects = true },
    { PICK_KEY("resources"), .type = PICK_ANY },
    { PICK_KEY("env"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field spec_fields[] = {
    { PICK_KEY("affinity"), .type = PICK_ANY },
    { PICK_KEY("containers"), .type = PICK_LIST, .fields = container_fields },
    { PICK_KEY("initContainers"), .type = PICK_LIST, .fields = container_fields },
    { 0 },
};

static const struct pick_field metadata_fields[] = {
    { PICK_KEY("labels"), .type = PICK_ANY },
    { PICK_KEY("annotations"), .type = PICK_ANY },
    { 0 },
};

const struct pick_field update_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = metadata_fields },
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = spec_fields },
    { 0 },
};

/* One container, as the update has it and as it is stored. */
struct container {
    const char *list;
    unsigned position;
    const json_t *asked;
    const json_t *stored;
    const json_t *functions; /* its part of the stored annotation */
};

#define CONTAINER "/spec/%s/%u"
#define CONTAINER_OF(container) (container)->list, (container)->position

static char *dump(const json_t *value)
{
    return json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
}

static bool was_admitted_as(const struct container *container, const char *resource,
                            const json_t *quantity)
{
    unsigned count;

    for (size_t i = 0; i < json_array_size(container->functions); i++) {
        const json_t *function = json_array_get(container->functions, i);

        if (text_equal(JSON_TEXT_AT(function, "name"), resource + strlen(RESOURCE_PREFIX)))
            return quantity_read_count(quantity, &count) &&
                   count == json_integer_value(JSON_AT(function, "count"));
    }
    return false;
}

/* Whether it names every function that it was admitted with, and asks for nothing new. */
static bool names_its_functions(const struct container *container, const char *section)
{
    size_t named = 0;
    const char *resource;
    const json_t *quantity;

    json_object_foreach (JSON_AT(container->asked, "resources", section), resource, quantity) {
        if (!text_starts_with(resource, RESOURCE_PREFIX))
            continue;
        if (was_admitted_as(container, resource, quantity))
            named++;
        else if (!json_equal(quantity, JSON_AT(container->stored, "resources", section, resource)))
            return false;
    }
    return named == json_array_size(container->functions);
}

static void restore_resources(struct patch *patch, const struct container *container,
                              const char *section)
{
    json_t *asked = JSON_AT(container->asked, "resources", section);
    json_t *stored = JSON_AT(container->stored, "resources", section);
    const char *resource;
    const json_t *quantity;

    if (!names_its_functions(container, section))
        return;
    json_object_foreach (asked, resource, quantity) {
        if (text_starts_with(resource, RESOURCE_PREFIX) && !JSON_AT(stored, resource))
            operations_remove(patch, CONTAINER "/resources/%s/%s", CONTAINER_OF(container), section,
                              resource);
    }
    json_object_foreach (stored, resource, quantity) {
        if (!text_starts_with(resource, RESOURCE_PREFIX) ||
            json_equal(quantity, JSON_AT(asked, resource)))
            continue;

        AUTO_FREE char *value = dump(quantity);
        operations_add(patch, value, CONTAINER "/resources/%s/%s", CONTAINER_OF(container), section,
                       resource);
    }
}

/* What an env says once the variables that admission writes are set apart. */
struct env {
    json_t *others;       /* in order */
    json_t *ids;          /* the values of its pairs, as keys */
    const json_t *tuning; /* the entry, or NULL */
};

static struct env env_read(const json_t *entries)
{
    struct env env = { json_array(), json_object(), NULL };

    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        const char *name = JSON_TEXT_AT(entry, "name");

        if (demand_is_pair_variable(name))
            json_object_set_new(env.ids, JSON_TEXT_AT(entry, "value"), json_true());
        else if (text_equal(name, TUNING_VARIABLE))
            env.tuning = entry;
        else
            json_array_append_new(env.others, json_deep_copy(entry));
    }
    return env;
}

static void env_release(struct env *env)
{
    json_decref(env->others);
    json_decref(env->ids);
}
#define AUTO_ENV __attribute__((cleanup(env_release)))

static bool is_same_env(const struct container *container)
{
    AUTO_ENV struct env asked = env_read(JSON_AT(container->asked, "env"));
    AUTO_ENV struct env stored = env_read(JSON_AT(container->stored, "env"));

    /* Only beside a node-level name do the author's own pairs choose anything. */
    return json_equal(asked.others, stored.others) &&
           (!asked.tuning || json_equal(asked.tuning, stored.tuning)) &&
           (names_its_functions(container, "limits") || json_equal(asked.ids, stored.ids));
}

static void restore_env(struct patch *patch, const struct container *container)
{
    const json_t *asked = JSON_AT(container->asked, "env");
    const json_t *stored = JSON_AT(container->stored, "env");

    if (asked == stored || json_equal(asked, stored) || !is_same_env(container))
        return;
    if (!stored) {
        operations_remove(patch, CONTAINER "/env", CONTAINER_OF(container));
        return;
    }

    AUTO_FREE char *value = dump(stored);
    operations_add(patch, value, CONTAINER "/env", CONTAINER_OF(container));
}

static void restore_containers(struct patch *patch, const json_t *asked, const json_t *stored,
                               const char *list, const json_t *annotation)
{
    for (unsigned i = 0; i < json_array_size(JSON_AT(asked, list)); i++) {
        struct container container = { list, i, json_array_get(JSON_AT(asked, list), i),
                                       json_array_get(JSON_AT(stored, list), i), NULL };
        const char *name = JSON_TEXT_AT(container.stored, "name");

        container.functions = JSON_AT(annotation, name);
        if (json_array_size(container.functions) == 0 ||
            json_array_size(container.functions) > DEMAND_MAX_CONTAINER_UNITS ||
            !text_equal(JSON_TEXT_AT(container.asked, "name"), name))
            continue;
        restore_resources(patch, &container, "limits");
        restore_resources(patch, &container, "requests");
        restore_env(patch, &container);
    }
}

static bool is_our_key(const char *key)
{
    return text_starts_with(key, "kubefpga.io/") || strstr(key, ".kubefpga.io/");
}

/* Whether a part of an affinity has nothing but conditions on our own node labels. */
static bool is_ours(const json_t *part)
{
    const char *label = json_string_value(JSON_AT(part, "key") ?: JSON_AT(part, "topologyKey"));
    size_t members = json_array_size(part);
    const char *key;
    const json_t *member;

    if (label)
        return is_our_key(label);
    for (size_t i = 0; i < json_array_size(part); i++) {
        if (!is_ours(json_array_get(part, i)))
            return false;
    }
    json_object_foreach ((json_t *)part, key, member) {
        if (!text_equal(key, "weight") && !is_ours(member))
            return false;
        members++;
    }
    return members > 0;
}

static bool lacks_only_ours(const json_t *asked, const json_t *stored);

/* Admission may have made several terms of one, each with other expressions of ours. */
static bool list_lacks_only_ours(const json_t *asked, const json_t *stored)
{
    size_t matched = 0;

    for (size_t i = 0; i < json_array_size(stored); i++) {
        const json_t *item = json_array_get(stored, i);
        const json_t *next = json_array_get(asked, matched);
        const json_t *last = matched > 0 ? json_array_get(asked, matched - 1) : NULL;

        if (next && lacks_only_ours(next, item))
            matched++;
        else if (!is_ours(item) && !(last && lacks_only_ours(last, item)))
            return false;
    }
    return matched == json_array_size(asked);
}

static bool lacks_only_ours(const json_t *asked, const json_t *stored)
{
    size_t matched = 0;
    const char *key;
    const json_t *member;

    if (!asked)
        return is_ours(stored);
    if (json_is_array(asked) && json_is_array(stored))
        return list_lacks_only_ours(asked, stored);
    if (!json_is_object(asked) || !json_is_object(stored))
        return json_equal(asked, stored);
    json_object_foreach ((json_t *)stored, key, member) {
        if (!lacks_only_ours(JSON_AT(asked, key), member))
            return false;
        matched += JSON_AT(asked, key) != NULL;
    }
    return matched == json_object_size(asked);
}

static void restore_affinity(struct patch *patch, const json_t *asked, const json_t *stored)
{
    if (json_equal(asked, stored) || !lacks_only_ours(asked, stored))
        return;

    AUTO_FREE char *value = dump(stored);
    operations_add(patch, value, "/spec/affinity");
}

/* `section` is labels or annotations, of which `kubectl replace` drops ours. */
static void restore_metadata(struct patch *patch, const json_t *pod, const json_t *stored_pod,
                             const char *section)
{
    const json_t *asked = JSON_AT(pod, "metadata", section);
    bool has_section = json_is_object(asked);
    const char *key;
    const json_t *text;

    json_object_foreach (JSON_AT(stored_pod, "metadata", section), key, text) {
        if (!is_our_key(key) || JSON_AT(asked, key))
            continue;
        if (!has_section)
            operations_add(patch, "{}", "/metadata/%s", section);
        has_section = true;

        AUTO_FREE char *value = dump(text);
        operations_add(patch, value, "/metadata/%s/%s", section, key);
    }
}

void update_restore(const json_t *pod, const json_t *stored_pod, struct patch *out)
{
    const json_t *asked = JSON_AT(pod, "spec");
    const json_t *stored = JSON_AT(stored_pod, "spec");
    json_auto_t *annotation =
        demand_read_annotation(JSON_AT(stored_pod, "metadata", "annotations", DEMAND_ANNOTATION));

    if (!annotation || !json_is_object(asked))
        return;
    restore_containers(out, asked, stored, "initContainers", annotation);
    restore_containers(out, asked, stored, "containers", annotation);
    restore_affinity(out, JSON_AT(asked, "affinity"), JSON_AT(stored, "affinity"));
    if (out->operations.length == 0 || !json_is_object(JSON_AT(pod, "metadata")))
        return;
    restore_metadata(out, pod, stored_pod, "labels");
    restore_metadata(out, pod, stored_pod, "annotations");
}
