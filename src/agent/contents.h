/* What a port holds beyond its AFU ID, and whether a container needs it loaded. Pure. */
#pragma once

#include <stdbool.h>

/* One build of a function. What is not known is "". */
struct build {
    char store_id[41];
    char payload_sha256[65];
};

struct contents {
    struct build build;
    char afu_id[33];        /* as read then; another one now means that someone else has loaded */
    char file_identity[96]; /* of the file that the digest was taken from */
    char tenant[64];        /* the namespace that has used the port since it was loaded */
    bool assumed;           /* we found the AFU ID there, and took the store's build for it */
    bool untrusted;         /* a load was cut short, or a pod has had the whole card */
};

enum load_reason {
    LOAD_NOT_NEEDED,
    LOAD_OTHER_FUNCTION,
    LOAD_REBUILT,
    LOAD_OTHER_NAMESPACE,
    LOAD_UNTRUSTED,
};

struct load_question {
    const char *afu_id;  /* that the port shows now */
    struct build wanted; /* without a digest where the store has no usable file */
    const char *namespace;
    bool reload_between_namespaces;
    bool build_matters; /* a function that we merely found on the port will not do */
};

enum load_reason contents_load_reason(const struct contents *contents,
                                      const struct load_question *question);

/* The build that we loaded, if the port still holds it; else NULL. */
const struct build *contents_loaded_build(const struct contents *contents, const char *afu_id);

/* Completes "loaded because ...". */
const char *load_reason_text(enum load_reason reason);
