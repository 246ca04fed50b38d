#include <kubefpga/objects/condition.h>

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>

json_t *condition_find(const json_t *conditions, const char *type)
{
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        json_t *condition = json_array_get(conditions, i);

        if (text_equal(JSON_TEXT_AT(condition, "type"), type))
            return condition;
    }
    return NULL;
}

json_t *condition_if(const json_t *object, const char *type, const char *status)
{
    json_t *condition = condition_find(JSON_AT(object, "status", "conditions"), type);

    return text_equal(JSON_TEXT_AT(condition, "status"), status) ? condition : NULL;
}

json_t *condition_to_json(const struct condition *condition, const json_t *before, int64_t wall_us)
{
    const json_t *earlier = condition_find(before, condition->type);
    const char *status = condition->holds ? "True" : "False";
    struct timestamp since = clock_format_seconds(wall_us);

    if (text_equal(JSON_TEXT_AT(earlier, "status"), status))
        TEXT_COPY(since.text, JSON_TEXT_AT(earlier, "lastTransitionTime"));

    json_t *object = json_pack("{s:s, s:s, s:s, s:s}", "type", condition->type, "status", status,
                               "reason", condition->reason, "lastTransitionTime", since.text);
    if (condition->message[0])
        json_object_set_new(object, "message", json_string_lossy(condition->message));
    return object;
}
