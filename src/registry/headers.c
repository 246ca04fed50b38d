#include "headers.h"

#include <kubefpga/base/text.h>

#include <strings.h>

#define SPACE " \t"

void challenge_release(struct challenge *challenge)
{
    free(challenge->realm);
    free(challenge->service);
    free(challenge->scope);
    *challenge = (struct challenge){ 0 };
}

/* These two move `next` past what they return, which the caller frees. */
static char *take_until(const char **next, const char *ends)
{
    size_t length = strcspn(*next, ends);
    char *word = xstrndup(*next, length);

    *next += length;
    *next += strspn(*next, SPACE);
    return word;
}

static char *take_value(const char **next)
{
    struct buffer value = { 0 };
    const char *letter = *next + strspn(*next, SPACE);

    if (*letter != '"') {
        *next = letter;
        return take_until(next, "," SPACE);
    }
    for (letter++; *letter && *letter != '"'; letter++) {
        letter += letter[0] == '\\' && letter[1];
        buffer_append(&value, letter, 1);
    }
    *next = letter + (*letter == '"');
    return buffer_take(&value);
}

static char **find_parameter(struct challenge *challenge, const char *name)
{
    if (strcasecmp(name, "realm") == 0)
        return &challenge->realm;
    if (strcasecmp(name, "service") == 0)
        return &challenge->service;
    return strcasecmp(name, "scope") == 0 ? &challenge->scope : NULL;
}

/* Commas part both challenges and parameters: a word with no "=" after it begins a challenge. */
struct challenge challenge_parse(const char *header)
{
    struct challenge challenge = { 0 };

    for (const char *next = header; *(next += strspn(next, "," SPACE));) {
        AUTO_FREE char *word = take_until(&next, "=," SPACE);

        if (*next == '=') {
            next++;

            AUTO_FREE char *value = take_value(&next);
            char **parameter = find_parameter(&challenge, word);

            if (challenge.scheme == CHALLENGE_BEARER && parameter && !*parameter)
                *parameter = STEAL(value);
        } else if (challenge.scheme == CHALLENGE_BEARER) {
            break;
        } else if (strcasecmp(word, "Bearer") == 0) {
            challenge.scheme = CHALLENGE_BEARER;
        } else if (strcasecmp(word, "Basic") == 0) {
            challenge.scheme = CHALLENGE_BASIC;
        }
    }
    return challenge;
}

/* Only the query is taken, so that a link cannot lead our credentials anywhere else. */
char *link_next_query(const char *header)
{
    for (const char *next = header; (next = strchr(next, '<'));) {
        next++;

        AUTO_FREE char *url = take_until(&next, ">");
        AUTO_FREE char *parameters = take_until(&next, "<");
        const char *query = strchr(url, '?');

        if (query && (strstr(parameters, "rel=\"next\"") || strstr(parameters, "rel=next")))
            return xstrdup(query);
    }
    return NULL;
}
