/*
 * An update of a pod from the manifest that it was made from, as by `kubectl apply`, undoes what
 * admission did, and the API server refuses any such change. This puts those parts back as they
 * are in the stored pod. So it reads no mapping, and can never give a pod anything new. Pure.
 */
#pragma once

#include <kubefpga/mapping/patch.h>

/* All that is read of either pod. */
extern const struct pick_field update_fields[];

/* Adds nothing for a part that the author has changed, which the API server then refuses. */
void update_restore(const json_t *pod, const json_t *stored_pod, struct patch *out);
