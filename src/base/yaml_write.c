#include <kubefpga/base/yaml.h>

#include "yaml_scalar.h"

#include <kubefpga/base/text.h>

#include <float.h>
#include <stdio.h>
#include <yaml.h>

static int append_output(void *buffer, unsigned char *bytes, size_t length)
{
    buffer_append(buffer, bytes, length);
    return 1;
}

/* jansson's values are always valid YAML, so only a lack of memory can fail here. */
static void emit(yaml_emitter_t *emitter, int initialised, yaml_event_t *event)
{
    if (!initialised || !yaml_emitter_emit(emitter, event))
        abort();
}

static void emit_scalar(yaml_emitter_t *emitter, const char *text, size_t length,
                        yaml_scalar_style_t style)
{
    yaml_event_t event;

    emit(emitter,
         yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text, (int)length, 1,
                                      1, style),
         &event);
}

/* To kubectl these are text, but other parsers take them for dates or base-60 numbers. */
static bool resembles_time(const char *text)
{
    size_t sign = text[0] == '-' || text[0] == '+';
    size_t digits = strspn(text + sign, "0123456789_");

    if (digits == 4 && text[digits] == '-')
        return true;
    return digits > 0 && strchr(text, ':') && !text[sign + strspn(text + sign, "0123456789_:.")];
}

static yaml_scalar_style_t string_style(const char *text, size_t length)
{
    /* Only escapes keep these intact. The emitter adds quotes wherever else syntax needs them. */
    if (memchr(text, '\t', length) || memchr(text, '\0', length) ||
        yaml_scalar_has_unicode_break(text))
        return YAML_DOUBLE_QUOTED_SCALAR_STYLE;
    if (strchr(text, '\n'))
        return YAML_LITERAL_SCALAR_STYLE;

    json_auto_t *unquoted = yaml_scalar_resolve(text);

    if (!json_is_string(unquoted) || resembles_time(text) || text_equal(text, "<<") ||
        text_equal(text, "="))
        return YAML_DOUBLE_QUOTED_SCALAR_STYLE;
    return YAML_PLAIN_SCALAR_STYLE;
}

static void emit_string(yaml_emitter_t *emitter, const char *text, size_t length)
{
    emit_scalar(emitter, text, length, string_style(text, length));
}

static void emit_plain(yaml_emitter_t *emitter, const char *text)
{
    emit_scalar(emitter, text, strlen(text), YAML_PLAIN_SCALAR_STYLE);
}

/* Enough digits to read back as the same number, in a form that every YAML parser takes as one. */
static void emit_real(yaml_emitter_t *emitter, double value)
{
    char digits[32];

    for (int precision = DBL_DIG; precision <= DBL_DECIMAL_DIG; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }

    int mantissa = (int)strcspn(digits, "e");
    AUTO_FREE char *text =
        xasprintf("%.*s%s%s", mantissa, digits, strchr(digits, '.') ? "" : ".0", digits + mantissa);

    emit_plain(emitter, text);
}

static void emit_value(yaml_emitter_t *emitter, const json_t *value);

static void emit_object(yaml_emitter_t *emitter, const json_t *object)
{
    yaml_event_t event;
    const char *key;
    json_t *value;

    emit(emitter,
         yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE),
         &event);
    json_object_foreach ((json_t *)object, key, value) {
        emit_string(emitter, key, strlen(key));
        emit_value(emitter, value);
    }
    emit(emitter, yaml_mapping_end_event_initialize(&event), &event);
}

static void emit_array(yaml_emitter_t *emitter, const json_t *array)
{
    yaml_event_t event;

    emit(emitter,
         yaml_sequence_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_SEQUENCE_STYLE),
         &event);
    for (size_t i = 0; i < json_array_size(array); i++)
        emit_value(emitter, json_array_get(array, i));
    emit(emitter, yaml_sequence_end_event_initialize(&event), &event);
}

static void emit_value(yaml_emitter_t *emitter, const json_t *value)
{
    if (json_is_object(value)) {
        emit_object(emitter, value);
    } else if (json_is_array(value)) {
        emit_array(emitter, value);
    } else if (json_is_string(value)) {
        emit_string(emitter, json_string_value(value), json_string_length(value));
    } else if (json_is_real(value)) {
        emit_real(emitter, json_real_value(value));
    } else {
        AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);

        emit_plain(emitter, text ? text : "null");
    }
}

void yaml_write(const json_t *value, struct buffer *out)
{
    yaml_emitter_t emitter;
    yaml_event_t event;

    if (!yaml_emitter_initialize(&emitter))
        abort();
    yaml_emitter_set_output(&emitter, append_output, out);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);

    emit(&emitter, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING), &event);
    emit(&emitter, yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1), &event);
    emit_value(&emitter, value);
    /* This flushes. Ending the stream too could add "...", which is of no use to kubectl. */
    emit(&emitter, yaml_document_end_event_initialize(&event, 1), &event);
    yaml_emitter_delete(&emitter);
}
