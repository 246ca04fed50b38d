#include "operations.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <assert.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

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

static void append_format(struct buffer *out, void (*append_text)(struct buffer *, const char *),
                          const char *format, va_list args)
{
    for (;;) {
        const char *percent = strchrnul(format, '%');

        buffer_append(out, format, (size_t)(percent - format));
        if (!percent[0])
            return;
        assert(percent[1] == 's' || percent[1] == 'u');
        if (percent[1] == 's')
            append_text(out, va_arg(args, const char *));
        else
            append_number(out, va_arg(args, unsigned));
        format = percent + 2;
    }
}

void operations_format(struct buffer *out, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    append_format(out, buffer_append_text, format, args);
    va_end(args);
}

static int append_bytes(const char *bytes, size_t length, void *out)
{
    buffer_append(out, bytes, length);
    return 0;
}

void operations_append_json(struct buffer *out, const json_t *value)
{
    json_dump_callback(value ?: json_null(), append_bytes, out,
                       JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
}

/* The list is closed after each operation, so the next takes the place of its bracket. */
static void begin_operation(struct buffer *out, const char *path, va_list args)
{
    if (out->length == 0) {
        buffer_reserve(out, USUAL_PATCH_SIZE);
        APPEND_LITERAL(out, "[");
    } else {
        out->data[out->length - 1] = ',';
    }
    APPEND_LITERAL(out, "{\"path\":\"");
    append_format(out, append_key, path, args);
}

void operations_add(struct patch *patch, const char *value, const char *path, ...)
{
    va_list args;

    va_start(args, path);
    begin_operation(&patch->operations, path, args);
    va_end(args);
    APPEND_LITERAL(&patch->operations, "\",\"op\":\"add\",\"value\":");
    buffer_append_text(&patch->operations, value);
    APPEND_LITERAL(&patch->operations, "}]");
}

void operations_remove(struct patch *patch, const char *path, ...)
{
    va_list args;

    va_start(args, path);
    begin_operation(&patch->operations, path, args);
    va_end(args);
    APPEND_LITERAL(&patch->operations, "\",\"op\":\"remove\"}]");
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

    json_auto_t *list =
        json_loadb(patch->operations.data, patch->operations.length, JSON_ALLOW_NUL, &why);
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
