/* Under which name kubelet is offered each port. Call all of these with the lock held. */
#pragma once

#include "kubelet_view.h"
#include "state.h"

/* Moves idle ports to the name that the node's mode and their function call for. */
void offers_update(struct agent *agent, const struct kubelet_view *view);

/* For a held port whose record lacks the name that its pod has it under: it takes that name. */
void offers_adopt(const struct agent *agent, struct port *port, const char *resource);

/* Whether kubelet has the port as a healthy device, which the scheduler counts on. */
bool offers_counts(const struct agent *agent, const struct port *port);

void offers_send(struct agent *agent);
