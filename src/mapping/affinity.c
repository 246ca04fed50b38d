#include "affinity.h"

#include "operations.h"

#include <kubefpga/base/text.h>

#define TERMS_PATH "/spec/affinity/nodeAffinity/" POD_PREFERRED_TERMS
#define TERM                                                                                       \
    "{\"weight\":%u,\"preference\":{\"matchExpressions\":[{\"key\":\"%s\",\"operator\":"           \
    "\"Exists\"}]}}"

enum {
    WEIGHT = 100
};

static const char *const path_to_terms[] = { "affinity", "nodeAffinity", POD_PREFERRED_TERMS };

/* Where new terms go. */
struct place {
    size_t depth;          /* how many steps of path_to_terms the pod has */
    struct pod_part terms; /* the pod's own, if it has them all */
    unsigned added;
};

/* False where a step has the wrong type. That is left as it is, for the API server to refuse. */
static bool find_place(struct pod_part spec, struct place *place)
{
    struct pod_part part = spec;

    for (*place = (struct place){ 0 }; place->depth < ARRAY_SIZE(path_to_terms); place->depth++) {
        if (!json_is_object(part.json))
            return false;
        part = pod_member(part, path_to_terms[place->depth]);
        if (pod_is_absent(part))
            return true;
    }
    place->terms = part;
    return json_is_array(part.json);
}

static bool is_term_for(struct pod_part term, const char *label)
{
    struct pod_part preference = pod_member(term, "preference");
    struct pod_part expressions = pod_member(preference, "matchExpressions");
    struct pod_part only = pod_item(expressions, 0);

    return json_array_size(expressions.json) == 1 && text_equal(pod_text(only, "key"), label) &&
           text_equal(pod_text(only, "operator"), "Exists") &&
           json_integer_value(pod_member(term, "weight").json) == WEIGHT &&
           pod_is_absent(pod_member(preference, "matchFields"));
}

static bool has_term(struct pod_part terms, const char *label)
{
    for (size_t i = 0; i < json_array_size(terms.json); i++) {
        if (is_term_for(pod_item(terms, i), label))
            return true;
    }
    return false;
}

/* Whether the pod asks for the same function, by whatever name, only after this. */
static bool is_first_use(const struct resolution *resolution, const struct resolved_function *use)
{
    for (size_t i = 0; i < resolution->container_count; i++) {
        const struct resolved_container *container = &resolution->containers[i];

        for (size_t j = 0; j < container->function_count; j++) {
            const struct resolved_function *function = &container->functions[j];

            if (text_equal(function->build->warm.text, use->build->warm.text))
                return function == use;
        }
    }
    return false;
}

/* The first step that the pod lacks is added with the term inside it. */
static void add_term(struct patch *patch, struct place *place, const char *label)
{
    AUTO_BUFFER struct buffer value = { 0 };
    unsigned end = (unsigned)json_array_size(place->terms.json) + place->added++;

    buffer_reserve(&value, USUAL_VALUE_SIZE);
    if (place->depth == 0) {
        operations_format(&value, "{\"nodeAffinity\":{\"" POD_PREFERRED_TERMS "\":[" TERM "]}}",
                          WEIGHT, label);
        operations_add(patch, value.data, "/spec/affinity");
    } else if (place->depth == 1) {
        operations_format(&value, "{\"" POD_PREFERRED_TERMS "\":[" TERM "]}", WEIGHT, label);
        operations_add(patch, value.data, "/spec/affinity/nodeAffinity");
    } else if (place->depth == 2) {
        operations_format(&value, "[" TERM "]", WEIGHT, label);
        operations_add(patch, value.data, TERMS_PATH);
    } else {
        operations_format(&value, TERM, WEIGHT, label);
        operations_add(patch, value.data, TERMS_PATH "/%u", end);
    }
    place->depth = ARRAY_SIZE(path_to_terms);
}

void patch_affinity(struct patch *patch, const struct resolution *resolution, struct pod_part pod,
                    const char *namespace, bool warm_placement)
{
    struct place place;

    (void)namespace;
    if (!warm_placement || !find_place(pod_member(pod, "spec"), &place))
        return;
    for (size_t i = 0; i < resolution->container_count; i++) {
        const struct resolved_container *container = &resolution->containers[i];

        for (size_t j = 0; j < container->function_count; j++) {
            const struct resolved_function *function = &container->functions[j];
            const char *label = function->build->warm.text;

            if (label[0] && is_first_use(resolution, function) && !has_term(place.terms, label))
                add_term(patch, &place, label);
        }
    }
}
