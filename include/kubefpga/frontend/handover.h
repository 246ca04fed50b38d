/* What a container is given with a port, by either front end. Thread-safe. */
#pragma once

#include <kubefpga/broker/broker.h>

struct handover {
    struct fpga_binding nodes[FPGA_MAX_NODES]; /* the port's own comes first */
    size_t node_count;
    struct fpga_binding read_only_mounts[2];
    size_t mount_count;
    char variable[80]; /* whose value is the path of the port's own node */
};

/* With `manage_card`, the container may also load the card itself. */
struct handover handover_describe(const struct node *node, const struct fpga_port *port,
                                  bool manage_card);

/* Fills the folder that tells the container what a prepared port holds. */
int handover_write_files(const struct node *node, const struct port *port, struct error *err);

/* Tells a pod that it has begun to wait for its port, and why. */
void handover_report_wait(const struct node *node, const struct owner *pod,
                          const struct error *why);
