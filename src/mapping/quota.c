#include <kubefpga/mapping/quota.h>

#include "quantity.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#define COUNTED "requests."
#define NOTHING_UNDER "ResourceQuota \"%.253s\" counts nothing under %.330s"
#define ALL_FUNCTIONS ", which counts every function on that kind of card"

/* NULL unless the key is about an FPGA. */
static const char *resource_of(const char *key)
{
    static const char *const prefixes[] = { COUNTED, "limits.", "count/", "" };

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        if (text_starts_with(key, prefixes[i]) &&
            text_starts_with(key + strlen(prefixes[i]), RESOURCE_PREFIX))
            return key + strlen(prefixes[i]);
    }
    return NULL;
}

static struct quota *quota_new(const char *name, size_t room)
{
    struct quota *quota = xcalloc(1, sizeof *quota + room * sizeof *quota->keys);

    quota->name = xstrdup(name);
    return quota;
}

static void add_key(struct quota *quota, const char *text, unsigned hard)
{
    char *copy = xstrdup(text);

    quota->keys[quota->key_count++] = (struct quota_key){ copy, resource_of(copy), hard };
}

struct quota *quota_from_json(const json_t *object)
{
    json_t *hard = JSON_AT(object, "spec", "hard");
    AUTO(quota_free)
    struct quota *quota =
        quota_new(JSON_TEXT_AT(object, "metadata", "name"), json_object_size(hard));
    const char *text;
    const json_t *value;
    unsigned count;

    json_object_foreach (hard, text, value) {
        if (resource_of(text))
            add_key(quota, text, quantity_read_count(value, &count) ? count : QUANTITY_CEILING);
    }
    return quota->key_count > 0 ? STEAL(quota) : NULL;
}

struct quota *quota_copy(const struct quota *quota)
{
    struct quota *copy = quota_new(quota->name, quota->key_count);

    for (size_t i = 0; i < quota->key_count; i++)
        add_key(copy, quota->keys[i].text, quota->keys[i].hard);
    return copy;
}

void quota_free(struct quota *quota)
{
    if (!quota)
        return;
    for (size_t i = 0; i < quota->key_count; i++)
        free(quota->keys[i].text);
    free(quota->name);
    free(quota);
}

static bool is_limited_to(const struct quota *quota, const char *resource, unsigned most)
{
    for (size_t i = 0; i < quota->key_count; i++) {
        const struct quota_key *key = &quota->keys[i];

        if (text_starts_with(key->text, COUNTED) && text_equal(key->resource, resource))
            return key->hard <= most;
    }
    return false;
}

/*
 * A mapping's new mode or build gives it another node-level name, and leaves a key on the old one
 * behind. Returns a mapping for the same cards that the quota misses, if no mapping has the key's.
 */
static const struct mapping *find_successor(const struct quota *quota, const char *resource,
                                            const char *interface_id,
                                            const struct catalog_view *view)
{
    const struct mapping *successor = NULL;

    for (size_t i = 0; i < view->count; i++) {
        const struct mapping *mapping = view->mappings[i];
        const struct mapping_build *build = mapping_find_build(mapping, interface_id);

        if (mapping_has_resource(mapping, resource))
            return NULL;
        if (!successor && build && !is_limited_to(quota, build->resource.text, QUANTITY_CEILING))
            successor = mapping;
    }
    return successor;
}

int quota_check_key(const struct quota *quota, size_t index, const struct catalog_view *view,
                    struct error *why)
{
    const struct quota_key *key = &quota->keys[index];
    const char *resource = resolve_resource(view, key->resource);

    if (!resource)
        return error_set(why,
                         NOTHING_UNDER
                         ", which names neither a "
                         "usable mapping of namespace \"%.63s\" nor a resource that nodes offer",
                         quota->name, key->text, view->namespace);

    struct resource_ids ids;
    /* By the key itself, or by one beside it that works and is as strict. */
    bool is_limited = is_limited_to(quota, resource, key->hard);
    bool is_node_level = resource_parse(resource, &ids);

    if (!is_limited)
        return error_set(
            why, NOTHING_UNDER ": in namespace \"%.63s\", replace that key with " COUNTED "%s%s",
            quota->name, key->text, view->namespace, resource,
            is_node_level && !ids.afu_id[0] ? ALL_FUNCTIONS : "");

    const struct mapping *successor = is_node_level && key->hard > 0
                                          ? find_successor(quota, resource, ids.interface_id, view)
                                          : NULL;
    if (!successor)
        return 0;
    return error_set(why,
                     NOTHING_UNDER ", which no mapping of namespace \"%.63s\" becomes; the key for "
                                   "%.63s is " COUNTED "%s",
                     quota->name, key->text, view->namespace, successor->name,
                     mapping_find_build(successor, ids.interface_id)->resource.text);
}

bool quota_key_concerns(const struct quota_key *key, const struct resolution *resolution)
{
    for (size_t i = 0; i < resolution->container_count; i++) {
        const struct resolved_container *container = &resolution->containers[i];

        for (size_t j = 0; j < container->function_count; j++) {
            const struct resolved_function *function = &container->functions[j];

            if (text_equal(key->resource, function->build->resource.text) ||
                text_equal(key->resource + strlen(RESOURCE_PREFIX), function->mapping->name))
                return true;
        }
    }
    return false;
}
