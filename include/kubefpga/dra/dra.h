/*
 * The front end for Dynamic Resource Allocation. It touches neither its folders nor the node's
 * ResourceSlice until the node has to do with mode dra.
 */
#pragma once

#include <kubefpga/broker/broker.h>
#include <kubefpga/frontend/pods.h>
#include <kubefpga/frontend/survey.h>

struct dra_options {
    const char *plugin_registry_directory;
    const char *cdi_directory;
    const char *runtime_socket;
};

struct dra;

/* Borrows `node` and `pods`. */
struct dra *dra_start(const struct node *node, struct pods *pods,
                      const struct dra_options *options);

/* Stop the broker first. The slice and the CDI files stay, for the next agent. */
void dra_stop(struct dra *dra);

/*
 * Reports who holds each port that goes to claims. It comes after the device plugin's, and takes
 * over a port without a mode that only a claim has. For one thread.
 */
void dra_survey(struct dra *dra, struct survey *survey);

/* Shows the scheduler these ports, and the runtime those that are prepared. For one thread. */
void dra_offer(struct dra *dra, const struct port_table *table);

/* Fails, and says why, if kubelet or the scheduler cannot see what is offered. Thread-safe. */
int dra_check(struct dra *dra, struct error *why_not);
