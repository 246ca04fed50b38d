#include <kubefpga/base/json.h>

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
