#include "stream.h"

#include <kubefpga/base/log.h>

#include <string.h>

enum {
    /* In {"items": [{...}]}, how many brackets are open between items and inside one. */
    DEPTH_ITEMS = 2,
    DEPTH_ITEM = 3,
    /* A watch lasts for minutes, and should not keep the memory of its one large object. */
    KEPT_LINE_CAPACITY = 64 << 10,
};

/* jansson refuses NUL in a key, which a pod's author can put there and so hide the pod from us. */
static json_t *parse_without_nul(const char *bytes, size_t length, json_error_t *why)
{
    static const char nul[] = "\\u0000", replacement[] = "\\ufffd";
    const size_t escape_length = sizeof nul - 1;
    AUTO_BUFFER struct buffer copy = { 0 };

    buffer_append(&copy, bytes, length);
    for (size_t i = 0; i + escape_length <= length; i++) {
        if (copy.data[i] != '\\')
            continue;
        if (memcmp(copy.data + i, nul, escape_length) == 0)
            memcpy(copy.data + i, replacement, escape_length);
        i++;
    }
    return json_loadb(copy.data, length, 0, why);
}

json_t *kube_parse_object(const char *bytes, size_t length, struct error *err)
{
    json_error_t why;
    json_auto_t *object = json_loadb(bytes, length, JSON_ALLOW_NUL, &why);

    if (!object && json_error_code(&why) == json_error_null_byte_in_key)
        object = parse_without_nul(bytes, length, &why);
    if (json_is_object(object))
        return STEAL(object);
    /* Not jansson's own text, which quotes the input: that could be a Secret. */
    error_set(err, "the answer is not a JSON object (see byte %d)", object ? 0 : why.position);
    return NULL;
}

static int append_bounded(struct buffer *buffer, const char *bytes, size_t length,
                          struct error *err)
{
    if (length > KUBE_MAX_OBJECT_BYTES - buffer->length)
        return error_set(err, "an object is larger than %d MiB", KUBE_MAX_OBJECT_BYTES >> 20);
    buffer_append(buffer, bytes, length);
    return 0;
}

static void track_nesting(struct list_stream *stream, char byte)
{
    if (stream->escaped) {
        stream->escaped = false;
    } else if (stream->in_string) {
        stream->escaped = byte == '\\';
        stream->in_string = byte != '"';
    } else if (byte == '"') {
        stream->in_string = true;
    } else if (byte == '{' || byte == '[') {
        /* A list has no array of its own but its items. */
        if (++stream->depth == DEPTH_ITEMS)
            stream->in_items = byte == '[';
    } else if ((byte == '}' || byte == ']') && stream->depth > 0) {
        if (stream->depth-- == DEPTH_ITEMS)
            stream->in_items = false;
    }
}

static bool inside_item(const struct list_stream *stream)
{
    return stream->in_items && stream->depth >= DEPTH_ITEM;
}

static int visit_item(struct list_stream *stream, struct error *err)
{
    struct error why = { 0 };
    json_auto_t *item = kube_parse_object(stream->item.data, stream->item.length, &why);

    buffer_consume(&stream->item, stream->item.length);
    if (item)
        return stream->visit(item, stream->context, err);
    /* One object that is nested too deeply must not take all the others away. */
    log_warning("skipped an unreadable item of a list", LOG_ERROR(&why));
    return 0;
}

/* Takes bytes up to the end of the current item, and advances `at` past them. */
static int feed_item(struct list_stream *stream, const char **at, const char *end,
                     struct error *err)
{
    const char *start = *at;

    while (*at < end && inside_item(stream))
        track_nesting(stream, *(*at)++);
    if (append_bounded(&stream->item, start, (size_t)(*at - start), err) < 0)
        return -1;
    return inside_item(stream) ? 0 : visit_item(stream, err);
}

static int feed_envelope(struct list_stream *stream, char byte, struct error *err)
{
    track_nesting(stream, byte);
    if (stream->in_items && byte == ',')
        return 0;
    return append_bounded(inside_item(stream) ? &stream->item : &stream->envelope, &byte, 1, err);
}

int list_stream_feed(struct list_stream *stream, const char *bytes, size_t length,
                     struct error *err)
{
    const char *at = bytes, *end = bytes + length;

    while (at < end) {
        int result = inside_item(stream) ? feed_item(stream, &at, end, err)
                                         : feed_envelope(stream, *at++, err);
        if (result < 0)
            return -1;
    }
    return 0;
}

json_t *list_stream_finish(const struct list_stream *stream, struct error *err)
{
    json_auto_t *list =
        kube_parse_object(buffer_text(&stream->envelope), stream->envelope.length, err);

    if (!list)
        return NULL;
    /* Taking some other answer for an empty list would empty a cache. */
    const json_t *items = JSON_AT(list, "items");
    if (!json_is_array(items) && !json_is_null(items)) {
        error_set(err, "the answer is not a list");
        return NULL;
    }
    return STEAL(list);
}

void list_stream_release(struct list_stream *stream)
{
    buffer_release(&stream->envelope);
    buffer_release(&stream->item);
}

static int visit_line(struct line_stream *stream, struct error *err)
{
    if (stream->line.length == 0)
        return 0;

    json_auto_t *object = kube_parse_object(stream->line.data, stream->line.length, err);
    if (stream->line.capacity > KEPT_LINE_CAPACITY)
        buffer_release(&stream->line);
    else
        buffer_consume(&stream->line, stream->line.length);
    return object ? stream->visit(object, stream->context, err) : -1;
}

int line_stream_feed(struct line_stream *stream, const char *bytes, size_t length,
                     struct error *err)
{
    const char *at = bytes, *end = bytes + length, *newline;

    while ((newline = memchr(at, '\n', (size_t)(end - at)))) {
        if (append_bounded(&stream->line, at, (size_t)(newline - at), err) < 0 ||
            visit_line(stream, err) < 0)
            return -1;
        at = newline + 1;
    }
    return append_bounded(&stream->line, at, (size_t)(end - at), err);
}

void line_stream_release(struct line_stream *stream)
{
    buffer_release(&stream->line);
}
