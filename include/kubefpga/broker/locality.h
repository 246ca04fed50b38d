/* Where this node's cards sit among its NICs and GPUs. Every function is thread-safe. */
#pragma once

#include <kubefpga/base/json.h>
#include <kubefpga/fpga/card.h>
#include <kubefpga/topology/choice.h>

#define LOCALITY_NEAR_ANNOTATION "kubefpga.io/near"

enum locality_near {
    LOCALITY_NEAR_NOTHING,
    LOCALITY_NEAR_NIC,
    LOCALITY_NEAR_GPU,
};

/* Reads the annotation's value, where NULL and "" ask for nothing. False if it is not known. */
bool locality_parse_near(const char *text, enum locality_near *near);

struct locality;

/*
 * `file` is an NCCL or RCCL topology file, or NULL or "" for none. It is read once, and decides the
 * place of all that it lists; <root>/sys adds the rest. Returns NULL where the file is refused.
 */
struct locality *locality_new(const char *root, const char *file, struct error *err);
void locality_free(struct locality *locality);
DEFINE_CLEANUP(struct locality *, locality_free)

/* For one thread, after each scan. Reads sysfs only if a PCI address or NUMA node has changed. */
void locality_refresh(struct locality *locality, const struct fpga_scan *scan);

/* -1 where it is not known. */
int locality_numa_node(struct locality *locality, const char *pci_address);

/*
 * Sets nearestNic and nearestGpu in an FpgaDevice's status, each as {pciAddress, name, path}.
 * What the node does not have, or is not known, is left out.
 */
void locality_add_status(struct locality *locality, const char *pci_address, json_t *status);

/* Fills `place` and `nearness` of candidates[i] for pci_addresses[i], all from one model. */
void locality_place(struct locality *locality, enum locality_near near,
                    const char *const *pci_addresses, struct choice_candidate *candidates,
                    size_t count);
