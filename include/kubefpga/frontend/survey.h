/* One look at who holds the node's ports, to which each front end adds what it knows. */
#pragma once

#include <kubefpga/base/map.h>
#include <kubefpga/port/step.h>

struct survey {
    const struct port_table *table; /* copied before any front end looked */
    const char *node_uid;           /* like the next, "" until the API server has shown the Node */
    const char *runtime_version;

    struct holder_report *reports; /* one for each of its ports */
    bool incomplete;               /* any port may be held */
    bool is_provisional;           /* as in holder_survey, like the next two */
    bool pods_arriving;
    size_t devices_in_slice;
    bool settling;       /* what the reports go by is about to change unannounced */
    struct map pod_uids; /* that the reports depend on, for pods_settle() */
};
