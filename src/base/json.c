#include <kubefpga/base/json.h>

#include "plain_run.h"

#include <kubefpga/base/text.h>

json_t *json_at_path(const json_t *object, const char *const *keys)
{
    json_t *value = json_object_get(object, keys[0]);

    for (size_t i = 1; keys[i]; i++)
        value = json_object_get(value, keys[i]);
    return value;
}

const char *json_text_or_empty(const json_t *value)
{
    const char *text = json_string_value(value);

    return text ? text : "";
}

json_t *json_string_lossy(const char *text)
{
    AUTO_BUFFER struct buffer quoted = { 0 };
    json_t *valid = json_string(text);

    if (valid)
        return valid;
    buffer_append_json_string(&quoted, text, strlen(text));
    return json_loadb(quoted.data, quoted.length, JSON_DECODE_ANY, NULL);
}

const json_t *json_find_named(const json_t *list, const char *name)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (text_equal(JSON_TEXT_AT(json_array_get(list, i), "name"), name))
            return json_array_get(list, i);
    }
    return NULL;
}

json_t *json_base64(const void *bytes, size_t length)
{
    AUTO_BUFFER struct buffer encoded = { 0 };

    text_base64_encode(bytes, length, &encoded);
    return json_string(buffer_text(&encoded));
}

static int append_bytes(const char *bytes, size_t length, void *out)
{
    buffer_append(out, bytes, length);
    return 0;
}

/* Control characters can be spelt in several ways, and digests depend on jansson's. */
static void append_string(struct buffer *out, const char *text, size_t length)
{
    const char *end = text + length;
    const char *at = plain_run_short(text, end);

    while (at < end && (unsigned char)*at >= ' ')
        at = plain_run_short(at + 1, end);
    if (at == end) {
        buffer_append_json_string(out, text, length);
        return;
    }

    json_auto_t *string = json_stringn_nocheck(text, length);
    json_dump_callback(string, append_bytes, out, JSON_ENCODE_ANY);
}

struct member {
    const char *key;
    const json_t *value;
};

static int compare_members(const void *a, const void *b)
{
    return strcmp(((const struct member *)a)->key, ((const struct member *)b)->key);
}

static void append_object(struct buffer *out, const json_t *object)
{
    size_t size = json_object_size(object);
    struct member few[8], member;
    AUTO_FREE struct member *many = size > ARRAY_SIZE(few) ? xcalloc(size, sizeof *many) : NULL;
    struct member *members = many ?: few;
    size_t count = 0;

    json_object_foreach ((json_t *)object, member.key, member.value)
        members[count++] = member;
    qsort(members, count, sizeof *members, compare_members);
    buffer_append_text(out, "{");
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            buffer_append_text(out, ",");
        append_string(out, members[i].key, strlen(members[i].key));
        buffer_append_text(out, ":");
        json_append(out, members[i].value);
    }
    buffer_append_text(out, "}");
}

static void append_array(struct buffer *out, const json_t *array)
{
    buffer_append_text(out, "[");
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (i > 0)
            buffer_append_text(out, ",");
        json_append(out, json_array_get(array, i));
    }
    buffer_append_text(out, "]");
}

void json_append(struct buffer *out, const json_t *value)
{
    if (json_is_object(value))
        append_object(out, value);
    else if (json_is_array(value))
        append_array(out, value);
    else if (json_is_string(value))
        append_string(out, json_string_value(value), json_string_length(value));
    else if (json_is_integer(value) && (uint64_t)json_integer_value(value) <= 9)
        buffer_append(out, &"0123456789"[json_integer_value(value)], 1);
    else
        json_dump_callback(value ?: json_null(), append_bytes, out, JSON_ENCODE_ANY);
}
