/* Keeps the status of every mapping current. Only the leader runs it. */
#pragma once

#include <kubefpga/kube/client.h>

struct mapping_status;

/* Works on a thread of its own, and never fails. The client must outlive it. */
struct mapping_status *mapping_status_start(struct kube_client *client);
void mapping_status_stop(struct mapping_status *writer);
