/* AdmissionReviews: reading a request, and writing the response. No I/O. */
#pragma once

#include <kubefpga/base/pick.h>
#include <kubefpga/mapping/patch.h>

/* All that is read of a request. */
extern const struct pick_field review_fields[];

/* Start from `{ 0 }`. */
struct review {
    struct picked picked;
    /* Borrowed from the tree: */
    const json_t *uid;
    const char *name; /* "" where the API server has yet to generate it */
    const char *namespace;
    const json_t *pod; /* NULL unless the request is to create one */
    bool is_pod_update;
};

/* body[length] must be NUL. The review keeps no pointer into it. */
int review_parse(const char *body, size_t length, struct review *review, struct error *err);

/* The second half of review_parse(). `root` must outlive the review. */
int review_from_json(const json_t *root, struct review *review, struct error *err);

/* Adds what the update of a pod needs; nothing for any other request. */
void review_patch_update(const struct review *review, struct patch *out);

void review_release(struct review *review);
#define AUTO_REVIEW __attribute__((cleanup(review_release)))

void review_write_allowed(const struct review *review, const struct patch *patch,
                          struct buffer *out);
void review_write_denied(const struct review *review, const struct error *denial,
                         struct buffer *out);
