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
    const char *const *pull_secrets;   /* files in the form of Docker's config.json */
    size_t pull_secret_count;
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

/* While this stays the same, so does the answer of delivery_describe(), which costs far more. */
uint64_t delivery_description_version(struct delivery *delivery);

/* As delivery_describe(), status.storedFunctions, or NULL where that is not known. */
json_t *delivery_describe_store(struct delivery *delivery, const char *interface_id,
                                json_t *before);

/* Says which files pods have: digests, joined by commas. Until the first call none is removed. */
void delivery_set_in_use(struct delivery *delivery, const char *digests);

/*
 * A path of the function's file with this digest, which stays while that is in use; or NULL. The
 * caller frees it.
 */
char *delivery_pin(struct delivery *delivery, const char *interface_id, const char *store_id,
                   const char *sha256);

/* What a job asks for. A text that does not apply is "". */
struct delivery_request {
    const char *interface_id;
    const char *store_id;
    const char *bitstream; /* without one, the IDs select the file */

    const char *device;        /* the name of the port's FpgaDevice */
    const char *held_sha256;   /* of the file that the port was loaded from */
    const char *trial_sha256;  /* that it has leave to try */
    const char *failed_sha256; /* that it has tried in vain */
    bool volunteers;           /* to try a new build even where an earlier one would do */
};

/* What was said of one function at one moment. Whatever changes later, these stay. */
struct delivery_terms {
    bool governed;         /* a Bitstream or the public keys say which builds of it may run */
    const char *store_id;  /* of the file to load */
    const char *bitstream; /* that declares it, or "" */
    const char *sha256;    /* likewise */
    bool is_proven;
    bool is_trial;
    bool has_earlier;         /* another build would do, if the newest fails */
    struct error passed_over; /* why it is not the newest build, if it is not */
    struct error problem;     /* why there is nothing to load yet; the code is an `enum reason` */

    /* Private. */
    const char *interface_id;
    struct declarations declared;
    bool is_named;
    bool is_complete;
    bool is_kept;
    struct bitstream_identity identity;
};

/* Borrows the request's texts, and does no I/O. The calls below touch the store. */
struct delivery_terms delivery_terms(struct delivery *delivery,
                                     const struct delivery_request *request);
void delivery_terms_release(struct delivery_terms *terms);

/* 0 if the declared file is in the store, or there is none. The code is an `enum reason`. */
int delivery_check_staged(struct delivery *delivery, const struct delivery_terms *terms,
                          struct error *err);

/* Changes whenever the public keys do. */
int64_t delivery_keys_version(const struct delivery *delivery);

/* As store_find(). */
int delivery_find(const struct delivery *delivery, const struct delivery_terms *terms,
                  struct store_entry *entry, struct error *err);

/* Reads it, gives its digest, and checks that and its signature. The code is an `enum reason`. */
struct bitstream *delivery_open(const struct delivery *delivery, const struct delivery_terms *terms,
                                const struct store_entry *entry, char sha256[BITSTREAM_DIGEST_SIZE],
                                struct error *err);
