/* Whether a KernelTuning reaches the containers that it is meant for. */
#pragma once

#include <kubefpga/mapping/catalog.h>
#include <kubefpga/tuning/catalog.h>

struct tuning_verdict {
    const char *reason;   /* NULL while there is nothing to go by */
    struct error problem; /* a sentence, or "" where all is well */
};

/* Of the one with this name in the view's namespace. */
struct tuning_verdict tuning_verdict(struct tuning_catalog *catalog, const char *name,
                                     const struct catalog_view *view);
