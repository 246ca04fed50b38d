/* Each part of a pod that admission changes has a patch_ function, adding only what differs. */
#include <kubefpga/mapping/patch.h>

#include "affinity.h"
#include "operations.h"
#include "pod.h"
#include "pod_claims.h"
#include "tuned.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/quota_catalog.h>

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
static void patch_resources(struct place *of_resources, const struct resolved_container *container,
                            struct pod_part resources, const char *section)
{
    const struct container_demand *demand = container->demand;
    struct pod_part present = pod_member(resources, section);
    struct place place = place_object(of_resources, section, present.json);
    bool names_fpga = false;

    for (size_t i = 0; i < demand->request_count; i++) {
        const char *name = demand->requests[i].name;

        if (!pod_member(present, name).json)
            continue;
        names_fpga = true;
        if (units_of_resource(container, name) == 0)
            place_remove(&place, name);
    }
    for (size_t i = 0; i < container->function_count; i++) {
        const char *name = container->functions[i].build->resource.text;
        unsigned units = units_of_resource(container, name);

        /* The functions of one resource are neighbours. */
        if (i > 0 && text_equal(name, container->functions[i - 1].build->resource.text))
            continue;
        if (units == units_asked_as(demand, name) ||
            (!names_fpga && !pod_member(present, name).json))
            continue;
        operations_format(place_begin(&place, name), "\"%u\"", units);
        place_end(&place);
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

/* Entry by entry, so that the others stay as they are. The env's next item then follows them. */
static void patch_pairs(struct place *env, const struct resolved_container *container)
{
    const struct container_demand *demand = container->demand;
    struct variables wanted;

    list_variables(container, &wanted);
    if (has_variables(demand, &wanted)) {
        env->next = wanted.count;
        return;
    }
    if (demand->variable_count > container->variables_used)
        operations_warn(env->patch, demand->name,
                        "its own " DEMAND_REGION_VARIABLE "n and " DEMAND_AFU_VARIABLE
                        "n variables were replaced, since they follow from its FPGA resources");
    for (size_t i = demand->variable_count; i > 0; i--)
        place_remove_item(env, demand->variables[i - 1].position);
    env->next = 0;
    for (unsigned i = 0; i < wanted.count; i++) {
        operations_format(place_begin(env, NULL), "{\"name\":\"%s%u\",\"value\":\"%s\"}",
                          i % 2 == 0 ? DEMAND_REGION_VARIABLE : DEMAND_AFU_VARIABLE, i / 2 + 1,
                          wanted.values[i]);
        place_end(env);
    }
}

/* KUBEFPGA_TUNING follows the pairs, so that the container's own variables can refer to it. */
static void patch_env(struct place *of_container, const struct resolved_container *container,
                      struct pod_part env, struct tuned_pod *tuned)
{
    struct place place = place_list(of_container, "env", env.json);

    patch_pairs(&place, container);

    const struct buffer *tuning = tuned_value(tuned, container, env, place.patch);
    if (!tuning)
        return;
    operations_format(place_begin(&place, NULL), "{\"name\":\"" TUNING_VARIABLE "\",\"value\":%s}",
                      tuning->data);
    place_end(&place);
}

static void patch_container(struct place *of_spec, const struct resolved_container *container,
                            struct pod_part spec, bool as_claims, struct tuned_pod *tuned)
{
    const char *list = container_kind_list(container->demand->kind);
    struct pod_part object = pod_item(pod_member(spec, list), container->demand->position);
    struct place place = place_item(of_spec, list, container->demand->position);

    if (!as_claims) {
        struct pod_part resources = pod_member(object, "resources");
        struct place of_resources = place_object(&place, "resources", resources.json);

        patch_resources(&of_resources, container, resources, "limits");
        patch_resources(&of_resources, container, resources, "requests");
    }
    patch_env(&place, container, pod_member(object, "env"), tuned);
}

static void describe_builds(struct buffer *out, const struct mapping *function)
{
    for (size_t i = 0; i < function->build_count; i++) {
        buffer_append_text(out, i == 0 ? ",\"bitstreams\":[" : ",");
        operations_append_string(out, function->builds[i].bitstream);
    }
    APPEND_LITERAL(out, "]");
}

static void describe_function(struct buffer *out, const struct resolved_function *function)
{
    const struct mapping_build *build = function->build;

    APPEND_LITERAL(out, "{\"name\":");
    operations_append_string(out, function->mapping->name);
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
        operations_append_string(out, container->demand->name);
        APPEND_LITERAL(out, ":");
        for (size_t j = 0; j < container->function_count; j++) {
            buffer_append(out, j == 0 ? "[" : ",", 1);
            describe_function(out, &container->functions[j]);
        }
        APPEND_LITERAL(out, "]");
    }
    APPEND_LITERAL(out, "}");
}

/* `entries` are the labels or the annotations. */
static void patch_entry(struct place *place, struct pod_part entries, const char *key,
                        const char *text)
{
    const json_t *present = pod_member(entries, key).json;

    if (!text_equal(json_string_value(present), text) ||
        json_string_length(present) != strlen(text))
        place_put_string(place, key, text);
}

static void patch_annotation(struct place *of_metadata, const struct resolution *resolution,
                             struct pod_part metadata)
{
    struct pod_part annotations = pod_member(metadata, "annotations");
    struct place place = place_object(of_metadata, "annotations", annotations.json);
    AUTO_BUFFER struct buffer text = { 0 };

    describe_pod(&text, resolution);
    patch_entry(&place, annotations, DEMAND_ANNOTATION, text.data);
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
    struct pod_part metadata = pod_member(pod_root(pod), "metadata");
    struct pod_part labels = pod_member(metadata, "labels");
    struct place root = place_root(out);
    struct place of_spec = place_object(&root, "spec", spec.json);
    struct place of_metadata = place_object(&root, "metadata", metadata.json);
    struct place of_labels = place_object(&of_metadata, "labels", labels.json);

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
    if (demand->as_claims && patch_pod_claims(&of_spec, &resolution, spec, denial) < 0)
        return -1;

    for (size_t i = 0; i < resolution.container_count; i++)
        patch_container(&of_spec, &resolution.containers[i], spec, demand->as_claims, &tuned);
    patch_annotation(&of_metadata, &resolution, metadata);
    patch_entry(&of_labels, labels, DEMAND_LABEL, "true");
    patch_affinity(&of_spec, &of_labels, &resolution, pod_root(pod), view->namespace,
                   options->warm_placement);
    return 0;
}

void patch_release(struct patch *patch)
{
    buffer_release(&patch->operations);
    json_decref(STEAL(patch->warnings));
}
