/* What ties the broker to the agent's Node, its FpgaDevices and its metrics. */
#pragma once

#include <kubefpga/broker/broker.h>
#include <kubefpga/kube/informer.h>

/* The item of the informer that follows the agent's own Node. */
struct own_node {
    char uid[40];
    char annotated_mode[64];
    json_t *allocatable;
};

/* publisher.c: keeps an FpgaDevice for each port, and gives the broker the controller's answers. */

struct publisher *publisher_start(const struct node *node, struct kube_informer *own_node);
void publisher_stop(struct publisher *publisher);
void publisher_notify(struct publisher *publisher, const struct port_table *table);
int publisher_ready(struct publisher *publisher, struct error *why_not);

/* gauges.c: a metrics_collector that describes each port. Its context is the broker. */
void gauges_collect(void *context);
