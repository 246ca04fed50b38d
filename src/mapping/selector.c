#include "selector.h"

#include "operations.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/claim_names.h>

/* The interfaces come first, where selector_fits() finds them. They also rule out the most. */
#define OPENING                                                                                    \
    "cel.bind(port, device.attributes['" DRA_DRIVER "'], port." DRA_ATTRIBUTE_INTERFACE " in ["

/* Only Alveo cards have the attribute. */
#define OF_SHELL                                                                                   \
    "cel.bind(port, device.attributes['" DRA_DRIVER "'], port.?" DRA_ATTRIBUTE_SHELL               \
    ".orValue('') == '%s' && "

/*
 * They are few, since the scheduler keeps ten compiled expressions. A pod that has more has them
 * compiled again for each device.
 */
static const struct choice {
    const char *name;
    size_t build;
    bool is_loaded;
    bool takes_the_rest;
} choices[] = {
    { "loaded", 0, .is_loaded = true },
    { "others-loaded", 1, .is_loaded = true, .takes_the_rest = true },
    { "first-build", 0, .is_loaded = false },
    { "second-build", 1, .is_loaded = false },
    { "other-builds", 2, .is_loaded = false, .takes_the_rest = true },
};

/* The attribute names no namespace, or this one. */
static void append_open_to(struct buffer *out, const char *attribute, const char *namespace)
{
    operations_format(out, "port.%s in ['', ", attribute);
    operations_append_string(out, namespace);
    buffer_append_text(out, "]");
}

static void append_holds(struct buffer *out, const struct mapping *mapping)
{
    buffer_append_text(out, "port." DRA_ATTRIBUTE_FUNCTION " in [");
    for (size_t i = 0; i < mapping->build_count; i++) {
        const struct mapping_build *build = &mapping->builds[i];

        operations_format(out, "%s'%s'", i > 0 ? ", " : "", build->afu_id);
        if (build->earlier_afu_id[0])
            operations_format(out, ", '%s'", build->earlier_afu_id);
    }
    buffer_append_text(out, "]");
}

/* Leaves the expression open for more conditions. */
static void open_selector(struct buffer *out, const struct mapping *mapping, size_t first,
                          size_t end, const char *namespace)
{
    buffer_reserve(out, USUAL_VALUE_SIZE);
    buffer_append_text(out, OPENING);
    for (size_t i = first; i < end; i++)
        operations_format(out, "%s'%s'", i > first ? ", " : "", mapping->builds[i].interface_id);
    buffer_append_text(out, "] && ");
    append_open_to(out, DRA_ATTRIBUTE_RESERVED_FOR, namespace);
    if (mapping->mode == MAPPING_MODE_AF) {
        buffer_append_text(out, " && ");
        append_holds(out, mapping);
    }
}

static void append_selector(struct buffer *out, struct buffer *open_expression)
{
    APPEND_LITERAL(open_expression, ")");
    APPEND_LITERAL(out, "{\"cel\":{\"expression\":");
    buffer_append_json_string(out, open_expression->data, open_expression->length);
    APPEND_LITERAL(out, "}}");
}

static void open_shell_selector(struct buffer *out, const struct mapping *mapping)
{
    buffer_printf(out, OF_SHELL, shell_of_mapping(mapping->name).text);
}

void selector_of_all(struct buffer *out, const struct mapping *mapping, const char *namespace,
                     json_int_t count)
{
    AUTO_BUFFER struct buffer text = { 0 };

    if (mapping->kind == MAPPING_SHELL) {
        open_shell_selector(&text, mapping);
        append_open_to(&text, DRA_ATTRIBUTE_RESERVED_FOR, namespace);
    } else {
        open_selector(&text, mapping, 0, mapping->build_count, namespace);
    }
    if (mapping->mode == MAPPING_MODE_REGIONDEVEL)
        buffer_printf(&text, " && port." DRA_ATTRIBUTE_CARD_PORTS " == %" JSON_INTEGER_FORMAT,
                      count);
    append_selector(out, &text);
}

size_t selector_choice_count(const struct mapping *mapping)
{
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
        count += choices[i].build < mapping->build_count;
    return mapping->mode == MAPPING_MODE_REGIONDEVEL ? 0 : count;
}

/* Counts only those for which the mapping has a build. */
static const struct choice *choice_at(const struct mapping *mapping, size_t index)
{
    const struct choice *choice = choices;

    for (size_t passed = 0; passed < index; passed += choice->build < mapping->build_count)
        choice++;
    return choice;
}

void selector_of_choice(struct buffer *out, const struct mapping *mapping, const char *namespace,
                        size_t index)
{
    const struct choice *choice = choice_at(mapping, index);
    AUTO_BUFFER struct buffer text = { 0 };

    open_selector(&text, mapping, choice->build,
                  choice->takes_the_rest ? mapping->build_count : choice->build + 1, namespace);
    buffer_append_text(&text, choice->is_loaded ? " && (" : " && !(");
    append_holds(&text, mapping);
    buffer_append_text(&text, " && ");
    append_open_to(&text, DRA_ATTRIBUTE_USED_BY, namespace);
    buffer_append_text(&text, ")");
    append_selector(out, &text);
}

const char *selector_choice_name(const struct mapping *mapping, size_t index)
{
    return choice_at(mapping, index)->name;
}

bool selector_fits(const json_t *selector, const struct mapping *mapping)
{
    const char *text = JSON_TEXT_AT(selector, "cel", "expression");

    if (mapping->kind == MAPPING_SHELL) {
        AUTO_BUFFER struct buffer opening = { 0 };

        open_shell_selector(&opening, mapping);
        return text_starts_with(text, opening.data);
    }
    if (!text_starts_with(text, OPENING))
        return false;
    text += strlen(OPENING);

    AUTO_FREE char *list = xstrndup(text, strcspn(text, "]"));
    char *rest = NULL;
    for (char *id = strtok_r(list, "', ", &rest); id; id = strtok_r(NULL, "', ", &rest)) {
        if (!mapping_find_build(mapping, id))
            return false;
    }
    return true;
}
