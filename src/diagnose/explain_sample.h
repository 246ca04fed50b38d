/* Which nodes `explain` reads. */
#pragma once

#include <kubefpga/diagnose/explain.h>

/* Fills in the inventory, the install and the sample, once the snapshot has all else. */
void sample_fetch_nodes(struct explain_snapshot *snapshot, struct kube_client *client,
                        bool every_node);
