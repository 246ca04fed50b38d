/* Writing a JSON Patch (RFC 6902) as text, which is several times faster than dumping a tree. */
#pragma once

#include <kubefpga/mapping/patch.h>

enum {
    USUAL_VALUE_SIZE = 500 /* to reserve, since growing a buffer costs more than filling it */
};

/* A container's path, and its two arguments from a struct container_demand. */
#define CONTAINER "/spec/%s/%u"
#define CONTAINER_OF(demand) container_kind_list((demand)->kind), (demand)->position

/* Appends a string literal, whose length the compiler knows. */
#define APPEND_LITERAL(buffer, text) buffer_append((buffer), "" text, sizeof(text) - 1)

/* As buffer_printf(), for only %s and %u, and at a fraction of its cost. It escapes nothing. */
PRINTF_LIKE(2, 3) void operations_format(struct buffer *out, const char *format, ...);

/* With no spaces and with sorted keys, on which stored digests depend. NULL is "null". */
void operations_append_json(struct buffer *out, const json_t *value);

/* `value` is JSON text. In `path`, each %s is one key, which is escaped, and each %u an index. */
PRINTF_LIKE(3, 4)
void operations_add(struct patch *patch, const char *value, const char *path, ...);
PRINTF_LIKE(2, 3) void operations_remove(struct patch *patch, const char *path, ...);

/* Both add a warning for the pod's author. */
void operations_warn_of_pod(struct patch *patch, const char *text);
PRINTF_LIKE(3, 4)
void operations_warn(struct patch *patch, const char *container, const char *format, ...);
