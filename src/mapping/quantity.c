#include "quantity.h"

#include <kubefpga/base/text.h>

#include <ctype.h>
#include <math.h>
#include <sys/param.h>

enum {
    MAX_LENGTH = 64,
    MAX_EXPONENT_DIGITS = 3,
};

/* digits * 10^exponent * 2^shift */
struct decimal {
    uint64_t digits;
    int exponent;
    int shift;
};

/* Returns what follows the number, or NULL if there is none. */
static const char *read_number(const char *text, struct decimal *number)
{
    bool seen_point = false;
    bool seen_digit = false;

    for (; isdigit((unsigned char)*text) || (*text == '.' && !seen_point); text++) {
        if (*text == '.') {
            seen_point = true;
            continue;
        }
        seen_digit = true;
        if (number->digits < UINT64_MAX / 100) {
            number->digits = number->digits * 10 + (uint64_t)(*text - '0');
            number->exponent -= seen_point;
        } else if (!seen_point) {
            number->exponent++;
        } else if (*text != '0') {
            return NULL;
        }
    }
    return seen_digit ? text : NULL;
}

static bool read_suffix(const char *text, struct decimal *number)
{
    static const struct {
        const char *text;
        int exponent;
        int shift;
    } suffixes[] = {
        { "", 0, 0 },    { "n", -9, 0 },  { "u", -6, 0 },  { "m", -3, 0 },
        { "k", 3, 0 },   { "M", 6, 0 },   { "G", 9, 0 },   { "T", 12, 0 },
        { "P", 15, 0 },  { "E", 18, 0 },  { "Ki", 0, 10 }, { "Mi", 0, 20 },
        { "Gi", 0, 30 }, { "Ti", 0, 40 }, { "Pi", 0, 50 }, { "Ei", 0, 60 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        if (text_equal(text, suffixes[i].text)) {
            number->exponent += suffixes[i].exponent;
            number->shift = suffixes[i].shift;
            return true;
        }
    }
    if (*text != 'e' && *text != 'E')
        return false;

    const char *digits = text + 1 + (text[1] == '+' || text[1] == '-');
    size_t length = strspn(digits, "0123456789");
    if (length == 0 || length > MAX_EXPONENT_DIGITS || digits[length])
        return false;
    number->exponent += (int)strtol(text + 1, NULL, 10);
    return true;
}

static bool evaluate(struct decimal number, unsigned *count)
{
    /* Each division by ten takes a 5 from the digits, and a 2 from wherever there is one. */
    for (; number.exponent < 0; number.exponent++) {
        unsigned divisor = number.shift > 0 ? 5 : 10;

        if (number.digits % divisor != 0)
            return false;
        number.digits /= divisor;
        number.shift -= number.shift > 0;
    }
    for (; number.exponent > 0 && number.digits < QUANTITY_CEILING; number.exponent--)
        number.digits *= 10;
    for (; number.shift > 0 && number.digits < QUANTITY_CEILING; number.shift--)
        number.digits *= 2;
    *count = (unsigned)MIN(number.digits, QUANTITY_CEILING);
    return true;
}

static bool read_text(const char *text, unsigned *count)
{
    struct decimal number = { 0 };
    bool negative = *text == '-';
    const char *suffix = read_number(text + (negative || *text == '+'), &number);

    return suffix && read_suffix(suffix, &number) && (!negative || number.digits == 0) &&
           evaluate(number, count);
}

bool quantity_read_count(const json_t *value, unsigned *count)
{
    if (json_is_number(value)) {
        double number = json_number_value(value);

        if (number < 0 || number != floor(number))
            return false;
        *count = (unsigned)MIN(number, QUANTITY_CEILING);
        return true;
    }

    const char *text = json_string_value(value);
    size_t length = json_string_length(value);
    return text && length <= MAX_LENGTH && strlen(text) == length && read_text(text, count);
}
