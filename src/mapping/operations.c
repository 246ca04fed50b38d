#include "operations.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <assert.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#define OPERATION_END "}]"
#define REMOVAL_END "\",\"op\":\"remove\"" OPERATION_END

enum {
    USUAL_PATCH_SIZE = 8192
};

static void append_number(struct buffer *out, unsigned number)
{
    char digits[16];
    size_t start = sizeof digits;

    do {
        digits[--start] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    buffer_append(out, digits + start, sizeof digits - start);
}

/* Escapes twice over: for a JSON Pointer, and for the JSON string that holds it. */
static void append_key(struct buffer *out, const char *key)
{
    static const bool is_special[UCHAR_MAX + 1] = {
        [0 ... ' ' - 1] = true, ['/'] = true, ['~'] = true, ['"'] = true, ['\\'] = true,
    };

    for (;;) {
        size_t plain = 0;

        while (!is_special[(unsigned char)key[plain]])
            plain++;
        buffer_append(out, key, plain);
        key += plain;
        if (*key == '\0')
            return;
        if (*key == '/')
            APPEND_LITERAL(out, "~1");
        else if (*key == '~')
            APPEND_LITERAL(out, "~0");
        else
            buffer_printf(out, "\\u%04x", (unsigned)*key);
        key++;
    }
}

void operations_format(struct buffer *out, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    for (;;) {
        const char *percent = strchrnul(format, '%');

        buffer_append(out, format, (size_t)(percent - format));
        if (!percent[0])
            break;
        assert(percent[1] == 's' || percent[1] == 'u');
        if (percent[1] == 's')
            buffer_append_text(out, va_arg(args, const char *));
        else
            append_number(out, va_arg(args, unsigned));
        format = percent + 2;
    }
    va_end(args);
}

static int append_bytes(const char *bytes, size_t length, void *out)
{
    buffer_append(out, bytes, length);
    return 0;
}

void operations_append_json(struct buffer *out, const json_t *value)
{
    if (json_is_string(value))
        buffer_append_json_string(out, json_string_value(value), json_string_length(value));
    else
        json_dump_callback(value ?: json_null(), append_bytes, out,
                           JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
}

void operations_open_object(struct buffer *out, const json_t *object, const char *const *left_out,
                            size_t left_out_count)
{
    const char *key;
    const json_t *value;

    APPEND_LITERAL(out, "{");
    json_object_foreach ((json_t *)object, key, value) {
        if (text_is_among(key, left_out, left_out_count))
            continue;
        operations_append_string(out, key);
        APPEND_LITERAL(out, ":");
        operations_append_json(out, value);
        APPEND_LITERAL(out, ",");
    }
}

struct place place_root(struct patch *patch)
{
    return (struct place){ .patch = patch };
}

struct place place_object(struct place *parent, const char *key, const json_t *present)
{
    return (struct place){
        .patch = parent->patch, .parent = parent, .key = key, .is_absent = !json_is_object(present)
    };
}

struct place place_list(struct place *parent, const char *key, const json_t *present)
{
    return (struct place){ .patch = parent->patch,
                           .next = (unsigned)json_array_size(present),
                           .parent = parent,
                           .key = key,
                           .is_list = true,
                           .is_absent = !json_is_array(present) };
}

struct place place_item(struct place *parent, const char *key, unsigned position)
{
    return (struct place){
        .patch = parent->patch, .parent = parent, .key = key, .is_item = true, .position = position
    };
}

static void append_step(struct buffer *out, const char *key_or_null, unsigned position)
{
    APPEND_LITERAL(out, "/");
    if (key_or_null)
        append_key(out, key_or_null);
    else
        append_number(out, position);
}

static void append_path(struct buffer *out, struct place *place)
{
    if (!place->parent)
        return;
    if (place->path_length > 0) {
        buffer_reserve(out, place->path_length); /* first, since it may move the text */
        buffer_append(out, out->data + place->path_start, place->path_length);
        return;
    }
    place->path_start = out->length;
    append_path(out, place->parent);
    append_step(out, place->key, 0);
    if (place->is_item)
        append_step(out, NULL, place->position);
    place->path_length = out->length - place->path_start;
}

/* The list is closed after each operation, so the next takes the place of its bracket. */
static struct buffer *begin_operation(struct place *place, const char *key_or_null,
                                      unsigned position)
{
    struct buffer *out = &place->patch->operations;

    if (out->length == 0) {
        buffer_reserve(out, USUAL_PATCH_SIZE);
        APPEND_LITERAL(out, "[");
    } else {
        out->data[out->length - 1] = ',';
    }
    APPEND_LITERAL(out, "{\"path\":\"");
    append_path(out, place);
    append_step(out, key_or_null, position);
    return out;
}

/* Whether the patch has added it, and has nothing after it but closing brackets. */
static bool ends_patch(const struct place *place)
{
    return place->depth > 0 && place->patch_length == place->patch->operations.length;
}

struct buffer *place_begin(struct place *place, const char *key_or_null)
{
    struct buffer *out = &place->patch->operations;
    unsigned position = place->next++;

    if (place->is_absent) {
        place_begin(place->parent, place->key);
        buffer_append(out, place->is_list ? "[" : "{", 1);
        place->is_absent = false;
        place->depth = place->parent->depth + 1;
    } else if (ends_patch(place)) {
        /* Takes back what place_end() wrote. */
        out->length -= place->depth + strlen(OPERATION_END);
        APPEND_LITERAL(out, ",");
    } else {
        begin_operation(place, key_or_null, position);
        APPEND_LITERAL(out, "\",\"op\":\"add\",\"value\":");
        place->depth = 0;
        return out;
    }
    if (key_or_null) {
        operations_append_string(out, key_or_null);
        APPEND_LITERAL(out, ":");
    }
    return out;
}

void place_end(struct place *place)
{
    struct buffer *out = &place->patch->operations;
    size_t length = out->length + place->depth + strlen(OPERATION_END);

    for (; place->depth > 0; place = place->parent) {
        buffer_append(out, place->is_list ? "]" : "}", 1);
        place->patch_length = length;
    }
    APPEND_LITERAL(out, OPERATION_END);
}

void place_put(struct place *place, const char *key_or_null, const json_t *value)
{
    operations_append_json(place_begin(place, key_or_null), value);
    place_end(place);
}

void place_put_string(struct place *place, const char *key, const char *text)
{
    operations_append_string(place_begin(place, key), text);
    place_end(place);
}

void place_remove(struct place *object, const char *key)
{
    buffer_append_text(begin_operation(object, key, 0), REMOVAL_END);
}

void place_remove_item(struct place *list, unsigned position)
{
    buffer_append_text(begin_operation(list, NULL, position), REMOVAL_END);
    if (position < list->next)
        list->next--;
}

void operations_warn_of_pod(struct patch *patch, const char *text)
{
    if (!patch->warnings)
        patch->warnings = json_array();
    json_array_append_new(patch->warnings, json_string_lossy(text));
}

void operations_warn(struct patch *patch, const char *container, const char *format, ...)
{
    struct error warning = { 0 };
    va_list args;

    va_start(args, format);
    vsnprintf(warning.text, sizeof warning.text, format, args);
    va_end(args);
    error_wrap(&warning, "container \"%s\"", container);
    operations_warn_of_pod(patch, warning.text);
}

/* Unescapes one step of a JSON Pointer, in place. */
static char *unescape_step(char *step)
{
    char *to = step;

    for (const char *from = step; *from; from++) {
        if (from[0] == '~' && from[1])
            *to++ = *++from == '1' ? '/' : '~';
        else
            *to++ = *from;
    }
    *to = '\0';
    return step;
}

/* Adds `value` at the path, or removes what is there if `value` is NULL. */
static int apply_operation(json_t *parent, const char *path, json_t *value)
{
    AUTO_FREE char *steps = xstrdup(path);
    char *rest = steps + 1;

    for (;;) {
        const char *step = unescape_step(strsep(&rest, "/"));
        size_t index = strtoul(step, NULL, 10);
        bool in_array = json_is_array(parent);

        if (!rest && value)
            return in_array ? json_array_insert(parent, index, value)
                            : json_object_set(parent, step, value);
        if (!rest)
            return in_array ? json_array_remove(parent, index) : json_object_del(parent, step);

        /* A YAML alias can make two containers share a value, and only this one may change. */
        json_t *child =
            json_copy(in_array ? json_array_get(parent, index) : json_object_get(parent, step));
        if ((in_array ? json_array_set_new(parent, index, child)
                      : json_object_set_new(parent, step, child)) < 0)
            return -1;
        parent = child;
    }
}

int patch_apply(const struct patch *patch, json_t *pod, struct error *err)
{
    json_error_t why;

    if (patch->operations.length == 0)
        return 0;

    json_auto_t *list = json_loadb(patch->operations.data, patch->operations.length,
                                   JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &why);
    if (!list)
        return error_set(err, "cannot read the patch: %s", why.text);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *operation = json_array_get(list, i);
        const char *path = JSON_TEXT_AT(operation, "path");

        if (apply_operation(pod, path, json_object_get(operation, "value")) < 0)
            return error_set(err, "the patch does not fit the pod at %s", path);
    }
    return 0;
}
