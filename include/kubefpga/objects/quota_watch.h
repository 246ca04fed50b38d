/* Keeps a catalog filled with the cluster's ResourceQuotas. Needs list and watch on them. */
#pragma once

#include <kubefpga/kube/informer.h>
#include <kubefpga/mapping/quota_catalog.h>

/* The client and the catalog must outlive the informer. */
struct kube_informer *quota_watch_start(struct kube_client *client, struct quota_catalog *catalog);
