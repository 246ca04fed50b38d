#include <kubefpga/mapping/resolve.h>

#include "nearest.h"

#include <kubefpga/base/text.h>

enum {
    MAX_LISTED = 10
};

/* An FPGA_REGION_n and a literal FPGA_AFU_n, as the container would see them. */
struct pair {
    unsigned number;
    const char *interface_id;
    const char *afu_id;
};

/* The work on one container. */
struct resolver {
    const struct catalog_view *view;
    const struct container_demand *demand;
    struct resolution *resolution;
    struct resolved_container *out;
    unsigned hint_used[DEMAND_MAX_CONTAINER_UNITS];
    /* Both by number, and NULL until a request needs them. The pairs borrow from the variables. */
    struct demand_variable *variables;
    struct pair *pairs;
    size_t pair_count;
    struct error *denial;
};

static int compare_functions(const struct resolved_function *a, const struct resolved_function *b)
{
    int order = strcmp(a->build->interface_id, b->build->interface_id);

    if (order == 0)
        order = strcmp(a->build->afu_id, b->build->afu_id);
    return order != 0 ? order : strcmp(a->mapping->name, b->mapping->name);
}

/* Keeps the functions sorted, with one entry a mapping. */
static void add_function(struct resolved_container *out, const struct mapping *mapping,
                         unsigned count)
{
    const struct resolved_function function = { mapping, &mapping->builds[0], count };
    size_t at = 0;

    while (at < out->function_count && compare_functions(&out->functions[at], &function) < 0)
        at++;
    if (at < out->function_count && out->functions[at].mapping == mapping) {
        out->functions[at].count += count;
        return;
    }
    out->functions = xreallocarray(out->functions, out->function_count + 1, sizeof *out->functions);
    memmove(&out->functions[at + 1], &out->functions[at],
            (out->function_count++ - at) * sizeof *out->functions);
    out->functions[at] = function;
}

/* Of the names for the same thing as `first`, the one that the annotation gives the next unit. */
static const struct mapping *choose_name(struct resolver *resolver, const struct mapping *first)
{
    const struct mapping_build *build = &first->builds[0];
    const struct mapping *fallback = NULL;

    for (size_t i = 0; i < resolver->demand->hint_count; i++) {
        const struct demand_item *hint = &resolver->demand->hints[i];
        const struct mapping *named = catalog_view_find(resolver->view, first->kind, hint->name);

        if (!named || !catalog_view_is_usable(resolver->view, named) ||
            !mapping_gives(named, first->mode, build->interface_id, build->afu_id))
            continue;
        if (resolver->hint_used[i] < hint->count) {
            resolver->hint_used[i]++;
            return named;
        }
        if (!fallback)
            fallback = named;
    }
    return fallback ? fallback : first;
}

static void add_node_level(struct resolver *resolver, const struct mapping *first, unsigned count)
{
    for (unsigned unit = 0; unit < count; unit++)
        add_function(resolver->out, choose_name(resolver, first), 1);
}

static int resolve_af(struct resolver *resolver, const struct demand_item *request,
                      const struct resource_ids *ids)
{
    const struct mapping *mapping =
        catalog_view_match(resolver->view, MAPPING_MODE_AF, ids->interface_id, ids->afu_id);

    if (!mapping)
        return error_set_code(resolver->denial, RESOLVE_UNMAPPED,
                              "%s is not allowed: namespace \"%.63s\" has no AcceleratorFunction "
                              "with mode: af, interfaceId %s and afuId %s",
                              request->name, resolver->view->namespace, ids->interface_id,
                              ids->afu_id);
    add_node_level(resolver, mapping, request->count);
    return 0;
}

/* By number, and then in the order of env. */
static int compare_variables(const void *a, const void *b)
{
    const struct demand_variable *left = a;
    const struct demand_variable *right = b;

    if (left->number != right->number)
        return left->number < right->number ? -1 : 1;
    return left->position < right->position ? -1 : left->position > right->position;
}

static void find_pairs(struct resolver *resolver)
{
    size_t count = resolver->demand->variable_count;

    if (resolver->pairs || count < 2)
        return;
    resolver->variables = xreallocarray(NULL, count, sizeof *resolver->variables);
    resolver->pairs = xreallocarray(NULL, count / 2, sizeof *resolver->pairs);

    struct demand_variable *sorted = resolver->variables;
    memcpy(sorted, resolver->demand->variables, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_variables);
    for (size_t i = 0; i < count;) {
        unsigned number = sorted[i].number;
        const struct demand_variable *region = NULL;
        const struct demand_variable *afu = NULL;

        /* Where a name is defined twice, the container sees the later one. */
        for (; i < count && sorted[i].number == number; i++) {
            if (sorted[i].is_afu)
                afu = &sorted[i];
            else
                region = &sorted[i];
        }
        if (region && afu && afu->is_literal)
            resolver->pairs[resolver->pair_count++] =
                (struct pair){ number, region->value, afu->value };
    }
}

/* How far a container's literal pairs go toward its units of one region. */
struct coverage {
    unsigned units;
    unsigned first_unmapped; /* the n of a pair that matches no mapping, or 0 */
};

static struct coverage cover_with_pairs(struct resolver *resolver, const char *interface_id,
                                        unsigned wanted)
{
    struct coverage coverage = { 0 };

    find_pairs(resolver);
    for (size_t i = 0; i < resolver->pair_count && coverage.units < wanted; i++) {
        const struct pair *pair = &resolver->pairs[i];

        if (!text_equal(pair->interface_id, interface_id))
            continue;

        const struct mapping *mapping =
            catalog_view_match(resolver->view, MAPPING_MODE_REGION, interface_id, pair->afu_id);
        if (mapping) {
            add_node_level(resolver, mapping, 1);
            resolver->out->variables_used += 2;
            coverage.units++;
        } else if (coverage.first_unmapped == 0) {
            coverage.first_unmapped = pair->number;
        }
    }
    return coverage;
}

/* `namesake` is NULL, or the usable mapping that has the request's name. */
static int resolve_region(struct resolver *resolver, const struct demand_item *request,
                          const char *interface_id, const struct mapping *namesake)
{
    const char *namespace = resolver->view->namespace;
    struct coverage coverage = cover_with_pairs(resolver, interface_id, request->count);

    if (coverage.units == request->count)
        return 0;
    /* Denials are logged, so this one does not quote the variable's value. */
    if (coverage.first_unmapped > 0)
        return error_set_code(resolver->denial, RESOLVE_UNMAPPED,
                              "%s is not allowed: " DEMAND_AFU_VARIABLE "%u names a function for "
                              "which namespace \"%.63s\" has no AcceleratorFunction with mode: "
                              "region and this interface",
                              request->name, coverage.first_unmapped, namespace);
    if (coverage.units > 0)
        return error_set_code(resolver->denial, RESOLVE_BAD_POD,
                              "%s has a count of %u, but pairs of " DEMAND_REGION_VARIABLE
                              "n and " DEMAND_AFU_VARIABLE "n cover only %u; ask for the functions "
                              "by name instead",
                              request->name, request->count, coverage.units);

    const struct mapping *region =
        catalog_view_match(resolver->view, MAPPING_MODE_REGIONDEVEL, interface_id, "");
    /* With neither a pair nor an FpgaRegion this is not our own output, so it is a name. */
    if (!region && namesake && mapping_has_resource(namesake, request->name)) {
        add_function(resolver->out, namesake, request->count);
        return 0;
    }
    if (!region)
        return error_set_code(resolver->denial, RESOLVE_UNMAPPED,
                              "%s is not allowed: namespace \"%.63s\" has no FpgaRegion for this "
                              "interface; ask for a function by its name instead",
                              request->name, namespace);
    add_node_level(resolver, region, request->count);
    return 0;
}

static bool has_function(const struct mapping *mapping, const char *afu_id)
{
    for (size_t i = 0; i < mapping->build_count; i++) {
        if (text_equal(mapping->builds[i].afu_id, afu_id))
            return true;
    }
    return false;
}

/* Lists the usable mappings; with an afu_id, only those of that function. */
static void list_names(const struct catalog_view *view, const char *afu_id, struct buffer *out)
{
    size_t count = 0;

    for (size_t i = 0; i < view->count; i++) {
        const struct mapping *mapping = view->mappings[i];

        if (!catalog_view_is_usable(view, mapping) || (afu_id && !has_function(mapping, afu_id)))
            continue;
        if (++count <= MAX_LISTED)
            buffer_printf(out, "%s%s", count > 1 ? ", " : "", mapping->name);
        if (count == MAX_LISTED && !afu_id) {
            count = view->usable_count;
            break;
        }
    }
    if (count > MAX_LISTED)
        buffer_printf(out, " and %zu more", count - MAX_LISTED);
}

static int deny_obsolete(const struct catalog_view *view, const char *name, struct error *denial)
{
    AUTO_BUFFER struct buffer names = { 0 };

    list_names(view, strrchr(name, '-') + 1, &names);
    return error_set_code(denial, RESOLVE_UNMAPPED,
                          "%s is an obsolete form of name, replaced by " RESOURCE_PREFIX
                          "<name of an AcceleratorFunction>; for this AFU ID, namespace \"%.63s\" "
                          "has: %s",
                          name, view->namespace, names.length > 0 ? names.data : "none");
}

/* Says what to ask for instead. */
static int deny_unknown(const struct catalog_view *view, const struct demand_item *request,
                        struct error *denial)
{
    const char *name = request->name;

    if (resource_is_obsolete(name))
        return deny_obsolete(view, name, denial);

    const struct mapping *nearest = nearest_mapping(view, demand_item_name(request));
    if (!nearest)
        return error_set_code(denial, RESOLVE_UNMAPPED,
                              "%s is not mapped in namespace \"%.63s\", which has no usable %s",
                              name, view->namespace,
                              request->is_claim ? "mapping"
                              : text_starts_with(name, RESOURCE_PREFIX)
                                  ? "AcceleratorFunction or FpgaRegion"
                                  : "FpgaFunction");

    AUTO_BUFFER struct buffer names = { 0 };
    list_names(view, NULL, &names);
    return error_set_code(denial, RESOLVE_UNMAPPED,
                          "%s is not mapped in namespace \"%.63s\"; did you mean %s%s? Usable "
                          "names: %s",
                          name, view->namespace, request->is_claim ? "" : mapping_prefix(nearest),
                          nearest->name, buffer_text(&names));
}

static bool is_some_mappings_resource(const struct catalog_view *view, const char *name)
{
    for (size_t i = 0; i < view->count; i++) {
        if (mapping_has_resource(view->mappings[i], name))
            return true;
    }
    return false;
}

/* A mapping that is named like our own output must not change what that output means. */
bool resolve_is_node_level(const struct catalog_view *view, const char *resource,
                           struct resource_ids *ids)
{
    return resource_parse(resource, ids) &&
           (!catalog_view_find_name(view, resource_bare_name(resource)) ||
            is_some_mappings_resource(view, resource));
}

const struct mapping *resolve_name(const struct catalog_view *view, const char *name)
{
    const struct mapping *mapping = catalog_view_find_name(view, name);

    return mapping && catalog_view_is_usable(view, mapping) ? mapping : NULL;
}

const struct mapping *resolution_find_mapping(const struct resolution *resolution,
                                              const struct catalog_view *view, const char *name)
{
    for (size_t i = 0; i < resolution->shell_count; i++) {
        if (text_equal(resolution->shells[i]->name, name))
            return resolution->shells[i];
    }
    return resolve_name(view, name);
}

/* For a name that no object of the namespace has. */
static int resolve_undeclared(struct resolver *resolver, const struct demand_item *request)
{
    const struct catalog_view *view = resolver->view;
    struct resolution *all = resolver->resolution;
    const char *name = demand_item_name(request);

    if (view->shells == SHELLS_IGNORED || !(request->is_claim || request->shell) ||
        !shell_of_mapping(name).text[0])
        return deny_unknown(view, request, resolver->denial);
    if (view->shells == SHELLS_DENIED)
        return error_set_code(resolver->denial, RESOLVE_BAD_POD,
                              "%s is a whole card, which namespace \"%.63s\" may not have; ask for "
                              "an FpgaFunction, or have the namespace added to the chart's "
                              "amd.namespaces",
                              request->name, view->namespace);
    if (!resolution_find_mapping(all, view, name)) {
        all->shells = xreallocarray(all->shells, all->shell_count + 1, sizeof(struct mapping *));
        all->shells[all->shell_count++] = mapping_of_shell(name);
    }
    add_function(resolver->out, resolution_find_mapping(all, view, name), request->count);
    return 0;
}

static int resolve_node_level(struct resolver *resolver, const struct demand_item *request,
                              const struct resource_ids *ids)
{
    if (ids->afu_id[0])
        return resolve_af(resolver, request, ids);

    const struct mapping *namesake = resolve_name(resolver->view, demand_item_name(request));
    if (namesake && namesake->kind == MAPPING_FPGA_FUNCTION)
        namesake = NULL;
    return resolve_region(resolver, request, ids->interface_id, namesake);
}

static int resolve_request(struct resolver *resolver, const struct demand_item *request)
{
    const struct catalog_view *view = resolver->view;
    struct resource_ids ids;

    if (resolve_is_node_level(view, request->name, &ids))
        return resolve_node_level(resolver, request, &ids);

    const struct mapping *mapping = catalog_view_find_name(view, demand_item_name(request));
    if (!mapping)
        return resolve_undeclared(resolver, request);

    const char *kind = mapping_kind_name(mapping->kind);
    const struct mapping *namesake = catalog_view_namesake(view, mapping);
    if (namesake)
        return error_set_code(
            resolver->denial, RESOLVE_UNMAPPED,
            "%s is ambiguous: namespace \"%.63s\" has both an %s and an %s of that name",
            request->name, view->namespace, kind, mapping_kind_name(namesake->kind));
    if (!request->is_claim && !text_starts_with(request->name, mapping_prefix(mapping)))
        return error_set_code(resolver->denial, RESOLVE_UNMAPPED,
                              "%s is not mapped in namespace \"%.63s\": that name is an %s's, so "
                              "ask for %s%s",
                              request->name, view->namespace, kind, mapping_prefix(mapping),
                              mapping->name);
    if (mapping->problem)
        return error_set_code(resolver->denial, RESOLVE_UNMAPPED,
                              "%s \"%s\" in namespace \"%.63s\" %s: %s", kind, mapping->name,
                              view->namespace, mapping->flaw ? "cannot be used" : "is invalid",
                              mapping->problem);
    add_function(resolver->out, mapping, request->count);
    return 0;
}

static int resolve_container(struct resolver *resolver)
{
    struct resolved_container *out = resolver->out;
    const struct mapping *first = NULL;

    for (size_t i = 0; i < resolver->demand->request_count; i++) {
        const struct demand_item *request = &resolver->demand->requests[i];

        if (request->count > 0 && resolve_request(resolver, request) < 0)
            return -1;
    }
    for (size_t i = 0; i < out->function_count; i++) {
        const struct mapping *other = out->functions[i].mapping;

        if (other->mode == MAPPING_MODE_FUNCTION)
            continue;
        first = first ?: other;
        if (other->mode != first->mode)
            return error_set_code(resolver->denial, RESOLVE_BAD_POD,
                                  "a container can use only one mode, but %s has mode %s and %s "
                                  "has mode %s",
                                  first->name, mapping_mode_name(first->mode), other->name,
                                  mapping_mode_name(other->mode));
    }
    out->mode = first ? first->mode : MAPPING_MODE_FUNCTION;
    return 0;
}

static int check_only_function(const struct resolution *resolution, const char *init_name,
                               const struct resolved_function *only, struct error *denial)
{
    for (size_t i = 0; i < resolution->container_count; i++) {
        const struct resolved_container *container = &resolution->containers[i];

        for (size_t j = 0; j < container->function_count; j++) {
            const struct resolved_function *other = &container->functions[j];

            if (text_equal(other->build->interface_id, only->build->interface_id) &&
                !text_equal(other->build->afu_id, only->build->afu_id))
                return error_set_code(
                    denial, RESOLVE_BAD_POD,
                    "init container \"%s\" asks for %s and container \"%s\" for %s: kubelet passes "
                    "an init container's FPGA on to later containers, so every request for "
                    "interface %s must be for the same function",
                    init_name, only->mapping->name, container->demand->name, other->mapping->name,
                    only->build->interface_id);
        }
    }
    return 0;
}

/* Kubelet does not say which of the containers that share a device is starting. */
static int check_init_containers(const struct resolution *resolution, struct error *denial)
{
    for (size_t i = 0; i < resolution->container_count; i++) {
        const struct resolved_container *init = &resolution->containers[i];

        if (init->demand->kind != CONTAINER_INIT || init->mode == MAPPING_MODE_AF)
            continue;
        for (size_t j = 0; j < init->function_count; j++) {
            if (check_only_function(resolution, init->demand->name, &init->functions[j], denial) <
                0)
                return -1;
        }
    }
    return 0;
}

int resolve_pod(const struct pod_demand *demand, const struct catalog_view *view,
                struct resolution *out, struct error *denial)
{
    AUTO_RESOLUTION struct resolution resolution = { .as_claims = demand->as_claims };

    if (demand->problem)
        return error_set_code(denial, RESOLVE_BAD_POD, "%s", demand->problem);
    if (demand->container_count == 0)
        return 0;

    resolution.containers =
        xreallocarray(NULL, demand->container_count, sizeof *resolution.containers);
    for (size_t i = 0; i < demand->container_count; i++) {
        struct resolver resolver = {
            .view = view,
            .demand = &demand->containers[i],
            .resolution = &resolution,
            .out = &resolution.containers[resolution.container_count++],
            .denial = denial,
        };

        *resolver.out = (struct resolved_container){ .demand = resolver.demand };
        int result = resolve_container(&resolver);

        free(resolver.variables);
        free(resolver.pairs);
        if (result < 0)
            return error_wrap(denial, "%s \"%s\"", demand->is_of_claim ? "request" : "container",
                              resolver.demand->name);
    }
    if (!demand->as_claims && check_init_containers(&resolution, denial) < 0)
        return -1;
    *out = resolution;
    resolution = (struct resolution){ 0 };
    return 0;
}

const struct resolved_container *resolution_find(const struct resolution *resolution,
                                                 const char *container_name)
{
    for (size_t i = 0; i < resolution->container_count; i++) {
        if (text_equal(resolution->containers[i].demand->name, container_name))
            return &resolution->containers[i];
    }
    return NULL;
}

void resolution_release(struct resolution *resolution)
{
    for (size_t i = 0; i < resolution->container_count; i++)
        free(resolution->containers[i].functions);
    for (size_t i = 0; i < resolution->shell_count; i++)
        mapping_release(resolution->shells[i]);
    free(resolution->shells);
    free(resolution->containers);
    *resolution = (struct resolution){ 0 };
}
