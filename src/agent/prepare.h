/* Makes a port fit for the container that has claimed it: closed by all others, and loaded. */
#pragma once

#include "state.h"

/*
 * Call with the lock held, for a port that is not being prepared. The work has a thread of its
 * own, which outlives kubelet's deadline; it sets port->prepared and clears port->preparing.
 */
void prepare_begin(struct agent *agent, struct port *port);
