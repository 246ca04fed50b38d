/* The mappings' counts as metrics, which need not wait for a write. */
#pragma once

#include "availability.h"

/* What one pass over the mappings has found. Start from `{ 0 }`. */
struct mapping_gauges {
    struct map sorts; /* private */
    size_t outdated_counts;
};

void mapping_gauges_add(struct mapping_gauges *gauges, const struct mapping *mapping,
                        const struct availability *availability);
void mapping_gauges_release(struct mapping_gauges *gauges);

/* For a metrics_collector. */
void mapping_gauges_show(const struct mapping_gauges *gauges);
