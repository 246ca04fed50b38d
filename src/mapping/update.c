#include <kubefpga/mapping/update.h>

#include "operations.h"
#include "quantity.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/shell.h>

static const struct pick_field container_fields[] = {
    { PICK_KEY("name"), .selects = true },
    { PICK_KEY("resources"), .type = PICK_ANY },
    { PICK_KEY("env"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field spec_fields[] = {
    { PICK_KEY("affinity"), .type = PICK_ANY },
    { PICK_KEY("resourceClaims"), .type = PICK_ANY },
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

enum naming {
    NAMING_OTHER, /* it asks for something else, or by node-level names alone */
    NAMING_MIXED,
    NAMING_MAPPINGS,
};

/* One container, as the update has it and as it is stored. */
struct container {
    const json_t *asked;
    const json_t *stored;
    const json_t *functions; /* its part of the stored annotation */
    enum naming naming;
};

static unsigned count_of(const json_t *quantity)
{
    unsigned count;

    return quantity && quantity_read_count(quantity, &count) ? count : 0;
}

static struct resource_name resource_of(const json_t *function)
{
    const char *interface_id = JSON_TEXT_AT(function, "interfaceId");

    if (text_equal(JSON_TEXT_AT(function, "mode"), mapping_mode_name(MAPPING_MODE_AF)))
        return resource_af_name(interface_id, JSON_TEXT_AT(function, "afuId"));
    return resource_region_name(interface_id);
}

/* How many devices of a node-level resource it asks for by the names it was admitted with. */
static unsigned count_named(const struct container *container, const json_t *asked,
                            const char *resource)
{
    unsigned count = 0;

    for (size_t i = 0; i < json_array_size(container->functions); i++) {
        const json_t *function = json_array_get(container->functions, i);
        AUTO_FREE char *name = xasprintf(RESOURCE_PREFIX "%s", JSON_TEXT_AT(function, "name"));
        unsigned own = count_of(JSON_AT(asked, name));

        if (own <= json_integer_value(JSON_AT(function, "count")) &&
            text_equal(resource_of(function).text, resource))
            count += own;
    }
    return count;
}

/* How it asks for what it was admitted with. An apply leaves node-level names beside its own. */
static enum naming naming_of(const struct container *container)
{
    json_t *asked = JSON_AT(container->asked, "resources", "limits");
    json_t *stored = JSON_AT(container->stored, "resources", "limits");
    enum naming naming = NAMING_MAPPINGS;
    size_t recognised = 0, not_stored = 0;
    const char *resource;
    const json_t *quantity;

    json_object_foreach (stored, resource, quantity) {
        if (!text_starts_with(resource, RESOURCE_PREFIX) || count_of(quantity) == 0)
            continue;

        unsigned admitted = count_of(quantity), direct = count_of(JSON_AT(asked, resource));
        unsigned named = count_named(container, asked, resource);

        if (named + direct != admitted && !(named == admitted && direct == admitted))
            return NAMING_OTHER;
        if (named < admitted)
            naming = NAMING_MIXED;
        recognised += named;
    }
    json_object_foreach (asked, resource, quantity) {
        if (text_starts_with(resource, RESOURCE_PREFIX) && !JSON_AT(stored, resource))
            not_stored += count_of(quantity);
    }
    return recognised > 0 && recognised == not_stored ? naming : NAMING_OTHER;
}

/* The resource of AMD's plugin by which it asks for an entry of the annotation, or "". */
static const char *find_shell_resource(const struct container *container, const json_t *function)
{
    const char *resource;
    const json_t *quantity;

    json_object_foreach (JSON_AT(container->asked, "resources", "limits"), resource, quantity) {
        if (text_equal(shell_of_resource(resource).text, JSON_TEXT_AT(function, "shell")))
            return resource;
    }
    return "";
}

/* The resource that is named after an entry of the annotation. The caller frees it. */
static char *name_of(const struct container *container, const json_t *function)
{
    if (JSON_AT(function, "shell"))
        return xstrdup(find_shell_resource(container, function));
    return xasprintf("%s%s",
                     JSON_AT(function, "bitstreams") ? RESOURCE_FUNCTION_PREFIX : RESOURCE_PREFIX,
                     JSON_TEXT_AT(function, "name"));
}

/* A stored pod has a resource of AMD's plugin only if admission has left it to that plugin. */
static bool is_our_resource(const struct container *container, const char *resource)
{
    return resource_bare_name(resource) ||
           (shell_of_resource(resource).text[0] &&
            !JSON_AT(container->stored, "resources", "limits", resource));
}

/* The same for a container that was given claims, and so has kept none of its names. */
static enum naming naming_of_claimed(const struct container *container)
{
    json_auto_t *left = json_object(); /* what its limits have yet to be matched with */
    enum naming naming = NAMING_MAPPINGS;
    const char *resource;
    const json_t *value;

    json_object_foreach (JSON_AT(container->asked, "resources", "limits"), resource, value) {
        if (is_our_resource(container, resource))
            json_object_set_new(left, resource, json_integer(count_of(value)));
    }
    for (size_t i = 0; i < json_array_size(container->functions); i++) {
        const json_t *function = json_array_get(container->functions, i);
        AUTO_FREE char *name = name_of(container, function);
        json_int_t admitted = json_integer_value(JSON_AT(function, "count"));
        json_int_t named = json_integer_value(JSON_AT(left, name));

        if (named > admitted || admitted > DEMAND_MAX_CONTAINER_UNITS)
            return NAMING_OTHER;
        json_object_del(left, name);
        if (named == admitted)
            continue;

        json_t *direct = JSON_AT(left, resource_of(function).text);
        if (json_integer_set(direct, json_integer_value(direct) - (admitted - named)) < 0)
            return NAMING_OTHER;
        naming = NAMING_MIXED;
    }
    json_object_foreach (left, resource, value) {
        if (json_integer_value(value) != 0)
            return NAMING_OTHER;
    }
    return naming;
}

/* The entries of a list of claims that admission has not made. */
static json_t *own_claims(const json_t *claims)
{
    json_t *own = json_array();

    for (size_t i = 0; i < json_array_size(claims); i++) {
        const json_t *claim = json_array_get(claims, i);

        if (!claim_name_is_ours(JSON_TEXT_AT(claim, "name")))
            json_array_append_new(own, json_deep_copy(claim));
    }
    return own;
}

static bool has_our_claims(const json_t *claims)
{
    json_auto_t *own = own_claims(claims);

    return json_array_size(own) < json_array_size(claims);
}

/* The list `key`, if the asked one differs from it, and only in ours. */
static void restore_claims(struct place *place, const json_t *asked_parent,
                           const json_t *stored_parent, const char *key)
{
    const json_t *asked = JSON_AT(asked_parent, key), *stored = JSON_AT(stored_parent, key);
    json_auto_t *asked_own = own_claims(asked);
    json_auto_t *stored_own = own_claims(stored);

    if (has_our_claims(stored) && !json_equal(asked, stored) && json_equal(asked_own, stored_own))
        place_put(place, key, stored);
}

/* `section` is limits or requests. */
static void restore_counts(struct place *of_resources, const struct container *container,
                           const char *section)
{
    json_t *asked = JSON_AT(container->asked, "resources", section);
    json_t *stored = JSON_AT(container->stored, "resources", section);
    struct place place = place_object(of_resources, section, asked);
    const char *resource;
    const json_t *quantity;

    if (!json_is_object(asked))
        return;
    json_object_foreach (asked, resource, quantity) {
        if (is_our_resource(container, resource) && !JSON_AT(stored, resource))
            place_remove(&place, resource);
    }
    json_object_foreach (stored, resource, quantity) {
        if (text_starts_with(resource, RESOURCE_PREFIX) &&
            !json_equal(quantity, JSON_AT(asked, resource)))
            place_put(&place, resource, quantity);
    }
}

static void restore_resources(struct place *of_container, const struct container *container)
{
    const json_t *asked = JSON_AT(container->asked, "resources");
    struct place place = place_object(of_container, "resources", asked);

    if (container->naming == NAMING_OTHER)
        return;
    restore_claims(&place, asked, JSON_AT(container->stored, "resources"), "claims");
    restore_counts(&place, container, "limits");
    restore_counts(&place, container, "requests");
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
    if (container->naming == NAMING_MIXED)
        json_object_update(asked.ids, stored.ids);
    return json_equal(asked.others, stored.others) &&
           (!asked.tuning || json_equal(asked.tuning, stored.tuning)) &&
           (container->naming == NAMING_MAPPINGS || json_equal(asked.ids, stored.ids));
}

static void restore_env(struct place *of_container, const struct container *container)
{
    const json_t *asked = JSON_AT(container->asked, "env");
    const json_t *stored = JSON_AT(container->stored, "env");

    if (asked == stored || json_equal(asked, stored) || !is_same_env(container))
        return;
    if (stored)
        place_put(of_container, "env", stored);
    else
        place_remove(of_container, "env");
}

static void restore_containers(struct place *of_spec, const json_t *asked, const json_t *stored,
                               const char *list, const json_t *annotation)
{
    for (unsigned i = 0; i < json_array_size(JSON_AT(asked, list)); i++) {
        struct container container = { json_array_get(JSON_AT(asked, list), i),
                                       json_array_get(JSON_AT(stored, list), i),
                                       .naming = NAMING_OTHER };
        struct place place = place_item(of_spec, list, i);
        const char *name = JSON_TEXT_AT(container.stored, "name");

        container.functions = JSON_AT(annotation, name);
        if (json_array_size(container.functions) == 0 ||
            json_array_size(container.functions) > DEMAND_MAX_CONTAINER_UNITS ||
            !text_equal(JSON_TEXT_AT(container.asked, "name"), name))
            continue;
        container.naming = has_our_claims(JSON_AT(container.stored, "resources", "claims"))
                               ? naming_of_claimed(&container)
                               : naming_of(&container);
        restore_resources(&place, &container);
        restore_env(&place, &container);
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

/* Admission writes those afresh, whatever the author has. */
static size_t skip_ours(const json_t *list, size_t index)
{
    while (index < json_array_size(list) && is_ours(json_array_get(list, index)))
        index++;
    return index;
}

/* Admission may have made several terms of one, each with other expressions of ours. */
static bool list_lacks_only_ours(const json_t *asked, const json_t *stored)
{
    size_t position = skip_ours(asked, 0);
    const json_t *last = NULL;

    for (size_t i = 0; i < json_array_size(stored); i++) {
        const json_t *item = json_array_get(stored, i);
        const json_t *next = json_array_get(asked, position);

        if (next && lacks_only_ours(next, item)) {
            last = next;
            position = skip_ours(asked, position + 1);
        } else if (!is_ours(item) && !(last && lacks_only_ours(last, item))) {
            return false;
        }
    }
    return position == json_array_size(asked);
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

static void restore_affinity(struct place *of_spec, const json_t *asked, const json_t *stored)
{
    if (!json_equal(asked, stored) && lacks_only_ours(asked, stored))
        place_put(of_spec, "affinity", stored);
}

/* `section` is labels or annotations, of which `kubectl replace` drops ours. */
static void restore_metadata(struct place *of_metadata, const json_t *pod, const json_t *stored_pod,
                             const char *section)
{
    const json_t *asked = JSON_AT(pod, "metadata", section);
    struct place place = place_object(of_metadata, section, asked);
    const char *key;
    const json_t *text;

    json_object_foreach (JSON_AT(stored_pod, "metadata", section), key, text) {
        if (is_our_key(key) && !JSON_AT(asked, key))
            place_put(&place, key, text);
    }
}

void update_restore(const json_t *pod, const json_t *stored_pod, struct patch *out)
{
    const json_t *asked = JSON_AT(pod, "spec");
    const json_t *stored = JSON_AT(stored_pod, "spec");
    json_auto_t *annotation =
        demand_read_annotation(JSON_AT(stored_pod, "metadata", "annotations", DEMAND_ANNOTATION));
    struct place root = place_root(out);
    struct place of_spec = place_object(&root, "spec", asked);
    struct place of_metadata = place_object(&root, "metadata", JSON_AT(pod, "metadata"));

    if (!annotation || !json_is_object(asked))
        return;
    restore_containers(&of_spec, asked, stored, "initContainers", annotation);
    restore_containers(&of_spec, asked, stored, "containers", annotation);
    restore_affinity(&of_spec, JSON_AT(asked, "affinity"), JSON_AT(stored, "affinity"));
    restore_claims(&of_spec, asked, stored, "resourceClaims");
    if (out->operations.length == 0 || !json_is_object(JSON_AT(pod, "metadata")))
        return;
    restore_metadata(&of_metadata, pod, stored_pod, "labels");
    restore_metadata(&of_metadata, pod, stored_pod, "annotations");
}
