/* Stages the files that Bitstreams declare, and judges which files may be loaded. Thread-safe. */
#pragma once

#include <kubefpga/bitstream/store.h>
#include <kubefpga/objects/bitstream.h>

/* The three paths after the store may be NULL. Their files are read at every use. */
struct delivery_options {
    const char *store;
    const char *public_keys;           /* a PEM file; with it, only signed files are loaded */
    const char *ca_file;               /* trusted beside the system's CAs */
    const char *credentials_directory; /* a file for each server */
    int64_t max_mib;
    int64_t stall_ms;
};

struct delivery;

/*
 * `changed` is called on other threads, with no lock held, when delivery_check_staged() or a
 * description may come out differently. Borrows its arguments. NULL for unusable options.
 */
struct delivery *delivery_start(const struct delivery_options *options, struct kube_client *client,
                                void (*changed)(void *), void *context, struct error *err);
void delivery_stop(struct delivery *delivery);
DEFINE_CLEANUP(struct delivery *, delivery_stop)

/* Says that the node has a card with this interface ID. Cheap to repeat; "" is ignored. */
void delivery_add_interface(struct delivery *delivery, const char *interface_id);

/* An FpgaDevice's status.bitstreams, or NULL for none. `before` is what it has now, or NULL. */
json_t *delivery_describe(struct delivery *delivery, const char *interface_id, json_t *before);

/* Likewise status.storedFunctions, or NULL where that is not known. */
json_t *delivery_describe_store(struct delivery *delivery, const char *interface_id,
                                json_t *before);

/* What was said of one function at one moment. Whatever changes later, these stay. */
struct delivery_terms {
    bool governed; /* a Bitstream or the public keys say which builds of it may run */

    /* Private. */
    const char *interface_id;
    const char *store_id;
    struct declarations declared;
    bool is_complete;
    struct error incomplete_because;
};

/* Borrows the IDs, and does no I/O. The calls below touch the store. */
struct delivery_terms delivery_terms(struct delivery *delivery, const char *interface_id,
                                     const char *store_id);
void delivery_terms_release(struct delivery_terms *terms);

/* 0 if the declared file is in the store, or there is none. The code is an `enum reason`. */
int delivery_check_staged(struct delivery *delivery, const struct delivery_terms *terms,
                          struct error *err);

/* As store_find(). */
int delivery_find(const struct delivery *delivery, const struct delivery_terms *terms,
                  struct store_entry *entry, struct error *err);

/* Reads it, and checks its declared digest and its signature. The code is an `enum reason`. */
struct bitstream *delivery_open(const struct delivery *delivery, const struct delivery_terms *terms,
                                const struct store_entry *entry, struct error *err);
