/* Bitstream objects, which declare files. crds/bitstreams.yaml has the meanings. Thread-safe. */
#pragma once

#include <kubefpga/kube/informer.h>

extern const struct kube_resource kube_bitstreams;

/* The texts point into the object, which nobody may change. What it does not say is "". */
struct declaration {
    const json_t *object;
    const char *name;
    const char *interface_id;
    const char *afu_id;
    const char *url;
    const char *sha256;
    const char *signature;
};

/* Borrows the object. */
struct declaration declaration_from_json(const json_t *object);

bool declaration_same_function(const struct declaration *a, const struct declaration *b);

/* The items of this informer are the objects, as json_t. */
struct kube_informer *declarations_watch(struct kube_client *client,
                                         void (*changed)(const char *name, const void *before,
                                                         const void *after, void *context),
                                         void *context);

/*
 * In order of function, and then oldest first. Where a function's declarations disagree, the
 * oldest one's digest is delivered, so that a mistaken addition takes nothing down.
 */
struct declarations {
    struct declaration *items;
    size_t count;
    struct kube_items cached; /* keeps the objects */
};

/* Those of one function; NULL for an ID matches all. */
struct declarations declarations_find(struct kube_informer *informer, const char *interface_id,
                                      const char *afu_id);

/* Of an array of objects, which it borrows and which may be NULL. */
struct declarations declarations_from_json(const json_t *objects);
struct declarations declarations_as_listed(const json_t *objects); /* in the array's order */
void declarations_release(struct declarations *declarations);
#define AUTO_DECLARATIONS __attribute__((cleanup(declarations_release)))

/* The declaration whose digest is delivered for the function of the one at `index`. */
const struct declaration *declarations_winner(const struct declarations *declarations,
                                              size_t index);
