/* The labels that a node should have. docs/placement.md has their meanings. Pure. */
#pragma once

#include "fleet.h"

/* An object of keys and values, which the caller owns. */
json_t *label_plan(const struct fleet_node *node, const struct survey *survey, bool warm_placement);
