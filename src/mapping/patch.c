/* Each part of the pod that admission changes has a patch_ function, which adds only what differs.
 */
#include <kubefpga/mapping/patch.h>

#include "affinity.h"
#include "operations.h"
#include "tuned.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

enum {
    USUAL_PATCH_SIZE = 4096,
    USUAL_ANNOTATION_SIZE = 500,
};

/* Begins an operation on a field of the container. */
static void begin_in_container(struct buffer *out, const struct container_demand *container,
                               const char *field)
{
    operations_begin(out);
    APPEND_LITERAL(out, "/spec/");
    buffer_append_text(out, container_kind_list(container->kind));
    operations_index(out, container->position);
    operations_key(out, field);
}

static void begin_in_resources(struct buffer *out, const struct container_demand *container,
                               const char *section, const char *name)
{
    begin_in_container(out, container, "resources");
    operations_key(out, section);
    operations_key(out, name);
}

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
static void patch_resources(struct buffer *out, const struct resolved_container *container,
                            const json_t *object, const char *section)
{
    const struct container_demand *demand = container->demand;
    const json_t *present = JSON_AT(object, "resources", section);
    bool names_fpga = false;

    for (size_t i = 0; i < demand->request_count; i++) {
        const char *name = demand->requests[i].name;

        if (!json_object_get(present, name))
            continue;
        names_fpga = true;
        if (units_of_resource(container, name) == 0) {
            begin_in_resources(out, demand, section, name);
            operations_end_remove(out);
        }
    }
    for (size_t i = 0; i < container->function_count; i++) {
        const char *name = container->functions[i].build->resource.text;
        unsigned units = units_of_resource(container, name);

        /* The functions of one resource are neighbours. */
        if (i > 0 && text_equal(name, container->functions[i - 1].build->resource.text))
            continue;
        if (units == units_asked_as(demand, name) ||
            (!names_fpga && !json_object_get(present, name)))
            continue;
        begin_in_resources(out, demand, section, name);
        operations_value(out);
        APPEND_LITERAL(out, "\"");
        operations_append_number(out, units);
        APPEND_LITERAL(out, "\"");
        operations_end_add(out);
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
    if (position % 2 == 0)
        APPEND_LITERAL(out, "{\"name\":\"" DEMAND_REGION_VARIABLE);
    else
        APPEND_LITERAL(out, "{\"name\":\"" DEMAND_AFU_VARIABLE);
    operations_append_number(out, position / 2 + 1);
    APPEND_LITERAL(out, "\",\"value\":\"");
    buffer_append_text(out, wanted->values[position]);
    APPEND_LITERAL(out, "\"}");
}

static void create_env(struct buffer *out, const struct container_demand *demand,
                       const struct variables *wanted)
{
    begin_in_container(out, demand, "env");
    operations_value(out);
    for (unsigned i = 0; i < wanted->count; i++) {
        buffer_append(out, i == 0 ? "[" : ",", 1);
        append_variable(out, wanted, i);
    }
    APPEND_LITERAL(out, "]");
    operations_end_add(out);
}

/* Entry by entry, so that the others stay as they are, whatever they hold. */
static void edit_env(struct buffer *out, const struct container_demand *demand,
                     const struct variables *wanted)
{
    for (size_t i = demand->variable_count; i > 0; i--) {
        begin_in_container(out, demand, "env");
        operations_index(out, demand->variables[i - 1].position);
        operations_end_remove(out);
    }
    for (unsigned i = 0; i < wanted->count; i++) {
        begin_in_container(out, demand, "env");
        operations_index(out, i);
        operations_value(out);
        append_variable(out, wanted, i);
        operations_end_add(out);
    }
}

/* Returns how many pairs' entries then lead the container's env. */
static unsigned patch_pairs(struct patch *patch, const struct resolved_container *container,
                            const json_t *env)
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
    if (json_is_array(env))
        edit_env(&patch->operations, demand, &wanted);
    else
        create_env(&patch->operations, demand, &wanted);
    return wanted.count;
}

/* KUBEFPGA_TUNING follows the pairs, so that the container's own variables can refer to it. */
static void patch_env(struct patch *patch, const struct resolved_container *container,
                      const json_t *env, struct tuned_pod *tuned)
{
    struct buffer *out = &patch->operations;
    unsigned position = patch_pairs(patch, container, env);
    const struct buffer *value = tuned_value(tuned, container, env, patch);
    bool has_env = position > 0 || json_is_array(env);

    if (!value)
        return;
    begin_in_container(out, container->demand, "env");
    if (has_env)
        operations_index(out, position);
    operations_value(out);
    buffer_append_text(out, has_env ? "" : "[");
    APPEND_LITERAL(out, "{\"name\":\"" TUNING_VARIABLE "\",\"value\":");
    buffer_append(out, value->data, value->length);
    buffer_append_text(out, has_env ? "}" : "}]");
    operations_end_add(out);
}

static void append_string(struct buffer *out, const char *text)
{
    buffer_append_json_string(out, text, strlen(text));
}

static void describe_function(struct buffer *out, const struct resolved_function *function)
{
    const struct mapping *mapping = function->mapping;

    APPEND_LITERAL(out, "{\"name\":");
    append_string(out, mapping->name);
    APPEND_LITERAL(out, ",\"mode\":\"");
    buffer_append_text(out, mapping_mode_name(mapping->mode));
    APPEND_LITERAL(out, "\",\"count\":");
    operations_append_number(out, function->count);
    APPEND_LITERAL(out, ",\"interfaceId\":\"");
    buffer_append_text(out, function->build->interface_id);
    if (function->build->afu_id[0]) {
        APPEND_LITERAL(out, "\",\"afuId\":\"");
        buffer_append_text(out, function->build->afu_id);
    }
    APPEND_LITERAL(out, "\"}");
}

static void describe_pod(struct buffer *out, const struct resolution *resolution)
{
    buffer_reserve(out, USUAL_ANNOTATION_SIZE);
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
static void patch_metadata_entry(struct buffer *out, const json_t *metadata, const char *section,
                                 const char *key, const char *value)
{
    const json_t *entries = json_object_get(metadata, section);
    const json_t *present = json_object_get(entries, key);

    if (text_equal(json_string_value(present), value) &&
        json_string_length(present) == strlen(value))
        return;
    operations_begin(out);
    APPEND_LITERAL(out, "/metadata");
    operations_key(out, section);
    if (json_is_object(entries)) {
        operations_key(out, key);
        operations_value(out);
        append_string(out, value);
    } else {
        operations_value(out);
        APPEND_LITERAL(out, "{");
        append_string(out, key);
        APPEND_LITERAL(out, ":");
        append_string(out, value);
        APPEND_LITERAL(out, "}");
    }
    operations_end_add(out);
}

static void patch_metadata(struct buffer *out, const struct resolution *resolution,
                           const json_t *metadata)
{
    AUTO_BUFFER struct buffer annotation = { 0 };

    if (!json_is_object(metadata)) {
        operations_begin(out);
        APPEND_LITERAL(out, "/metadata");
        operations_value(out);
        APPEND_LITERAL(out, "{}");
        operations_end_add(out);
    }
    describe_pod(&annotation, resolution);
    patch_metadata_entry(out, metadata, "labels", DEMAND_LABEL, "true");
    patch_metadata_entry(out, metadata, "annotations", DEMAND_ANNOTATION, annotation.data);
}

int patch_pod(const json_t *pod, const struct catalog_view *view,
              const struct patch_options *options, struct patch *out, struct error *denial)
{
    AUTO(pod_demand_free) struct pod_demand *demand = pod_demand_from_json(pod);
    AUTO_RESOLUTION struct resolution resolution = { 0 };
    AUTO_TUNED_POD struct tuned_pod tuned = { .catalog = options->tunings,
                                              .namespace = view->namespace };

    if (resolve_pod(demand, view, &resolution, denial) < 0)
        return -1;
    if (resolution.container_count == 0)
        return 0;

    buffer_reserve(&out->operations, USUAL_PATCH_SIZE);
    for (size_t i = 0; i < resolution.container_count; i++) {
        const struct resolved_container *container = &resolution.containers[i];
        const json_t *list = JSON_AT(pod, "spec", container_kind_list(container->demand->kind));
        const json_t *object = json_array_get(list, container->demand->position);

        patch_resources(&out->operations, container, object, "limits");
        patch_resources(&out->operations, container, object, "requests");
        patch_env(out, container, json_object_get(object, "env"), &tuned);
    }
    if (options->warm_placement)
        affinity_patch(&out->operations, &resolution, json_object_get(pod, "spec"));
    patch_metadata(&out->operations, &resolution, json_object_get(pod, "metadata"));
    operations_finish(&out->operations);
    return 0;
}

void patch_release(struct patch *patch)
{
    buffer_release(&patch->operations);
    json_decref(STEAL(patch->warnings));
}
