/* Kubelet's PreStartContainer: claim the ports, wait for the grant, then prepare each. */
#pragma once

#include "state.h"

int start_container(void *context, const struct kubelet_request *request, struct error *err);
