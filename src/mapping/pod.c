#include "pod.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/shell.h>
#include <kubefpga/mapping/steering.h>

#include <err.h>

static const struct pick_field quantity_fields[] = {
    { PICK_KEY(RESOURCE_PREFIX), .key_is_prefix = true, .selects = true },
    { PICK_KEY(RESOURCE_FUNCTION_PREFIX), .key_is_prefix = true, .selects = true },
    { PICK_KEY(SHELL_RESOURCE_PREFIX), .key_is_prefix = true, .selects = true },
    { 0 },
};

/* Of a container's resources.claims, and of the pod's resourceClaims. */
static const struct pick_field claim_fields[] = {
    { PICK_KEY("name"), .selects = true, .value_prefixes = { CLAIM_NAME_PREFIX } },
    { PICK_KEY("request") },
    { PICK_KEY("resourceClaimTemplateName") },
    { 0 },
};

static const struct pick_field resources_fields[] = {
    { PICK_KEY("limits"), .type = PICK_OBJECT, .fields = quantity_fields, .selects = true },
    { PICK_KEY("requests"), .type = PICK_OBJECT, .fields = quantity_fields, .selects = true },
    { PICK_KEY("claims"), .type = PICK_LIST, .fields = claim_fields, .selects = true },
    { 0 },
};

static const struct pick_field variable_fields[] = {
    { PICK_KEY("name"), .selects = true, .value_prefixes = { "FPGA_", TUNING_VARIABLE } },
    { PICK_KEY("value") },
    { PICK_KEY("valueFrom") },
    { 0 },
};

static const struct pick_field container_fields[] = {
    { PICK_KEY("name") },
    { PICK_KEY("restartPolicy") },
    { PICK_KEY("resources"), .type = PICK_OBJECT, .fields = resources_fields, .selects = true },
    { PICK_KEY("env"), .type = PICK_LIST, .fields = variable_fields },
    { 0 },
};

static const struct pick_field expression_fields[] = {
    { PICK_KEY("key"), .selects = true },
    { PICK_KEY("operator") },
    { 0 },
};

static const struct pick_field preference_fields[] = {
    { PICK_KEY("matchExpressions"), .type = PICK_LIST, .fields = expression_fields },
    { PICK_KEY("matchFields") },
    { 0 },
};

static const struct pick_field term_fields[] = {
    { PICK_KEY("weight"), .selects = true },
    { PICK_KEY("preference"), .type = PICK_OBJECT, .fields = preference_fields },
    { 0 },
};

/* The required terms are copied, so they come whole. Their fields say what may be read. */
static const struct pick_field required_fields[] = {
    { PICK_KEY("nodeSelectorTerms"), .type = PICK_ANY, .fields = preference_fields },
    { 0 },
};

static const struct pick_field node_affinity_fields[] = {
    { PICK_KEY(POD_REQUIRED_TERMS), .type = PICK_OBJECT, .fields = required_fields },
    { PICK_KEY(POD_PREFERRED_TERMS), .type = PICK_LIST, .fields = term_fields },
    { 0 },
};

static const struct pick_field pod_term_fields[] = {
    { PICK_KEY("topologyKey"), .selects = true },
    { 0 },
};

static const struct pick_field anti_affinity_fields[] = {
    { PICK_KEY(POD_REQUIRED_TERMS), .type = PICK_LIST, .fields = pod_term_fields },
    { 0 },
};

static const struct pick_field affinity_fields[] = {
    { PICK_KEY("nodeAffinity"), .type = PICK_OBJECT, .fields = node_affinity_fields },
    { PICK_KEY("podAntiAffinity"), .type = PICK_OBJECT, .fields = anti_affinity_fields },
    { 0 },
};

static const struct pick_field spec_fields[] = {
    { PICK_KEY("nodeName") },
    { PICK_KEY("affinity"), .type = PICK_OBJECT, .fields = affinity_fields },
    { PICK_KEY("containers"), .type = PICK_LIST, .fields = container_fields },
    { PICK_KEY("initContainers"), .type = PICK_LIST, .fields = container_fields },
    { PICK_KEY("resourceClaims"), .type = PICK_LIST, .fields = claim_fields },
    { 0 },
};

static const struct pick_field label_fields[] = {
    { PICK_KEY(DEMAND_LABEL) },
    { PICK_KEY(STEERING_USES_PREFIX), .key_is_prefix = true },
    { 0 },
};

static const struct pick_field annotation_fields[] = { { PICK_KEY(DEMAND_ANNOTATION) }, { 0 } };

static const struct pick_field metadata_fields[] = {
    { PICK_KEY("uid") },
    { PICK_KEY("labels"), .type = PICK_OBJECT, .fields = label_fields },
    { PICK_KEY("annotations"), .type = PICK_OBJECT, .fields = annotation_fields },
    { 0 },
};

const struct pick_field pod_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = metadata_fields },
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = spec_fields },
    { 0 },
};

static const struct pick_field demand_spec_fields[] = {
    { PICK_KEY("containers"), .type = PICK_LIST, .fields = container_fields },
    { PICK_KEY("initContainers"), .type = PICK_LIST, .fields = container_fields },
    { PICK_KEY("resourceClaims"), .type = PICK_LIST, .fields = claim_fields },
    { 0 },
};

const struct pick_field demand_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = metadata_fields },
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = demand_spec_fields },
    { 0 },
};

struct pod_part pod_root(const json_t *pod)
{
    return (struct pod_part){ (json_t *)pod, pod_fields };
}

static const struct pick_field *field_of(const struct pick_field *fields, const char *key)
{
    for (const struct pick_field *field = fields; field && field->key; field++) {
        /* The linker merges equal literals, so most keys are the table's own. */
        if (field->key == key)
            return field;
    }
    for (const struct pick_field *field = fields; field && field->key; field++) {
        if (field->key_is_prefix ? text_starts_with(key, field->key) : text_equal(key, field->key))
            return field;
    }
    warnx("bug: \"%s\" is read from a pod, but is not in pod_fields", key);
    abort();
}

struct pod_part pod_member(struct pod_part object, const char *key)
{
    const struct pick_field *field = field_of(object.fields, key);
    size_t length = field->key_is_prefix ? strlen(key) : field->key_length;

    return (struct pod_part){ object.json ? json_object_getn(object.json, key, length) : NULL,
                              field->fields };
}

const char *pod_text(struct pod_part object, const char *key)
{
    const char *text = json_string_value(pod_member(object, key).json);

    return text ? text : "";
}
