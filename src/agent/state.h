/* What the agent's threads share. */
#pragma once

#include "port.h"
#include "state_file.h"

#include <kubefpga/agent/agent.h>
#include <kubefpga/kube/events.h>
#include <kubefpga/kubelet/plugins.h>

struct agent {
    const struct agent_options *options;
    struct kube_client *client;
    struct stop *stop;
    struct kube_events *events;
    struct locality *locality;
    struct delivery *delivery;
    struct pods *pods;
    struct publisher *publisher;
    struct kubelet_plugins *plugins;
    int wake_fd; /* of the survey loop */

    /* Never held while waiting for kubelet, the API server or a card. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct port *ports;
    char mode[16];       /* "" until it is known */
    char node_uid[40];   /* likewise */
    json_t *allocatable; /* as the Node shows it to the scheduler */
    bool surveyed;
    struct state_file *state_file;
    bool state_file_failing;
};

/* Takes up what the last agent of this boot knew. */
void agent_restore(struct agent *agent);

/*
 * Call with the lock held, after changing ports: saves them, and tells kubelet, the API server
 * and waiting threads. None of those is written to if nothing has changed for it.
 */
void agent_commit(struct agent *agent);

/* Has the ports surveyed now, not at the next interval. */
void agent_wake(const struct agent *agent);
