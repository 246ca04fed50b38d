#include "scanner.h"

#include <kubefpga/base/text.h>

#include <ctype.h>

const char *scanner_fail(struct scanner *scanner, const char *at, const char *fault)
{
    scanner->fault = at == scanner->end ? "the text ends too soon" : fault;
    scanner->fault_at = at;
    return NULL;
}

const char *scanner_start_at(struct scanner *scanner, const char *at)
{
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
        at++;
    scanner->stops = stops_from(at, scanner->end);
    return at;
}

static const char *skip_escape(struct scanner *scanner, const char *at)
{
    scanner->last_escape = at;
    switch (at[1]) {
    case '"':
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

/* From within a string to just past its closing quote. */
static const char *skip_rest_of_string(struct scanner *scanner, const char *at)
{
    while (*(at = plain_run_short(at, scanner->end)) != '"') {
        if (*at == '\\') {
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
    }
    scanner->stops = stops_from(at + 1, scanner->end);
    return at + 1;
}

/* The position is at an opening quote, which so is the next stop. */
HOT const char *skip_string(struct scanner *scanner)
{
    stops_take(&scanner->stops);
    for (;;) {
        const char *stop = stops_take(&scanner->stops);

        if (USUALLY(*stop == '"'))
            return stop + 1;
        if (RARELY(stop[0] != '\\' || stop[1] != '"')) /* managedFields is full of these */
            return skip_rest_of_string(scanner, stop);
        scanner->last_escape = stop;
        stops_take(&scanner->stops);
    }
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

/* A value that is no string, object or array. */
static const char *skip_literal(struct scanner *scanner, const char *at)
{
    switch (*at) {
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

HOT const char *skip_key(struct scanner *scanner, const char *at, const char **key_end)
{
    if (RARELY(*at != '"'))
        return scanner_fail(scanner, at, "expected a key");
    at = *key_end = skip_string(scanner);
    if (RARELY(!at))
        return NULL;
    if (RARELY(*at != ':'))
        at = scanner_skip_space(scanner, at);
    if (RARELY(*at != ':'))
        return scanner_fail(scanner, at, "expected a colon");
    return scanner_skip_space(scanner, at + 1);
}

const char *scanner_skip_key(struct scanner *scanner, const char *at, const char **key_end)
{
    return skip_key(scanner, at, key_end);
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
        at = *at == '"' ? skip_rest_of_string(scanner, at + 1) : at + 1;
    } while (at && open > 0);
    if (at)
        scanner->stops = stops_from(at, scanner->end);
    return at;
}

/* Nearly all of a text is passed here, so it makes no call for what the API server writes. */
__attribute__((noinline)) static const char *skip_nested(struct scanner *scanner, const char *at,
                                                         unsigned depth)
{
    char closers[SCANNER_MAX_DEPTH + 1]; /* of the brackets that are open, by their depth */
    size_t open = depth;
    const char *key_end;

    do {
        bool more = false;

        if (*at == '"') {
            at = skip_string(scanner);
        } else if (at[0] == '{' && at[1] == '}' && open < SCANNER_MAX_DEPTH) {
            at += 2; /* managedFields is full of these too */
        } else if (RARELY(*at != '{' && *at != '[')) {
            at = skip_literal(scanner, at);
        } else if (RARELY(open >= SCANNER_MAX_DEPTH)) {
            at = skip_too_deep(scanner, at);
        } else {
            closers[open + 1] = *at == '{' ? '}' : ']';
            at = scanner_enter(scanner, at, closers[open + 1], &more);
            open += more;
        }
        while (!more) {
            if (RARELY(!at || open == depth))
                return at;
            at = scanner_next(scanner, at, closers[open], &more);
            if (!more)
                open--;
        }
        if (USUALLY(closers[open] == '}'))
            at = skip_key(scanner, at, &key_end);
    } while (USUALLY(at));
    return NULL;
}

const char *scanner_skip_value(struct scanner *scanner, const char *at, unsigned depth)
{
    return *at == '"' ? skip_string(scanner) : skip_nested(scanner, at, depth);
}
