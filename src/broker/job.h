/* Carries out one job's tasks on its port and the store, as job_next_task() names them. */
#pragma once

#include <kubefpga/broker/broker.h>

/* Blocks for as long as the card and the store do. `port` is the copy that the job began with. */
void job_run(const struct node *node, const struct port *port);

/* The same for a job that resets the port's card. */
void job_run_reset(const struct node *node, const struct port *port);

/* Returns once every step so far is saved. */
void broker_await_saved(struct broker *broker);

/* The broker's part in TASK_ASK_LEAVE: the step, and the wait until it is saved. */
int broker_permit_load(struct broker *broker, const char *id, const struct findings *found,
                       struct error *err);
