/* oci://HOST/PATH:TAG@DIGEST, read as Docker reads an image's name. */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/bitstream/bitstream.h>

#define REFERENCE_DOCKER_HUB "docker.io"

enum {
    REFERENCE_NAME_SIZE = 255 + 1,
    REFERENCE_TAG_SIZE = 128 + 1,
};

struct reference {
    bool is_plain;                      /* oci+http:// */
    char host[REFERENCE_NAME_SIZE];     /* with any port */
    char path[REFERENCE_NAME_SIZE];     /* of the repository */
    char tag[REFERENCE_TAG_SIZE];       /* "" where there is only a digest */
    char sha256[BITSTREAM_DIGEST_SIZE]; /* of a manifest, which then counts; or "" */
};

/* Whether it has either scheme. */
bool reference_recognise(const char *url);

/* The error does not quote the URL, in which someone may have put a password. */
int reference_parse(const char *url, struct reference *reference, struct error *err);

/* The caller frees these: the reference in full, and "SCHEME://SERVER/v2/PATH". */
char *reference_format(const struct reference *reference);
char *reference_api_url(const struct reference *reference);

/* Takes "sha256:" and 64 lower-case hex digits, and gives those. False for anything else. */
bool reference_parse_digest(const char *digest, char sha256[BITSTREAM_DIGEST_SIZE]);
