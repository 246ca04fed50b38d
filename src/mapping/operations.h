/* Writing a JSON Patch (RFC 6902) as text, which is several times faster than dumping a tree. */
#pragma once

#include <kubefpga/mapping/patch.h>

enum {
    USUAL_VALUE_SIZE = 500 /* to reserve, since growing a buffer costs more than filling it */
};

/* Appends a string literal, whose length the compiler knows. */
#define APPEND_LITERAL(buffer, text) buffer_append((buffer), "" text, sizeof(text) - 1)

/* As buffer_printf(), for only %s and %u, and at a fraction of its cost. It escapes nothing. */
PRINTF_LIKE(2, 3) void operations_format(struct buffer *out, const char *format, ...);

/* As a JSON string. */
static inline void operations_append_string(struct buffer *out, const char *text)
{
    buffer_append_json_string(out, text, strlen(text));
}

/* With no spaces and with sorted keys, on which stored digests depend. NULL is "null". */
void operations_append_json(struct buffer *out, const json_t *value);

/* Copies an object without some of its keys, and leaves it open for more members. */
void operations_open_object(struct buffer *out, const json_t *object, const char *const *left_out,
                            size_t left_out_count);

/*
 * An object or a list in the document that a patch is for. Where the document lacks it, the first
 * thing that is put into it adds it, and what follows at once becomes part of that operation.
 * So a key may be set only once, `next` moved only before the first item, and a place that has
 * been written to not copied.
 */
struct place {
    struct patch *patch;
    unsigned next; /* where a list's next item goes: at its end, unless the caller moves it */

    /* private */
    struct place *parent;
    const char *key;
    bool is_item; /* of the list `key` */
    unsigned position;
    bool is_list;
    bool is_absent;
    unsigned depth;      /* within the value of the operation that last wrote to it */
    size_t patch_length; /* after that write */
    size_t path_start;   /* where the patch has its path already, if path_length is not 0 */
    size_t path_length;
};

/* `present` is what the document has there. A value of another type is replaced. */
struct place place_root(struct patch *patch);
struct place place_object(struct place *parent, const char *key, const json_t *present);
struct place place_list(struct place *parent, const char *key, const json_t *present);

/* An object that the parent's list `key` has. */
struct place place_item(struct place *parent, const char *key, unsigned position);

/*
 * Sets a member or, with no key, inserts a list's next item. The caller appends its JSON to the
 * result, and then calls place_end().
 */
struct buffer *place_begin(struct place *place, const char *key_or_null);
void place_end(struct place *place);

/* As those two, with a value. */
void place_put(struct place *place, const char *key_or_null, const json_t *value);
void place_put_string(struct place *place, const char *key, const char *text);

void place_remove(struct place *object, const char *key);
void place_remove_item(struct place *list, unsigned position);

/* Both add a warning for the pod's author. */
void operations_warn_of_pod(struct patch *patch, const char *text);
PRINTF_LIKE(3, 4)
void operations_warn(struct patch *patch, const char *container, const char *format, ...);
