/* Which devices come nearest to serving one need of a pod. Pure. */
#pragma once

#include "explain_steps.h"

/* What a device must pass to serve a need, in the order in which it is asked. */
enum hurdle {
    HURDLE_INTERFACE = MATCH_NOTHING,
    HURDLE_MODE = MATCH_INTERFACE,
    HURDLE_FUNCTION = MATCH_MODE,
    HURDLE_SCHEDULER,
    HURDLE_NODE_UP,
    HURDLE_AGENT,
    HURDLES_PASSED,
};

/* One need, against every device. */
struct search {
    const struct explanation *work;
    const struct need *need;
    json_t *ready_agents; /* by node; NULL where that is not known */
    enum hurdle furthest;
    const struct inventory_port **ports; /* one for each unit that got that far, by node */
    size_t count;
};

struct search search_devices(const struct explanation *work, const struct need *need);
void search_release(struct search *search);
#define AUTO_SEARCH __attribute__((cleanup(search_release)))

/* Whether the pod could use a device in this mode for the need, if all else fits. */
bool search_mode_fits(const struct explanation *work, const struct need *need, enum node_mode mode);

/*
 * For what nodes outside the sample could disprove: makes warnings of the failures from `first`
 * on, which say so. The scheduler's message and the mapping's status speak for all nodes.
 */
void search_doubt(struct explanation *work, const struct need *need, size_t first);

/* Why the scheduler passes the node over, or NULL. Affinity is left to its own message. */
char *search_node_obstacle(const struct explanation *work, const struct inventory_port *port);
