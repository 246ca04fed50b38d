/* Whether one of today's keys has signed a file. Thread-safe. */
#pragma once

#include "download.h"

/* A file, which need not be there yet, and where its signatures may be. */
struct signed_file {
    const char *sha256;
    const struct declarations *declared; /* each may have one */
    const char *path;                    /* "<path>.sig" may be one */
    const char *kept;                    /* "<kept>.cosign" may be a proof of one */
};

/* 0 also if `public_keys` is NULL. Keys that cannot be read trust nothing. It asks no server. */
int trust_check(const char *public_keys, const struct signed_file *file, struct error *err);

/* Whether one of them is in a registry, which may have a signature. */
bool trust_may_fetch(const struct declarations *declared);

/* Gets cosign's signatures from a registry, and keeps them for trust_check(), whoever made them. */
int trust_fetch_proof(struct download *download, const char *kept, struct error *err);
