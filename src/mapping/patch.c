/* Each part of a pod that admission changes has a patch_ function, adding only what differs. */
#include <kubefpga/mapping/patch.h>

#include "affinity.h"
#include "operations.h"
#include "pod.h"
#include "pod_claims.h"
#include "tuned.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/quota_catalog.h>

#define TUNING_ENTRY "{\"name\":\"" TUNING_VARIABLE "\",\"value\":%s}"

static unsigned units_of_resource(const struct resolved_container *container, const char *name)
{
    unsigned units = 0;

    for (size_t i = 0; i < container->function_count; i++) {
        if (text_equal(container->functions[i].build->resource.text, name))
            units += container->functions[i].count;
    }
    return units;
}

static unsigned units_asked_as(const struct container_demand *container, const char *name)
{
    for (size_t i = 0; i < container->request_count; i++) {
        if (text_equal(container->requests[i].name, name))
            return container->requests[i].count;
    }
    return 0;
}

/* `section` is limits or requests. One that names no FPGA is left for the API server to fill. */
static void patch_resources(struct patch *patch, const struct resolved_container *container,
                            struct pod_part resources, const char *section)
{
    const struct container_demand *demand = container->demand;
    struct pod_part present = pod_member(resources, section);
    bool names_fpga = false;

    for (size_t i = 0; i < demand->request_count; i++) {
        const char *name = demand->requests[i].name;

        if (!pod_member(present, name).json)
            continue;
        names_fpga = true;
        if (units_of_resource(container, name) == 0)
            operations_remove(patch, CONTAINER "/resources/%s/%s", CONTAINER_OF(demand), section,
                              name);
    }
    for (size_t i = 0; i < container->function_count; i++) {
        const char *name = container->functions[i].build->resource.text;
        unsigned units = units_of_resource(container, name);
        AUTO_BUFFER struct buffer value = { 0 };

        /* The functions of one resource are neighbours. */
        if (i > 0 && text_equal(name, container->functions[i - 1].build->resource.text))
            continue;
        if (units == units_asked_as(demand, name) ||
            (!names_fpga && !pod_member(present, name).json))
            continue;
        operations_format(&value, "\"%u\"", units);
        operations_add(patch, value.data, CONTAINER "/resources/%s/%s", CONTAINER_OF(demand),
                       section, name);
    }
}

/* The values of FPGA_REGION_1, FPGA_AFU_1, FPGA_REGION_2 and so on. */
struct variables {
    const char *values[2 * DEMAND_MAX_CONTAINER_UNITS];
    unsigned count;
};

static void list_variables(const struct resolved_container *container, struct variables *wanted)
{
    wanted->count = 0;
    if (container->mode != MAPPING_MODE_REGION)
        return;
    for (size_t i = 0; i < container->function_count; i++) {
        const struct resolved_function *function = &container->functions[i];

        if (function->mapping->mode != MAPPING_MODE_REGION)
            continue;
        for (unsigned unit = 0; unit < function->count; unit++) {
            wanted->values[wanted->count++] = function->build->interface_id;
            wanted->values[wanted->count++] = function->build->afu_id;
        }
    }
}

static bool has_variables(const struct container_demand *demand, const struct variables *wanted)
{
    if (demand->variable_count != wanted->count)
        return false;
    for (unsigned i = 0; i < wanted->count; i++) {
        const struct demand_variable *variable = &demand->variables[i];

        if (variable->position != i || variable->number != i / 2 + 1 ||
            variable->is_afu != (i % 2 == 1) || !text_equal(variable->value, wanted->values[i]))
            return false;
    }
    return true;
}

static void append_variable(struct buffer *out, const struct variables *wanted, unsigned position)
{
    operations_format(out, "{\"name\":\"%s%u\",\"value\":\"%s\"}",
                      position % 2 == 0 ? DEMAND_REGION_VARIABLE : DEMAND_AFU_VARIABLE,
                      position / 2 + 1, wanted->values[position]);
}

static void create_env(struct patch *patch, const struct container_demand *demand,
                       const struct variables *wanted)
{
    AUTO_BUFFER struct buffer list = { 0 };

    buffer_reserve(&list, USUAL_VALUE_SIZE);
    for (unsigned i = 0; i < wanted->count; i++) {
        buffer_append(&list, i == 0 ? "[" : ",", 1);
        append_variable(&list, wanted, i);
    }
    APPEND_LITERAL(&list, "]");
    operations_add(patch, list.data, CONTAINER "/env", CONTAINER_OF(demand));
}

/* Entry by entry, so that the others stay as they are, whatever they hold. */
static void edit_env(struct patch *patch, const struct container_demand *demand,
                     const struct variables *wanted)
{
    for (size_t i = demand->variable_count; i > 0; i--)
        operations_remove(patch, CONTAINER "/env/%u", CONTAINER_OF(demand),
                          demand->variables[i - 1].position);
    for (unsigned i = 0; i < wanted->count; i++) {
        AUTO_BUFFER struct buffer variable = { 0 };

        append_variable(&variable, wanted, i);
        operations_add(patch, variable.data, CONTAINER "/env/%u", CONTAINER_OF(demand), i);
    }
}

/* Returns how many pairs' entries then lead the container's env. */
static unsigned patch_pairs(struct patch *patch, const struct resolved_container *container,
                            struct pod_part env)
{
    const struct container_demand *demand = container->demand;
    struct variables wanted;

    list_variables(container, &wanted);
    if (has_variables(demand, &wanted))
        return wanted.count;
    if (demand->variable_count > container->variables_used)
        operations_warn(patch, demand->name,
                        "its own " DEMAND_REGION_VARIABLE "n and " DEMAND_AFU_VARIABLE
                        "n variables were replaced, since they follow from its FPGA resources");
    if (json_is_array(env.json))
        edit_env(patch, demand, &wanted);
    else
        create_env(patch, demand, &wanted);
    return wanted.count;
}

/* KUBEFPGA_TUNING follows the pairs, so that the container's own variables can refer to it. */
static void patch_env(struct patch *patch, const struct resolved_container *container,
                      struct pod_part env, struct tuned_pod *tuned)
{
    const struct container_demand *demand = container->demand;
    unsigned position = patch_pairs(patch, container, env);
    const struct buffer *tuning = tuned_value(tuned, container, env, patch);
    AUTO_BUFFER struct buffer value = { 0 };

    if (!tuning)
        return;
    buffer_reserve(&value, sizeof "[" TUNING_ENTRY "]" + tuning->length);
    if (position > 0 || json_is_array(env.json)) {
        operations_format(&value, TUNING_ENTRY, tuning->data);
        operations_add(patch, value.data, CONTAINER "/env/%u", CONTAINER_OF(demand), position);
    } else {
        operations_format(&value, "[" TUNING_ENTRY "]", tuning->data);
        operations_add(patch, value.data, CONTAINER "/env", CONTAINER_OF(demand));
    }
}

static void append_string(struct buffer *out, const char *text)
{
    buffer_append_json_string(out, text, strlen(text));
}

static void describe_builds(struct buffer *out, const struct mapping *function)
{
    for (size_t i = 0; i < function->build_count; i++) {
        buffer_append_text(out, i == 0 ? ",\"bitstreams\":[" : ",");
        append_string(out, function->builds[i].bitstream);
    }
    APPEND_LITERAL(out, "]");
}

static void describe_function(struct buffer *out, const struct resolved_function *function)
{
    const struct mapping_build *build = function->build;

    APPEND_LITERAL(out, "{\"name\":");
    append_string(out, function->mapping->name);
    operations_format(out, ",\"mode\":\"%s\",\"count\":%u",
                      mapping_mode_name(function->mapping->mode), function->count);
    if (build->bitstream)
        describe_builds(out, function->mapping);
    else if (function->mapping->kind == MAPPING_SHELL)
        operations_format(out, ",\"shell\":\"%s\"", shell_of_mapping(function->mapping->name).text);
    else if (build->afu_id[0])
        operations_format(out, ",\"interfaceId\":\"%s\",\"afuId\":\"%s\"", build->interface_id,
                          build->afu_id);
    else
        operations_format(out, ",\"interfaceId\":\"%s\"", build->interface_id);
    APPEND_LITERAL(out, "}");
}

static void describe_pod(struct buffer *out, const struct resolution *resolution)
{
    buffer_reserve(out, USUAL_VALUE_SIZE);
    for (size_t i = 0; i < resolution->container_count; i++) {
        const struct resolved_container *container = &resolution->containers[i];

        buffer_append(out, i == 0 ? "{" : ",", 1);
        append_string(out, container->demand->name);
        APPEND_LITERAL(out, ":");
        for (size_t j = 0; j < container->function_count; j++) {
            buffer_append(out, j == 0 ? "[" : ",", 1);
            describe_function(out, &container->functions[j]);
        }
        APPEND_LITERAL(out, "]");
    }
    APPEND_LITERAL(out, "}");
}

/* `section` is labels or annotations. */
static void patch_metadata_entry(struct patch *patch, struct pod_part metadata, const char *section,
                                 const char *key, const char *text)
{
    struct pod_part entries = pod_member(metadata, section);
    const json_t *present = pod_member(entries, key).json;
    AUTO_BUFFER struct buffer value = { 0 };

    if (text_equal(json_string_value(present), text) && json_string_length(present) == strlen(text))
        return;
    buffer_reserve(&value, USUAL_VALUE_SIZE);
    if (json_is_object(entries.json)) {
        append_string(&value, text);
        operations_add(patch, value.data, "/metadata/%s/%s", section, key);
    } else {
        operations_format(&value, "{\"%s\":", key);
        append_string(&value, text);
        APPEND_LITERAL(&value, "}");
        operations_add(patch, value.data, "/metadata/%s", section);
    }
}

static void patch_metadata(struct patch *patch, const struct resolution *resolution,
                           struct pod_part metadata)
{
    AUTO_BUFFER struct buffer annotation = { 0 };

    if (!json_is_object(metadata.json))
        operations_add(patch, "{}", "/metadata");
    describe_pod(&annotation, resolution);
    patch_metadata_entry(patch, metadata, "labels", DEMAND_LABEL, "true");
    patch_metadata_entry(patch, metadata, "annotations", DEMAND_ANNOTATION, annotation.data);
}

int patch_pod(const json_t *pod, const struct catalog_view *view,
              const struct patch_options *options, struct patch *out, struct error *denial)
{
    AUTO(pod_demand_free)
    struct pod_demand *demand =
        view->shells == SHELLS_IGNORED ? pod_demand_from_json(pod) : pod_demand_with_shells(pod);
    AUTO_RESOLUTION struct resolution resolution = { 0 };
    AUTO_TUNED_POD struct tuned_pod tuned = { .catalog = options->tunings,
                                              .namespace = view->namespace };
    struct pod_part spec = pod_member(pod_root(pod), "spec");

    demand->as_claims |= options->claims;
    if (demand->as_claims && !demand->problem &&
        pod_claims_check(demand, spec, options, denial) < 0)
        return -1;
    if (resolve_pod(demand, view, &resolution, denial) < 0)
        return -1;
    if (resolution.container_count == 0)
        return 0;
    if (quota_catalog_admit(options, view, &resolution, out, denial) < 0)
        return -1;
    if (demand->as_claims && patch_pod_claims(out, &resolution, spec, denial) < 0)
        return -1;

    for (size_t i = 0; i < resolution.container_count; i++) {
        const struct resolved_container *container = &resolution.containers[i];
        struct pod_part list = pod_member(spec, container_kind_list(container->demand->kind));
        struct pod_part object = pod_item(list, container->demand->position);
        struct pod_part resources = pod_member(object, "resources");

        if (!demand->as_claims) {
            patch_resources(out, container, resources, "limits");
            patch_resources(out, container, resources, "requests");
        }
        patch_env(out, container, pod_member(object, "env"), &tuned);
    }
    patch_metadata(out, &resolution, pod_member(pod_root(pod), "metadata"));
    patch_affinity(out, &resolution, pod_root(pod), view->namespace, options->warm_placement);
    return 0;
}

void patch_release(struct patch *patch)
{
    buffer_release(&patch->operations);
    json_decref(STEAL(patch->warnings));
}
