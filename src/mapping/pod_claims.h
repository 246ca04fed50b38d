/* The claims that admission gives a pod in place of its FPGA resources. */
#pragma once

#include "operations.h"
#include "pod.h"

/* Fails, as resolve_pod() does, if no mapping could let this pod have claims. */
int pod_claims_check(const struct pod_demand *demand, struct pod_part spec,
                     const struct patch_options *options, struct error *denial);

int patch_pod_claims(struct place *of_spec, const struct resolution *resolution,
                     struct pod_part spec, struct error *denial);
