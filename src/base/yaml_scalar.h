/* What unquoted YAML means to kubectl, whose parser follows YAML 1.1 with some changes. */
#pragma once

#include <jansson.h>

/*
 * A new null, boolean, integer, real or string. NULL for infinity and not-a-number, which JSON
 * cannot hold. `text` is UTF-8.
 */
json_t *yaml_scalar_resolve(const char *text);

/* Enough digits to read back as the same number, in a form that every YAML parser takes as one. */
struct yaml_real {
    char text[40];
};
struct yaml_real yaml_scalar_format_real(double value);
