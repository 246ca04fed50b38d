/*
 * A pod gets one claim for each function, with one request for each port. So a quota admits all of
 * a function's ports or none, and two pods cannot each wait with half of what they need.
 */
#include "pod_claims.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/claim_names.h>

#include <sys/param.h>

struct pod_claim {
    const struct mapping *mapping;
    unsigned units;
    unsigned lasting; /* those that the sidecars and app containers so far keep */
};

struct pod_claims {
    struct pod_claim items[DEMAND_MAX_CLAIMS];
    unsigned count;
};

static const char *find_resource(const struct container_demand *container)
{
    for (size_t i = 0; i < container->request_count; i++) {
        if (text_starts_with(container->requests[i].name, RESOURCE_PREFIX))
            return container->requests[i].name;
    }
    return NULL;
}

int pod_claims_check(const struct pod_demand *demand, struct pod_part spec,
                     const struct patch_options *options, struct error *denial)
{
    if (demand->container_count == 0)
        return 0;
    if (options->no_claims)
        return error_set_code(denial, RESOLVE_BAD_POD, "the pod's FPGAs need claims, but %s",
                              options->no_claims);
    if (pod_text(spec, "nodeName")[0])
        return error_set_code(denial, RESOLVE_BAD_POD,
                              "the pod has spec.nodeName, so no scheduler would allocate its FPGAs "
                              "and it would never start; choose the node with the nodeSelector "
                              "kubernetes.io/hostname instead");
    for (size_t i = 0; i < demand->container_count && !options->claims; i++) {
        const char *resource = find_resource(&demand->containers[i]);

        if (resource)
            return error_set_code(denial, RESOLVE_BAD_POD,
                                  "no node can run the pod: it has claims, which need mode dra, "
                                  "and container \"%s\" asks for %s, which needs another mode "
                                  "unless the chart's webhook.claims is on",
                                  demand->containers[i].name, resource);
    }
    return 0;
}

/* NULL where the pod has too many. */
static struct pod_claim *claim_for(struct pod_claims *claims, const struct mapping *mapping)
{
    for (unsigned i = 0; i < claims->count; i++) {
        if (claims->items[i].mapping == mapping)
            return &claims->items[i];
    }
    if (claims->count == DEMAND_MAX_CLAIMS)
        return NULL;
    claims->items[claims->count] = (struct pod_claim){ .mapping = mapping };
    return &claims->items[claims->count++];
}

/* The entries that the patch wants in a list of claims. Each has a name and one more text. */
struct entries {
    const char *key;
    struct entry {
        struct buffer name;
        struct buffer value;
    } * items;
    size_t count;
};

static void entries_release(struct entries *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        buffer_release(&entries->items[i].name);
        buffer_release(&entries->items[i].value);
    }
    free(entries->items);
}
#define AUTO_ENTRIES __attribute__((cleanup(entries_release)))

/* Returns the new entry's value, to be filled. */
static struct buffer *want(struct entries *wanted, unsigned claim)
{
    wanted->items = xreallocarray(wanted->items, wanted->count + 1, sizeof *wanted->items);

    struct entry *entry = &wanted->items[wanted->count++];
    *entry = (struct entry){ 0 };
    operations_format(&entry->name, CLAIM_NAME_PREFIX "%u", claim);
    return &entry->value;
}

/* A plain init container borrows the ports of those that start after it, as kubelet has it do. */
static int take_ports(struct pod_claims *claims, const struct resolved_container *container,
                      struct entries *wanted, struct error *denial)
{
    for (size_t i = 0; i < container->function_count; i++) {
        const struct resolved_function *function = &container->functions[i];
        struct pod_claim *claim = claim_for(claims, function->mapping);

        if (!claim)
            return error_set_code(denial, RESOLVE_BAD_POD, "a pod may claim at most %d functions",
                                  DEMAND_MAX_CLAIMS);
        if (strlen(function->mapping->name) > CLAIM_MAX_NAME_LENGTH)
            return error_set_code(denial, RESOLVE_BAD_POD,
                                  "%.63s... cannot be claimed, since its name is longer than %d "
                                  "characters",
                                  function->mapping->name, CLAIM_MAX_NAME_LENGTH);

        unsigned end = claim->lasting + function->count;
        if (end > CLAIM_MAX_REQUESTS)
            return error_set_code(denial, RESOLVE_BAD_POD,
                                  "a pod may claim at most %d FPGAs for one function, and this one "
                                  "has more for %s",
                                  CLAIM_MAX_REQUESTS, function->mapping->name);
        for (unsigned port = claim->lasting + 1; port <= end; port++)
            operations_format(want(wanted, (unsigned)(claim - claims->items)),
                              CLAIM_REQUEST_PREFIX "%u", port);
        claim->units = MAX(claim->units, end);
        if (container->demand->kind != CONTAINER_INIT)
            claim->lasting = end;
    }
    return 0;
}

static bool is_ours(struct pod_part entry)
{
    return claim_name_is_ours(pod_text(entry, "name"));
}

static bool has_text(struct pod_part entry, const char *key, const struct buffer *text)
{
    const json_t *value = pod_member(entry, key).json;

    return json_string_length(value) == text->length &&
           text_equal(json_string_value(value), text->data);
}

static bool has_wanted(struct pod_part list, const struct entries *wanted)
{
    size_t found = 0;

    for (size_t i = 0; i < json_array_size(list.json); i++) {
        struct pod_part entry = pod_item(list, i);

        if (!is_ours(entry))
            continue;
        if (found == wanted->count || !has_text(entry, "name", &wanted->items[found].name) ||
            !has_text(entry, wanted->key, &wanted->items[found].value))
            return false;
        found++;
    }
    return found == wanted->count;
}

/* Ours come after the pod's own, which stay as they are. */
static void patch_list(struct place *of_parent, struct pod_part parent, const char *key,
                       const struct entries *wanted)
{
    struct pod_part list = pod_member(parent, key);
    struct place place = place_list(of_parent, key, list.json);

    if (has_wanted(list, wanted))
        return;
    for (unsigned i = place.next; i-- > 0;) {
        if (is_ours(pod_item(list, i)))
            place_remove_item(&place, i);
    }
    for (size_t i = 0; i < wanted->count; i++) {
        const struct entry *entry = &wanted->items[i];
        struct buffer *out = place_begin(&place, NULL);

        operations_format(out, "{\"name\":\"%s\",\"%s\":", entry->name.data, wanted->key);
        buffer_append_json_string(out, entry->value.data, entry->value.length);
        APPEND_LITERAL(out, "}");
        place_end(&place);
    }
}

/* `section` is limits or requests. */
static void remove_resources(struct place *of_resources, const struct container_demand *container,
                             struct pod_part resources, const char *section)
{
    struct pod_part present = pod_member(resources, section);
    struct place place = place_object(of_resources, section, present.json);

    for (size_t i = 0; i < container->request_count; i++) {
        const struct demand_item *request = &container->requests[i];

        if (!request->is_claim && pod_member(present, request->name).json)
            place_remove(&place, request->name);
    }
}

static void warn_of_shortfall(struct patch *patch, const struct mapping *mapping)
{
    if (!mapping->shortfall)
        return;

    AUTO_FREE char *warning =
        xasprintf("FpgaFunction \"%s\" lacks a build: %s", mapping->name, mapping->shortfall);
    operations_warn_of_pod(patch, warning);
}

int patch_pod_claims(struct place *of_spec, const struct resolution *resolution,
                     struct pod_part spec, struct error *denial)
{
    struct pod_claims claims = { .count = 0 };
    AUTO_ENTRIES struct entries templates = { .key = "resourceClaimTemplateName" };

    for (size_t i = 0; i < resolution->container_count; i++) {
        const struct container_demand *container = resolution->containers[i].demand;
        const char *list = container_kind_list(container->kind);
        struct pod_part object = pod_item(pod_member(spec, list), container->position);
        struct pod_part resources = pod_member(object, "resources");
        struct place of_container = place_item(of_spec, list, container->position);
        struct place of_resources = place_object(&of_container, "resources", resources.json);
        AUTO_ENTRIES struct entries wanted = { .key = "request" };

        if (take_ports(&claims, &resolution->containers[i], &wanted, denial) < 0)
            return -1;
        remove_resources(&of_resources, container, resources, "limits");
        remove_resources(&of_resources, container, resources, "requests");
        patch_list(&of_resources, resources, "claims", &wanted);
    }
    for (unsigned i = 0; i < claims.count; i++) {
        const struct pod_claim *claim = &claims.items[i];

        buffer_append_text(want(&templates, i),
                           claim_template_name(claim->mapping->name, claim->units).text);
        warn_of_shortfall(of_spec->patch, claim->mapping);
    }
    patch_list(of_spec, spec, "resourceClaims", &templates);
    return 0;
}
