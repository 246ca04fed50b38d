#include <kubefpga/mapping/quota.h>

#include "quantity.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/claim_names.h>

#include <stdio.h>

#define COUNTED "requests."
#define OF_CLASS ".deviceclass.resource.k8s.io/devices"
#define CLASS_KEY_END "." DRA_DRIVER OF_CLASS
#define NOTHING_UNDER "ResourceQuota \"%.253s\" counts nothing under %.330s"
#define ALL_FUNCTIONS ", which counts every function on that kind of card"

/* NULL unless the key is about an FPGA. */
static const char *resource_of(const char *key)
{
    static const char *const prefixes[] = { COUNTED, "limits.", "count/", "" };

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        if (text_starts_with(key, prefixes[i]) &&
            (resource_bare_name(key + strlen(prefixes[i])) ||
             shell_of_resource(key + strlen(prefixes[i])).text[0] ||
             text_ends_with(key + strlen(prefixes[i]), CLASS_KEY_END)))
            return key + strlen(prefixes[i]);
    }
    return NULL;
}

static char *name_in(const char *resource)
{
    const char *bare = resource_bare_name(resource);
    struct shell shell = shell_of_resource(resource);

    if (shell.text[0])
        return xstrdup(shell_mapping_name(shell).text);
    return bare ? xstrdup(bare) : xstrndup(resource, strlen(resource) - strlen(CLASS_KEY_END));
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
    const char *resource = resource_of(copy);

    quota->keys[quota->key_count++] = (struct quota_key){ copy, resource, name_in(resource), hard };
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
    for (size_t i = 0; i < quota->key_count; i++) {
        free(quota->keys[i].text);
        free(quota->keys[i].name);
    }
    free(quota->name);
    free(quota);
}

/* The key under which Kubernetes counts something. */
struct counter {
    char text[sizeof(struct object_name) + sizeof OF_CLASS];
};

static struct counter counter_of_resource(const char *resource)
{
    struct counter counter;

    snprintf(counter.text, sizeof counter.text, COUNTED "%s", resource);
    return counter;
}

static bool is_claimed(const struct mapping *mapping, bool claims)
{
    return claims || mapping_needs_claims(mapping);
}

static struct counter counter_of(const struct mapping *mapping, bool claims)
{
    struct counter counter;

    if (!is_claimed(mapping, claims))
        return counter_of_resource(mapping->builds[0].resource.text);
    snprintf(counter.text, sizeof counter.text, "%s" OF_CLASS,
             claim_class_name(mapping->name).text);
    return counter;
}

/* A key, and where it is. */
struct checked_key {
    const struct quota *quota;
    const struct quota_key *key;
    const struct catalog_view *view;
    bool claims;
};

static bool is_limited_to(const struct quota *quota, const struct counter *counter, unsigned most)
{
    for (size_t i = 0; i < quota->key_count; i++) {
        if (text_equal(quota->keys[i].text, counter->text))
            return quota->keys[i].hard <= most;
    }
    return false;
}

/* Passes by the key itself, or by one beside it that works and is as strict. */
static int check_counted(const struct checked_key *checked, struct counter counter,
                         struct error *why)
{
    if (is_limited_to(checked->quota, &counter, checked->key->hard))
        return 0;
    return error_set(
        why, NOTHING_UNDER ": in namespace \"%.63s\", replace that key with %s%s",
        checked->quota->name, checked->key->text, checked->view->namespace, counter.text,
        text_starts_with(counter.text, COUNTED RESOURCE_PREFIX "region-") ? ALL_FUNCTIONS : "");
}

/* For a mapping that the key was meant to limit. */
static int check_mapping(const struct checked_key *checked, const struct mapping *mapping,
                         struct error *why)
{
    struct counter counter = counter_of(mapping, checked->claims);

    if (!is_claimed(mapping, checked->claims) ||
        !mapping_has_resource(mapping, checked->key->resource))
        return check_counted(checked, counter, why);
    /* A node-level key may stand for several mappings, and still count others' pods. */
    if (is_limited_to(checked->quota, &counter, checked->key->hard))
        return 0;
    return error_set(why,
                     NOTHING_UNDER " for %.63s, which pods get by a claim: in namespace \"%.63s\", "
                                   "add the key %s, with no greater number",
                     checked->quota->name, checked->key->text, mapping->name,
                     checked->view->namespace, counter.text);
}

/*
 * A mapping's new mode or build gives it another node-level name, and leaves a key on the old one
 * behind. Then the quota should not miss a mapping for the same cards.
 */
static int check_successors(const struct checked_key *checked, const char *interface_id,
                            struct error *why)
{
    const struct catalog_view *view = checked->view;

    for (size_t i = 0; i < view->count; i++) {
        const struct mapping *mapping = view->mappings[i];

        if (!mapping_find_build(mapping, interface_id))
            continue;

        struct counter counter = counter_of(mapping, checked->claims);
        if (!is_limited_to(checked->quota, &counter, QUANTITY_CEILING))
            return error_set(why,
                             NOTHING_UNDER ", which no mapping of namespace \"%.63s\" becomes; the "
                                           "key for %.63s is %s",
                             checked->quota->name, checked->key->text, view->namespace,
                             mapping->name, counter.text);
    }
    return 0;
}

static int check_node_level(const struct checked_key *checked, const char *interface_id,
                            struct error *why)
{
    const char *resource = checked->key->resource;
    bool is_in_use = false;

    if (!checked->claims && check_counted(checked, counter_of_resource(resource), why) < 0)
        return -1;
    for (size_t i = 0; i < checked->view->count; i++) {
        const struct mapping *mapping = checked->view->mappings[i];

        if (!mapping_has_resource(mapping, resource))
            continue;
        is_in_use = true;
        if (is_claimed(mapping, checked->claims) && check_mapping(checked, mapping, why) < 0)
            return -1;
    }
    return is_in_use || checked->key->hard == 0 ? 0 : check_successors(checked, interface_id, why);
}

int quota_check_key(const struct quota *quota, size_t index, const struct catalog_view *view,
                    bool claims, struct error *why)
{
    const struct checked_key checked = { quota, &quota->keys[index], view, claims };
    struct resource_ids ids;

    if (resolve_is_node_level(view, checked.key->resource, &ids))
        return check_node_level(&checked, ids.interface_id, why);

    const struct mapping *mapping = resolve_name(view, checked.key->name);
    if (mapping)
        return check_mapping(&checked, mapping, why);

    /* Where the webhook does not admit such pods, the key may be for AMD's plugin, or for later. */
    AUTO(mapping_release) struct mapping *shell = mapping_of_shell(checked.key->name);
    if (shell)
        return view->shells == SHELLS_ALLOWED ? check_mapping(&checked, shell, why) : 0;
    return error_set(why,
                     NOTHING_UNDER ", which names neither a usable mapping of namespace \"%.63s\" "
                                   "nor a resource that nodes offer",
                     quota->name, checked.key->text, view->namespace);
}

int quota_check_pod(const struct quota *quota, size_t index, const struct catalog_view *view,
                    const struct resolution *resolution, struct error *why)
{
    const struct checked_key checked = { quota, &quota->keys[index], view, resolution->as_claims };

    for (size_t i = 0; i < resolution->container_count; i++) {
        const struct resolved_container *container = &resolution->containers[i];

        for (size_t j = 0; j < container->function_count; j++) {
            const struct mapping *mapping = container->functions[j].mapping;
            bool is_meant = mapping_has_resource(mapping, checked.key->resource) ||
                            text_equal(mapping->name, checked.key->name);

            if (is_meant && check_mapping(&checked, mapping, why) < 0)
                return -1;
        }
    }
    return 0;
}
