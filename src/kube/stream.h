/* Cuts the API server's answers into objects' texts as they arrive, in bounded memory. Pure. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/kube/client.h>

enum {
    /* etcd stores at most 1.5 MiB, which JSON's escapes can make six times as long. */
    KUBE_MAX_OBJECT_BYTES = 16 << 20,
};

/* Borrows the text, which is cut off at KUBE_MAX_OBJECT_BYTES. Returns 0, or -1 to give up. */
typedef int text_visitor(const struct buffer *text, void *context, struct error *err);

/* Appends as much as KUBE_MAX_OBJECT_BYTES has room for. */
void object_text_append(struct buffer *text, const char *bytes, size_t length);

/* Set `visit` and `context`, and leave the rest zero. */
struct list_stream {
    text_visitor *visit;
    void *context;
    struct buffer envelope; /* the list without its items */
    struct buffer item;
    size_t depth;
    bool in_items;
    bool in_string;
    bool escaped;
};

/* Visits the items that these bytes complete. */
int list_stream_feed(struct list_stream *stream, const char *bytes, size_t length,
                     struct error *err);

/* Returns the list with no items, which the caller owns, or NULL if it is not a whole list. */
json_t *list_stream_finish(const struct list_stream *stream, struct error *err);
void list_stream_release(struct list_stream *stream);

/* A watch has one object a line. Set `visit` and `context`, and leave the rest zero. */
struct line_stream {
    text_visitor *visit;
    void *context;
    struct buffer line;
    bool was_cut; /* and visited, so the rest of the line is dropped */
};

int line_stream_feed(struct line_stream *stream, const char *bytes, size_t length,
                     struct error *err);
void line_stream_release(struct line_stream *stream);
