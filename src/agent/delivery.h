/*
 * Stages the files that Bitstreams declare, and judges which files may be loaded. Thread-safe.
 * delivery_stop() and delivery_verify() block; the rest may be called with the agent's lock.
 */
#pragma once

#include <kubefpga/agent/delivery_options.h>
#include <kubefpga/bitstream/store.h>
#include <kubefpga/kube/client.h>

struct delivery;

/*
 * `changed` is called on other threads, with no lock held, when delivery_check_staged() or
 * delivery_describe() may answer differently. Borrows its arguments. NULL for unusable options.
 */
struct delivery *delivery_start(const struct delivery_options *options, const char *store,
                                struct kube_client *client, void (*changed)(void *), void *context,
                                struct error *err);
void delivery_stop(struct delivery *delivery);

/* Says that the node has a card with this interface ID. Cheap to repeat; "" is ignored. */
void delivery_add_interface(struct delivery *delivery, const char *interface_id);

/*
 * 0 if the function's declared file is in the store, or none is declared. Else -1 and a sentence
 * for the pod's author; the code is EINPROGRESS where waiting will bring an answer.
 */
int delivery_check_staged(struct delivery *delivery, const char *interface_id, const char *store_id,
                          struct error *err);

/* Whether a Bitstream or the public keys say which builds of the function may run. */
bool delivery_governs(struct delivery *delivery, const char *interface_id, const char *store_id);

/* Checks what store_open() gave for `entry` against its declared digest and the public keys. */
int delivery_verify(struct delivery *delivery, const struct store_entry *entry,
                    const struct bitstream *bitstream, struct error *err);

/* An FpgaDevice's status.bitstreams, or NULL for none. `before` is what it has now, or NULL. */
json_t *delivery_describe(struct delivery *delivery, const char *interface_id, json_t *before);
