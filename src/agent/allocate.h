/* Kubelet's Allocate: marks ports as held, and says what the container gets. */
#pragma once

#include "state.h"

int allocate_devices(void *context, const struct kubelet_request *request,
                     struct kubelet_allocation *allocation, struct error *err);

/* With the lock held: fails unless every device is ours and offered under that name. */
int allocate_check_request(const struct agent *agent, const struct kubelet_request *request,
                           struct error *err);

/* With the lock held: whether the port is one of the request's devices, or part of one. */
bool allocate_covers(const struct agent *agent, const struct kubelet_request *request,
                     const struct port *port);
