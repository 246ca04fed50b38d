/* One request of a download: where it goes, and what it presents there. */
#pragma once

#include <kubefpga/base/error.h>

/* Start from `{ 0 }`. */
struct hop {
    char *url; /* without its user part; never to be shown, since its query may be a credential */
    char *origin; /* "scheme://host[:port]", which is all that messages say of a URL */
    bool is_https;
    char *authorization; /* a whole header line, or NULL */

    /* Private: what was given for an earlier URL, which lasts while the origin does. */
    char *url_authorization;
};

/*
 * Moves on to the first URL, or to a redirect's. Credentials come from the URL, or else from the
 * origin's file in `credentials_directory`, which may be NULL. No error quotes either.
 */
int hop_advance(struct hop *hop, const char *url, const char *credentials_directory,
                struct error *err);

/* Presents this value of the header from now on, until a redirect leaves the origin. */
void hop_authorize(struct hop *hop, const char *authorization);

void hop_release(struct hop *hop);
#define AUTO_HOP __attribute__((cleanup(hop_release)))
