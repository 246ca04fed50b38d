/*
 * Admits the callers that have a token of one service account, as the API server confirms by a
 * TokenReview. Needs create on tokenreviews. For one thread at a time.
 *
 * Anyone may call, so what strangers can cost the API server is bounded: one review in 20 seconds
 * after the first five, and none for an address whose token was turned down in the last 5 minutes.
 */
#pragma once

#include <kubefpga/kube/client.h>

/* Whose token it must be, and whom it must be meant for, and no other. */
struct kube_gate_rule {
    const char *user; /* as in system:serviceaccount:NAMESPACE:NAME */
    const char *audience;
};

struct kube_gate;

/* It borrows all three, and the rule's texts. */
struct kube_gate *kube_gate_new(struct kube_client *client, struct kube_gate_rule rule,
                                const struct stop *stop);
void kube_gate_free(struct kube_gate *gate);

/*
 * `authorization` is the header's value, or NULL. The error's code is the HTTP status to answer
 * with, and its text may be shown to the caller.
 */
int kube_gate_check(struct kube_gate *gate, const char *authorization, const char *address,
                    struct error *err);

/* The same for what a token says of itself, which anyone can forge. Pure. */
int kube_gate_check_claims(const struct kube_gate_rule *rule, const char *token, int64_t wall_us,
                           struct error *err);
