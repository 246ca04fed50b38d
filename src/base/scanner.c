#include "scanner.h"

#include <kubefpga/base/text.h>

#include <ctype.h>

/* Calls would cost more than the work: most strings in a pod are a few bytes long. */
#define HOT static inline __attribute__((always_inline))

const char *scanner_fail(struct scanner *scanner, const char *at, const char *fault)
{
    scanner->fault = at == scanner->end ? "the text ends too soon" : fault;
    scanner->fault_at = at;
    return NULL;
}

/* Any but an escaped quote. */
static const char *skip_escape(struct scanner *scanner, const char *at)
{
    scanner->last_escape = at;
    switch (at[1]) {
    case '\\':
    case '/':
    case 'b':
    case 'f':
    case 'n':
    case 'r':
    case 't':
        return at + 2;
    case 'u':
        for (int i = 2; i < 6; i++) {
            if (!isxdigit((unsigned char)at[i]))
                return scanner_fail(scanner, at + i, "\\u needs four hex digits");
        }
        return at + 6;
    default:
        return scanner_fail(scanner, at + 1, "unknown escape");
    }
}

/* From the first byte of a string that is not plain, to just past its closing quote. */
static const char *skip_rest_of_string(struct scanner *scanner, const char *at)
{
    while (*at != '"') {
        if (at[0] == '\\' && at[1] == '"') { /* managedFields is full of these */
            scanner->last_escape = at;
            at += 2;
        } else if (*at == '\\') {
            at = skip_escape(scanner, at);
            if (!at)
                return NULL;
        } else if ((unsigned char)*at < ' ') {
            return scanner_fail(scanner, at, "control character in a string");
        } else {
            size_t length = text_utf8_char_length(at, (size_t)(scanner->end - at));

            if (length == 0 && !scanner->lenient)
                return scanner_fail(scanner, at, "invalid UTF-8");
            if (length == 0)
                scanner->last_escape = at;
            at += length ? length : 1;
        }
        at = plain_run(&scanner->window, at, scanner->end);
    }
    return at + 1;
}

HOT const char *skip_string(struct scanner *scanner, const char *at)
{
    at = plain_run(&scanner->window, at + 1, scanner->end);
    return *at == '"' ? at + 1 : skip_rest_of_string(scanner, at);
}

static const char *skip_digits(struct scanner *scanner, const char *at)
{
    if (*at < '0' || *at > '9')
        return scanner_fail(scanner, at, "expected a value");
    while (*at >= '0' && *at <= '9')
        at++;
    return at;
}

static const char *skip_number(struct scanner *scanner, const char *at)
{
    at += *at == '-';
    at = *at == '0' ? at + 1 : skip_digits(scanner, at);
    if (at && *at == '.')
        at = skip_digits(scanner, at + 1);
    if (at && (*at == 'e' || *at == 'E'))
        at = skip_digits(scanner, at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

static const char *skip_word(struct scanner *scanner, const char *at, const char *word)
{
    for (; *word; at++, word++) {
        if (*at != *word)
            return scanner_fail(scanner, at, "expected true, false or null");
    }
    return at;
}

HOT const char *skip_key(struct scanner *scanner, const char *at, const char **key_end)
{
    if (*at != '"')
        return scanner_fail(scanner, at, "expected a key");
    at = skip_string(scanner, at);
    if (!at)
        return NULL;
    *key_end = at;
    if (*at != ':')
        at = scanner_skip_space(at);
    if (*at != ':')
        return scanner_fail(scanner, at, "expected a colon");
    return scanner_skip_space(at + 1);
}

const char *scanner_skip_key(struct scanner *scanner, const char *at, const char **key_end)
{
    return skip_key(scanner, at, key_end);
}

/* Spares a call for the commonest values: strings, and the {} that fill managedFields. */
HOT const char *skip_inner_value(struct scanner *scanner, const char *at, unsigned depth)
{
    if (*at == '"')
        return skip_string(scanner, at);
    if (at[0] == '{' && at[1] == '}' && depth < SCANNER_MAX_DEPTH)
        return at + 2;
    return scanner_skip_value(scanner, at, depth);
}

/* From an opening bracket to just past the one that balances it, with no recursion. */
static const char *skip_too_deep(struct scanner *scanner, const char *at)
{
    size_t open = 0;

    if (!scanner->lenient)
        return scanner_fail(scanner, at, "nested too deeply");
    do {
        if (*at == '\0')
            return scanner_fail(scanner, at, "expected a closing bracket");
        if (*at == '{' || *at == '[')
            open++;
        else if (*at == '}' || *at == ']')
            open--;
        at = *at == '"' ? skip_string(scanner, at) : at + 1;
    } while (at && open > 0);
    return at;
}

/* SCANNER_MAX_DEPTH bounds the recursion. */
HOT const char *skip_brackets(struct scanner *scanner, const char *at, char close, unsigned depth)
{
    const char *key_end;
    bool more;

    if (depth >= SCANNER_MAX_DEPTH)
        return skip_too_deep(scanner, at);
    at = scanner_enter(at, close, &more);
    while (more) {
        if (close == '}')
            at = skip_key(scanner, at, &key_end);
        if (!at)
            return NULL;
        at = skip_inner_value(scanner, at, depth + 1);
        if (!at)
            return NULL;
        at = scanner_next(scanner, at, close, &more);
    }
    return at;
}

const char *scanner_skip_value(struct scanner *scanner, const char *at, unsigned depth)
{
    switch (*at) {
    case '{':
        return skip_brackets(scanner, at, '}', depth);
    case '[':
        return skip_brackets(scanner, at, ']', depth);
    case '"':
        return skip_string(scanner, at);
    case 't':
        return skip_word(scanner, at, "true");
    case 'f':
        return skip_word(scanner, at, "false");
    case 'n':
        return skip_word(scanner, at, "null");
    default:
        return skip_number(scanner, at);
    }
}
