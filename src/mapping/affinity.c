#include "affinity.h"

#include "operations.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/patch.h>

enum {
    WEIGHT = 100
};

static const char *const path_to_terms[] = { "affinity", "nodeAffinity", PATCH_PREFERRED_TERMS };

/* Where new terms go. */
struct place {
    size_t depth;        /* how many steps of path_to_terms the pod has */
    const json_t *terms; /* the pod's own, if it has them all */
    unsigned added;
};

/* False where a step has the wrong type. That is left as it is, for the API server to refuse. */
static bool find_place(const json_t *spec, struct place *place)
{
    const json_t *value = spec;

    for (*place = (struct place){ 0 }; place->depth < ARRAY_SIZE(path_to_terms); place->depth++) {
        if (!json_is_object(value))
            return false;
        value = json_object_get(value, path_to_terms[place->depth]);
        if (!value || json_is_null(value))
            return true;
    }
    place->terms = value;
    return json_is_array(value);
}

static bool is_term_for(const json_t *term, const char *label)
{
    const json_t *expressions = JSON_AT(term, "preference", "matchExpressions");
    const json_t *fields = JSON_AT(term, "preference", "matchFields");
    const json_t *only = json_array_size(expressions) == 1 ? json_array_get(expressions, 0) : NULL;

    return text_equal(JSON_TEXT_AT(only, "key"), label) &&
           text_equal(JSON_TEXT_AT(only, "operator"), "Exists") &&
           json_integer_value(JSON_AT(term, "weight")) == WEIGHT &&
           (!fields || json_is_null(fields));
}

static bool has_term(const json_t *terms, const char *label)
{
    for (size_t i = 0; i < json_array_size(terms); i++) {
        if (is_term_for(json_array_get(terms, i), label))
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

/* Begins an operation on the first step that the pod lacks, or else on its list of terms. */
static void begin_at(struct buffer *out, const struct place *place)
{
    operations_begin(out);
    APPEND_LITERAL(out, "/spec");
    for (size_t i = 0; i <= place->depth && i < ARRAY_SIZE(path_to_terms); i++)
        operations_key(out, path_to_terms[i]);
}

static void append_term(struct buffer *out, const char *label)
{
    APPEND_LITERAL(out, "{\"weight\":");
    operations_append_number(out, WEIGHT);
    APPEND_LITERAL(out, ",\"preference\":{\"matchExpressions\":[{\"key\":\"");
    buffer_append_text(out, label);
    APPEND_LITERAL(out, "\",\"operator\":\"Exists\"}]}}");
}

static void create_terms(struct buffer *out, struct place *place, const char *label)
{
    size_t first_nested = place->depth + 1;

    begin_at(out, place);
    operations_value(out);
    for (size_t i = first_nested; i < ARRAY_SIZE(path_to_terms); i++) {
        APPEND_LITERAL(out, "{\"");
        buffer_append_text(out, path_to_terms[i]);
        APPEND_LITERAL(out, "\":");
    }
    APPEND_LITERAL(out, "[");
    append_term(out, label);
    APPEND_LITERAL(out, "]");
    for (size_t i = first_nested; i < ARRAY_SIZE(path_to_terms); i++)
        APPEND_LITERAL(out, "}");
    operations_end_add(out);
    place->depth = ARRAY_SIZE(path_to_terms);
}

static void add_term(struct buffer *out, struct place *place, const char *label)
{
    if (place->depth < ARRAY_SIZE(path_to_terms)) {
        create_terms(out, place, label);
    } else {
        begin_at(out, place);
        operations_index(out, (unsigned)json_array_size(place->terms) + place->added);
        operations_value(out);
        append_term(out, label);
        operations_end_add(out);
    }
    place->added++;
}

void affinity_patch(struct buffer *out, const struct resolution *resolution, const json_t *spec)
{
    struct place place;

    if (!find_place(spec, &place))
        return;
    for (size_t i = 0; i < resolution->container_count; i++) {
        const struct resolved_container *container = &resolution->containers[i];

        for (size_t j = 0; j < container->function_count; j++) {
            const struct resolved_function *function = &container->functions[j];
            const char *label = function->build->warm.text;

            if (label[0] && is_first_use(resolution, function) && !has_term(place.terms, label))
                add_term(out, &place, label);
        }
    }
}
