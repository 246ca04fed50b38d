/*
 * Which of a Bitstream's builds stay in service, and which one is kept for a rollback: its
 * status.goodBuilds and status.previous. Pure.
 */
#pragma once

#include <kubefpga/objects/rollout.h>

/* `is_proven` is of the declared build, and `is_everywhere` says that every node has that. */
void good_builds_set(json_t *status, const struct declaration *declaration, bool is_proven,
                     bool is_everywhere);
