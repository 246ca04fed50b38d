#include "yaml_scalar.h"

#include <kubefpga/base/text.h>

#include <ctype.h>
#include <errno.h>
#include <math.h>

#define DIGITS "0123456789"

static const char *skip_sign(const char *text)
{
    return text + (*text == '+' || *text == '-');
}

/* Go's integer literals: decimal, 0x, 0b, 0o, and octal after a bare 0. */
static json_t *parse_integer(const char *text)
{
    static const struct {
        const char *prefix;
        int base;
        const char *digits;
    } forms[] = {
        { "0x", 16, DIGITS "abcdefABCDEF" },
        { "0b", 2, "01" },
        { "0o", 8, "01234567" },
        { "0", 8, "01234567" },
        { "", 10, DIGITS },
    };
    const char *digits = skip_sign(text);
    size_t form = 0;

    while (strncasecmp(digits, forms[form].prefix, strlen(forms[form].prefix)) != 0)
        form++;
    digits += strlen(forms[form].prefix);
    if (!digits[0] || digits[strspn(digits, forms[form].digits)])
        return NULL;

    errno = 0;
    unsigned long long magnitude = strtoull(digits, NULL, forms[form].base);
    bool negative = text[0] == '-';

    if (errno != 0)
        return NULL;
    if (magnitude <= INT64_MAX)
        return json_integer(negative ? -(json_int_t)magnitude : (json_int_t)magnitude);
    if (negative)
        return magnitude - 1 == INT64_MAX ? json_integer(INT64_MIN) : NULL;
    return json_real((double)magnitude);
}

static json_t *parse_real(const char *text)
{
    char *end = NULL;

    /* strtod() alone would also take hexadecimal, "inf" and "nan". */
    if (text[strspn(text, DIGITS ".eE+-")])
        return NULL;

    double value = strtod(text, &end);

    if (end == text || *end || isinf(value))
        return NULL;
    /* On its way through JSON, 1.0 or 1e3 becomes an integer. */
    if (value == trunc(value) && fabs(value) < 0x1p63)
        return json_integer((json_int_t)value);
    return json_real(value);
}

static json_t *parse_number(const char *text)
{
    if (!text[0] || !strchr(DIGITS "+-.", text[0]))
        return NULL;

    AUTO_FREE char *bare = xstrdup(text);
    size_t length = 0;

    for (const char *next = text; *next; next++) {
        /* After a leading point, an underscore is allowed only between digits. */
        if (*next == '_' && text[0] == '.' &&
            !(isdigit((unsigned char)next[-1]) && isdigit((unsigned char)next[1])))
            return NULL;
        if (*next != '_')
            bare[length++] = *next;
    }
    bare[length] = '\0';

    json_t *integer = parse_integer(bare);

    return integer ? integer : parse_real(bare);
}

json_t *yaml_scalar_resolve(const char *text)
{
    if (TEXT_IS_ONE_OF(text, "", "~", "null", "Null", "NULL"))
        return json_null();
    if (TEXT_IS_ONE_OF(text, "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On",
                       "ON"))
        return json_true();
    if (TEXT_IS_ONE_OF(text, "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off",
                       "OFF"))
        return json_false();
    if (TEXT_IS_ONE_OF(skip_sign(text), ".inf", ".Inf", ".INF") ||
        TEXT_IS_ONE_OF(text, ".nan", ".NaN", ".NAN"))
        return NULL;

    json_t *number = parse_number(text);

    return number ? number : json_string_nocheck(text);
}

bool yaml_scalar_has_unicode_break(const char *text)
{
    return strstr(text, "\xc2\x85") || strstr(text, "\u2028") || strstr(text, "\u2029");
}
