/* What a registry says in its headers. */
#pragma once

#include <kubefpga/base/memory.h>

enum challenge_scheme {
    CHALLENGE_NONE, /* or none that we know */
    CHALLENGE_BASIC,
    CHALLENGE_BEARER,
};

/* The texts are a Bearer challenge's, and each may be NULL. */
struct challenge {
    enum challenge_scheme scheme;
    char *realm;
    char *service;
    char *scope;
};

/* Of the challenges in a WWW-Authenticate, Bearer comes before Basic. */
struct challenge challenge_parse(const char *header);
void challenge_release(struct challenge *challenge);
#define AUTO_CHALLENGE __attribute__((cleanup(challenge_release)))

/* The query of the next page's URL in a Link, with its "?". The caller frees it. NULL for none. */
char *link_next_query(const char *header);
