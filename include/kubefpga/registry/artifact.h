/* What a reference leads to: the files of a manifest, or of all the manifests behind an index. */
#pragma once

#include <kubefpga/registry/repository.h>

enum {
    ARTIFACT_TITLE_SIZE = 128,
};

/* A layer that is a bare file, as `oras push` stores one. */
struct artifact_file {
    char sha256[BITSTREAM_DIGEST_SIZE];
    int64_t size;
    char title[ARTIFACT_TITLE_SIZE]; /* safe to print, but not to use as a path; may be "" */
};

/* Start from `{ 0 }`. */
struct artifact {
    char sha256[BITSTREAM_DIGEST_SIZE]; /* of the manifest or index that the reference names */
    struct artifact_file *files;
    size_t file_count;
    bool has_image;
    bool has_folder;
    /* The manifests from that one down to the wanted file, each in base64; NULL if none has it. */
    json_t *trail;
};

void artifact_release(struct artifact *artifact);
#define AUTO_ARTIFACT __attribute__((cleanup(artifact_release)))

/* With a `wanted` digest, it stops at the file that has it, and fails if there is none. */
int artifact_read(struct repository *repository, const char *wanted, struct artifact *artifact,
                  struct error *err);

/* Adds the layers of one manifest. */
void artifact_add(struct artifact *artifact, const json_t *manifest);

/* The files as "a.gbs, b.gbs and 3 more", perhaps with their digests. The caller frees it. */
char *artifact_list_files(const struct artifact *artifact, bool with_digests);

/* Says what it is, in place of the file that was hoped for, and how to push one. Returns -1. */
int artifact_explain(const struct artifact *artifact, const struct reference *reference,
                     struct error *err);
