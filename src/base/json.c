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

    buffer_append_json_string(&quoted, text, strlen(text));
    return json_loadb(quoted.data, quoted.length, JSON_DECODE_ANY, NULL);
}
