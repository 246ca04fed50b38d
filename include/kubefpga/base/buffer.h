/* A growing run of bytes. Start from `{ 0 }`; once written to, data is always NUL-terminated. */
#pragma once

#include <kubefpga/base/memory.h>

#include <string.h>

struct buffer {
    char *data;
    size_t length;
    size_t capacity;
};

/* The slow half of buffer_reserve(). */
void buffer_grow(struct buffer *buffer, size_t capacity);

/*
 * Makes room for `extra` more bytes, and returns where they would go. These three are inline since
 * an answer to the API server is some hundred short appends, most of them of a known length.
 */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (!buffer->data || buffer->length + extra + 1 > buffer->capacity)
        buffer_grow(buffer, buffer->length + extra + 1);
    return buffer->data + buffer->length;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t length)
{
    char *end = buffer_reserve(buffer, length);

    end[length] = '\0';
    buffer->length += length;
    if (length > 0)
        memcpy(end, bytes, length);
}

static inline void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

PRINTF_LIKE(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);

/* Appends a quoted JSON string. Bytes that are not UTF-8 become U+FFFD. */
void buffer_append_json_string(struct buffer *buffer, const char *text, size_t length);

/* Drops the first `length` bytes and keeps the memory. */
void buffer_consume(struct buffer *buffer, size_t length);

/* Never NULL. Valid until the buffer changes. */
const char *buffer_text(const struct buffer *buffer);

/* Hands the text to the caller, who frees it, and leaves the buffer empty. Never NULL. */
char *buffer_take(struct buffer *buffer);

void buffer_release(struct buffer *buffer);
#define AUTO_BUFFER __attribute__((cleanup(buffer_release)))
