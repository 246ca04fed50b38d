/* Keeps a CA in a Secret and in the caBundle, and serves certificates that it has issued. */
#pragma once

#include <kubefpga/webhook/certificates.h>

struct certificate_manager;

/* Copies the options, but not their texts. */
struct certificate_manager *certificate_manager_start(const struct certificate_options *options,
                                                      struct kube_client *client);
void certificate_manager_stop(struct certificate_manager *manager);

int certificate_manager_ready(struct certificate_manager *manager, struct error *why_not);

/*
 * What it needs of certificates.c: serves a PEM chain and its key from the next handshake on. On
 * failure the old pair stays. Thread-safe.
 */
int served_certificate_set(const char *chain, const char *key, struct error *err);
