/* What ties the broker to the agent's Node, its FpgaDevices and its metrics. */
#pragma once

#include <kubefpga/broker/broker.h>
#include <kubefpga/kube/informer.h>

/* Borrowed by each part. Nothing in it changes while they run. */
struct wiring {
    const char *node_name;
    enum node_mode default_mode;
    struct kube_client *client;
    const struct stop *stop;
    struct broker *broker;
    struct broker_links links;
    struct kube_informer *node;
};

/* node.c: follows the agent's own Node, and gives the broker the mode that is annotated there. */

struct own_node {
    char uid[40];
    char annotated_mode[64];
    json_t *allocatable;
};

struct kube_informer *node_watch(struct wiring *wiring);

/* Until the Node has been read, the last agent's mode stands, or else the flag's. */
void node_fall_back_on_flag(const struct wiring *wiring);

/* publisher.c: keeps an FpgaDevice for each port, and gives the broker the controller's answers. */

struct publisher *publisher_start(const struct wiring *wiring);
void publisher_stop(struct publisher *publisher);
void publisher_notify(struct publisher *publisher, const struct port_table *table);
int publisher_ready(struct publisher *publisher, struct error *why_not);

/* gauges.c: a metrics_collector that describes each port. Its context is the broker. */
void gauges_collect(void *context);
