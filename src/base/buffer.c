#include <kubefpga/base/buffer.h>

#include "plain_run.h"

#include <kubefpga/base/text.h>

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    MIN_CAPACITY = 128
};

void buffer_grow(struct buffer *buffer, size_t capacity)
{
    size_t doubled = MAX(2 * buffer->capacity, MIN_CAPACITY);

    buffer->capacity = MAX(capacity, doubled);
    buffer->data =
        buffer->data ? xreallocarray(buffer->data, buffer->capacity, 1) : xmalloc(buffer->capacity);
    buffer->data[buffer->length] = '\0';
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length < 0)
        return;

    va_start(args, format);
    vsnprintf(buffer_reserve(buffer, (size_t)length), (size_t)length + 1, format, args);
    va_end(args);
    buffer->length += (size_t)length;
}

static void append_escape(struct buffer *buffer, unsigned char byte)
{
    if (byte == '"' || byte == '\\')
        buffer_append(buffer, (const char[]){ '\\', (char)byte }, 2);
    else if (byte == '\n')
        buffer_append_text(buffer, "\\n");
    else if (byte < 0x80)
        buffer_printf(buffer, "\\u%04x", byte);
    else
        buffer_append_text(buffer, "\\ufffd");
}

void buffer_append_json_string(struct buffer *buffer, const char *text, size_t length)
{
    const char *end = length > 0 ? text + length : text; /* which may then be NULL */

    buffer_reserve(buffer, length + 2);
    buffer_append(buffer, "\"", 1);
    for (const char *at = text; at < end;) {
        const char *stop = plain_run_end(at, end);

        buffer_append(buffer, at, (size_t)(stop - at));
        if (stop == end)
            break;

        size_t wide =
            (unsigned char)*stop < 0x80 ? 0 : text_utf8_char_length(stop, (size_t)(end - stop));
        if (wide > 0)
            buffer_append(buffer, stop, wide);
        else
            append_escape(buffer, (unsigned char)*stop);
        at = stop + MAX(wide, 1);
    }
    buffer_append(buffer, "\"", 1);
}

void buffer_consume(struct buffer *buffer, size_t length)
{
    if (length == 0)
        return;
    buffer->length -= length;
    memmove(buffer->data, buffer->data + length, buffer->length + 1);
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

char *buffer_take(struct buffer *buffer)
{
    char *text = buffer->data ? buffer->data : xstrdup("");

    *buffer = (struct buffer){ 0 };
    return text;
}

void buffer_release(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){ 0 };
}
