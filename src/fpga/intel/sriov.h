/* Unbinding a card undoes SR-IOV, so a reset notes how that was set up, and sets it up again. */
#pragma once

#include "family.h"

struct virtual_function {
    char address[FPGA_NAME_SIZE];
    char driver[FPGA_NAME_SIZE];
    bool has_override; /* it has that driver through driver_override, as vfio-pci needs */
};

struct sriov_setup {
    int count; /* sriov_numvfs */
    bool was_released[INTEL_MAX_PORTS];
    struct virtual_function *bound; /* those that have a driver */
    size_t bound_count;
};

/* Of a card that has its driver. The caller frees `bound`. */
struct sriov_setup sriov_note(const struct reset_request *request);

int sriov_unbind(const struct reset_request *request, const struct sriov_setup *setup,
                 struct error *err);

/* For a card that has none. If the kernel refuses, the code is its errno. */
int sriov_add_unbound_functions(const char *root, const char *card_id, int count,
                                struct error *err);

/* Once the card has its driver again. */
int sriov_restore(const struct reset_request *request, const struct sriov_setup *setup,
                  struct error *err);
