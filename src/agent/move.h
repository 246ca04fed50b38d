/*
 * Takes a port from its resource name without failing a pod.
 *
 * The scheduler learns of a withdrawn device only when kubelet next reports the node, and a pod
 * that it places meanwhile fails for good. So the agent asks the controller to taint the node,
 * lets the pods that are on their way arrive, withdraws the port, and keeps up the request until
 * the Node shows the lower count. Call all of these with the lock held.
 */
#pragma once

#include "state.h"

/*
 * Whether the port may leave its name now. Ask at every survey for as long as it should.
 * `insist` gives up on the taint where the controller does not answer.
 */
bool move_permitted(struct agent *agent, struct port *port, bool insist);

/* Takes the port's name away. */
void move_withdraw(struct port *port);

/* Ends a survey: drops the requests that are done with. True while any is left. */
bool moves_conclude(struct agent *agent);
