/* What unquoted YAML means to kubectl, whose parser follows YAML 1.1 with some changes. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/*
 * A new null, boolean, integer, real or string. NULL for infinity and not-a-number, which JSON
 * cannot hold. `text` is UTF-8.
 */
json_t *yaml_scalar_resolve(const char *text);

/* Whether it holds U+0085, U+2028 or U+2029, at which YAML breaks lines and JSON does not. */
bool yaml_scalar_has_unicode_break(const char *text);
