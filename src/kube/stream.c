#include "stream.h"

#include <string.h>
#include <sys/param.h>

enum {
    /* In {"items": [{...}]}, how many brackets are open between items and inside one. */
    DEPTH_ITEMS = 2,
    DEPTH_ITEM = 3,
    /* A watch lasts for minutes, and should not keep the memory of its one large object. */
    KEPT_LINE_CAPACITY = 64 << 10,
};

void object_text_append(struct buffer *text, const char *bytes, size_t length)
{
    buffer_append(text, bytes, MIN(length, KUBE_MAX_OBJECT_BYTES - text->length));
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
    int result = stream->visit(&stream->item, stream->context, err);

    buffer_consume(&stream->item, stream->item.length);
    return result;
}

/* Takes bytes up to the end of the current item, and advances `at` past them. */
static int feed_item(struct list_stream *stream, const char **at, const char *end,
                     struct error *err)
{
    const char *start = *at;

    while (*at < end && inside_item(stream))
        track_nesting(stream, *(*at)++);
    object_text_append(&stream->item, start, (size_t)(*at - start));
    return inside_item(stream) ? 0 : visit_item(stream, err);
}

static void feed_envelope(struct list_stream *stream, char byte)
{
    track_nesting(stream, byte);
    if (stream->in_items && byte == ',')
        return;
    object_text_append(inside_item(stream) ? &stream->item : &stream->envelope, &byte, 1);
}

int list_stream_feed(struct list_stream *stream, const char *bytes, size_t length,
                     struct error *err)
{
    const char *at = bytes, *end = bytes + length;

    while (at < end) {
        if (!inside_item(stream))
            feed_envelope(stream, *at++);
        else if (feed_item(stream, &at, end, err) < 0)
            return -1;
    }
    return 0;
}

json_t *list_stream_finish(const struct list_stream *stream, struct error *err)
{
    json_auto_t *list =
        json_loadb(buffer_text(&stream->envelope), stream->envelope.length, JSON_ALLOW_NUL, NULL);
    const json_t *items = JSON_AT(list, "items");

    /* Taking some other answer for an empty list would empty a cache. */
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

    int result = stream->visit(&stream->line, stream->context, err);
    if (stream->line.capacity > KEPT_LINE_CAPACITY)
        buffer_release(&stream->line);
    else
        buffer_consume(&stream->line, stream->line.length);
    return result;
}

int line_stream_feed(struct line_stream *stream, const char *bytes, size_t length,
                     struct error *err)
{
    for (const char *at = bytes, *end = bytes + length; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));

        if (!stream->was_cut)
            object_text_append(&stream->line, at, (size_t)((newline ? newline : end) - at));

        bool is_full = stream->line.length == KUBE_MAX_OBJECT_BYTES;
        if ((newline || is_full) && visit_line(stream, err) < 0)
            return -1;
        stream->was_cut = !newline && (is_full || stream->was_cut);
        at = newline ? newline + 1 : end;
    }
    return 0;
}

void line_stream_release(struct line_stream *stream)
{
    buffer_release(&stream->line);
}
