/* The flags for the optional parts of the patch, which `webhook` and `mutate` share. */
#pragma once

#include "flags.h"

struct patch_flags {
    bool warm_placement;
    bool tuning;
};

/* clang-format off */
/* Tuning does nothing until there is a KernelTuning, so it can be on. */
#define PATCH_FLAG_DEFAULTS { .tuning = true }

/* Rows for a flag table. */
#define PATCH_FLAGS(values)                                                                        \
    { .name = "warm-placement", .enabled = &(values)->warm_placement,                              \
      .help = "make pods prefer nodes where an idle port holds their function" },                  \
    { .name = "tuning", .enabled = &(values)->tuning,                                              \
      .help = "give containers their KernelTunings in KUBEFPGA_TUNING" }
/* clang-format on */
