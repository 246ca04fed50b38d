/* The pair that handshakes get. It is global, since GnuTLS gives its callback no context.
 * Thread-safe. */
#pragma once

#include <kubefpga/base/error.h>

/* Serves a PEM chain and its key from the next handshake on. On failure the old pair stays. */
int served_certificate_set(const char *chain, const char *key, struct error *err);
void served_certificate_clear(void);
