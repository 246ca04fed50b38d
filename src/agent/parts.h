/* What ties the broker to the agent's Node, its FpgaDevices and its metrics. */
#pragma once

#include <kubefpga/agent/agent.h>
#include <kubefpga/kube/informer.h>

/* The item of the informer that follows the agent's own Node. */
struct own_node {
    char uid[40];
    char annotated_mode[64];
    char runtime_version[64];
    json_t *allocatable;
};

/* front_ends.c: the ways in which kubelet gets ports, of which each port is in one at a time. */

struct front_ends {
    const struct node *node;
    struct pods *pods;
    struct deviceplugin *plugin;
    struct dra *dra;
};

int front_ends_start(struct front_ends *ends, const struct node *node,
                     const struct agent_options *options, struct error *err);
void front_ends_stop(struct front_ends *ends); /* after the broker */
void front_ends_offer(const struct front_ends *ends, const struct port_table *table);
int front_ends_check(const struct front_ends *ends, struct error *why_not);

/* Tells the broker who holds each port. True if the next survey should come soon. */
bool front_ends_survey(const struct front_ends *ends, const struct own_node *own);

/* publisher.c: keeps an FpgaDevice for each port, and gives the broker the controller's answers. */

struct publisher *publisher_start(const struct node *node, struct kube_informer *own_node);
void publisher_stop(struct publisher *publisher);
void publisher_notify(struct publisher *publisher, const struct port_table *table);
int publisher_ready(struct publisher *publisher, struct error *why_not);

/* gauges.c: a metrics_collector that describes each port. Its context is the broker. */
void gauges_collect(void *context);
