/*
 * Work on one port, for a container or a pool. It has a thread of its own, which may outlive
 * kubelet's deadline, and works on copies, so that it needs the lock only to change the port.
 */
#pragma once

#include "state.h"

#include <kubefpga/bitstream/store.h>
#include <kubefpga/fpga/card.h>

struct preparation;

struct preparation_task {
    /* Without the lock. */
    int (*run)(struct preparation *work, struct error *err);
    /* With the lock, once the port is closed again. `failure` is NULL after a success. */
    void (*conclude)(const struct preparation *work, const struct error *failure);
};

struct preparation {
    struct agent *agent;
    struct port *port;
    const struct preparation_task *task;
    struct fpga_port seen;
    struct port_record record; /* for a pool, it has no claim */
    struct grant wanted;

    struct fpga_hold *hold;
    struct store_entry entry;
    struct bitstream *bitstream; /* NULL where the file was not read, or is no good */
    bool file_was_read;
    bool load_begun;
    bool needs_move;            /* for a pool: the load has to wait until the port is withdrawn */
    const char *failure_reason; /* for the Prepared condition */
};

/* With the lock held, for a present port. port->preparing is set until the task has concluded. */
void preparation_begin(struct agent *agent, struct port *port, const struct grant *wanted,
                       const struct preparation_task *task);

struct verdict preparation_verdict(const struct preparation *work, const struct error *failure);

/* The steps of a task. */

/* Opens the port exclusively, until the task ends. */
int preparation_hold(struct preparation *work, struct error *err);
int preparation_read_afu_id(struct preparation *work, struct error *err);

/* Decides whether the wanted function needs a load, and fails if it does but has no usable file. */
int preparation_plan(struct preparation *work, enum load_reason *reason, struct error *err);
int preparation_load(struct preparation *work, enum load_reason reason, struct error *err);
