/* Reading Kubernetes objects, where any field may be absent, null or of the wrong type. */
#pragma once

#include <kubefpga/base/buffer.h>

#include <jansson.h>

/* The value at a path of keys, as in JSON_AT(pod, "metadata", "name"). Borrowed, or NULL. */
#define JSON_AT(object, ...) json_at_path((object), (const char *const[]){ __VA_ARGS__, NULL })
json_t *json_at_path(const json_t *object, const char *const *keys);

/* The string at a path of keys. Borrowed; "" where there is none. */
#define JSON_TEXT_AT(object, ...) json_text_or_empty(JSON_AT(object, __VA_ARGS__))
const char *json_text_or_empty(const json_t *value);

/* The list's first item with that `name`. Borrowed, or NULL. */
const json_t *json_find_named(const json_t *list, const char *name);

/* As json_string(), but never NULL: bytes that are not UTF-8 become U+FFFD. */
json_t *json_string_lossy(const char *text);

/* A string of the bytes in base64. */
json_t *json_base64(const void *bytes, size_t length);
