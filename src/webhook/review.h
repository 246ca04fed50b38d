/* AdmissionReviews: reading a request, and writing the response. No I/O. */
#pragma once

#include <kubefpga/base/pick.h>
#include <kubefpga/mapping/patch.h>

/* All that is read of a request for a new pod. */
extern const struct pick_field review_fields[];

enum review_topic {
    REVIEW_OTHER, /* allowed as it is */
    REVIEW_NEW_POD,
    REVIEW_POD_UPDATE,
    REVIEW_NEW_CLAIM,
    REVIEW_CLAIM_UPDATE,
    REVIEW_ALLOCATION, /* an update of a claim's status */
};

/* Start from `{ 0 }`. */
struct review {
    struct picked picked;
    enum review_topic topic;
    /* Borrowed from the tree: */
    const json_t *uid;
    const char *name; /* "" where the API server has yet to generate it */
    const char *namespace;
    const json_t *object; /* NULL unless the answer depends on the namespace's mappings */
};

/* body[length] must be NUL. The review keeps no pointer into it. */
int review_parse(const char *body, size_t length, struct review *review, struct error *err);

/* The second half of review_parse(). `root` must outlive the review. */
int review_from_json(const json_t *root, struct review *review, struct error *err);

/* For a review that has an `object`. The demand is what a fresher view would have to resolve. */
int review_decide(const struct review *review, const struct catalog_view *view,
                  const struct patch_options *options, struct patch *out, struct error *denial);
struct pod_demand *review_demand(const struct review *review);

/* Adds what the update of a pod or a claim needs; nothing for any other request. */
void review_patch_update(const struct review *review, struct patch *out);

/*
 * Tells the configuration's next webhook that the private call, whose failure is ignored, has
 * succeeded.
 */
void review_mark(const struct review *review, struct patch *patch);

void review_release(struct review *review);
#define AUTO_REVIEW __attribute__((cleanup(review_release)))

void review_write_allowed(const struct review *review, const struct patch *patch,
                          struct buffer *out);
void review_write_denied(const struct review *review, const struct error *denial,
                         struct buffer *out);
