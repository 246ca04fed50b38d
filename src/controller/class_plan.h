/* The DeviceClasses and ResourceClaimTemplates that stand for mappings. Pure. */
#pragma once

#include <kubefpga/mapping/claim_names.h>
#include <kubefpga/mapping/demand.h>
#include <kubefpga/mapping/mapping.h>
#include <kubefpga/objects/device.h>

/* By which Kubernetes knows the entry of its pod's resourceClaims that a claim is for. */
#define CLAIM_ENTRY_ANNOTATION "resource.kubernetes.io/pod-claim-name"

/* `claims` says whether Intel's names become claims. */
bool class_plan_covers(const struct mapping *mapping, bool claims);

json_t *class_plan_class(const char *mapping);

/*
 * `sizes` has bit n - 1 set where a request may take n ports: 1 for a function, and for whole cards
 * what class_plan_sizes() gives.
 */
json_t *class_plan_template(const char *mapping, unsigned units, uint32_t sizes);

/* The claim that Kubernetes would make of that template for a pod. */
json_t *class_plan_claim(const char *name, const char *pod, const char *pod_uid,
                         const struct demand_claim *entry, uint32_t sizes);

/* Adds the number of ports of each of one node's cards to `cards`, from interface IDs to sizes. */
void class_plan_count_ports(json_t *cards, const struct device *const *ports, size_t count);

/* `mapping` may be NULL. */
uint32_t class_plan_sizes(const struct mapping *mapping, const json_t *cards);

/* The sizes of the template that a claim was made from. */
uint32_t class_plan_sizes_of_claim(const json_t *claim);
