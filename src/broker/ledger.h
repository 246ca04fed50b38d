/*
 * For how long each namespace has held this node's ports, in the form in which that is saved. Pure.
 *
 *     holds:  by port, {namespace, pod, function, chargedUntilMs}
 *     totals: by "namespace/function", {namespace, function, seconds, chargedUntilMs}
 */
#pragma once

#include <kubefpga/port/port.h>

enum {
    LEDGER_INTERVAL_MS = 1000
};

/*
 * Returns the ledger as of now, which the caller owns. Call it at that interval. A pod is charged
 * also for a longer gap, as while no agent ran, if it has its port both before and after.
 */
json_t *ledger_advance(const json_t *ledger, const struct port_table *table, int64_t now_ms);
