/*
 * How a verb that changes a port and the node's agent learn of each other: through files in the
 * agent's state folder, so that neither needs the other to be running. Where there is no such
 * folder, as in a pod that has a whole card, there is no agent to ask or to tell.
 */
#pragma once

#include <kubefpga/fpga/card.h>

#define AGENT_DEFAULT_STATE_DIRECTORY "/run/kubefpga-agent"

enum {
    BY_HAND_STAMP_SIZE = 80,
};

/* A port's last load by hand since the machine booted, and its card's last reset by hand. */
struct hand_load {
    char stamp[BY_HAND_STAMP_SIZE]; /* new as each load begins and as it succeeds; "" for none */
    bool succeeded;                 /* if not, it is under way, has failed or was killed */
    char reset_stamp[BY_HAND_STAMP_SIZE]; /* new as each reset succeeds; "" for none */
};

/* For the agent. What it reads while it holds the port is final. */
int by_hand_read_load(const char *state_directory, const struct fpga_port *port,
                      struct hand_load *load, struct error *err);

/* Overrides the regions that the agent does, so that a verb means the same functions. */
int by_hand_adopt_regions(const char *state_directory, struct error *err);

/* For a verb that holds the port: before its load, and again once that has succeeded. */
int by_hand_note_load(const char *state_directory, const struct fpga_port *port, bool succeeded,
                      struct error *err);

/* For a verb that has reset the port's card. */
int by_hand_note_reset(const char *state_directory, const struct fpga_port *port,
                       struct error *err);

/*
 * Fails with EBUSY, and names the pod, if the agent last saved the port as held. With
 * `unless_waiting`, a pod whose container is waiting to start does not count.
 */
int by_hand_check_free(const char *state_directory, const struct fpga_port *port,
                       bool unless_waiting, struct error *err);
