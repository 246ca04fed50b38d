/* Finds out which container kubelet is starting, since its call names only the devices. */
#pragma once

#include "state.h"

/* Fills in all of a claim but its time. Blocks, and takes the lock itself. */
int claimant_identify(struct agent *agent, const struct kubelet_request *request,
                      struct claim *claim, struct error *err);
