/* Writing a JSON Patch (RFC 6902) as text, which is several times faster than dumping a tree. */
#pragma once

#include <kubefpga/mapping/patch.h>

/* Appends a string literal, whose length the compiler knows. */
#define APPEND_LITERAL(buffer, text) buffer_append((buffer), "" text, sizeof(text) - 1)

void operations_append_number(struct buffer *out, unsigned number);

/*
 * An operation is written in steps: operations_begin(), any number of operations_key() and
 * operations_index() for its path, and then operations_end_remove(), or operations_value(), the
 * value as JSON and operations_end_add(). operations_finish() closes a list that is not empty.
 */
void operations_begin(struct buffer *out);
void operations_key(struct buffer *out, const char *key);
void operations_index(struct buffer *out, unsigned index);
void operations_end_remove(struct buffer *out);
void operations_value(struct buffer *out);
void operations_end_add(struct buffer *out);
void operations_finish(struct buffer *out);

/* Adds a warning about a container, for the pod's author. */
PRINTF_LIKE(3, 4)
void operations_warn(struct patch *patch, const char *container, const char *format, ...);
