/* One port as the agent knows it, and what follows from that alone. */
#pragma once

#include "record.h"

#include <kubefpga/fpga/card.h>

/* A condition of the FpgaDevice. It says nothing while the reason is NULL. */
struct verdict {
    bool good;
    const char *reason; /* static, in CamelCase */
    char message[1024];
};

/* A request for the node to be tainted; see move.h. There is none while `request` is "". */
struct move {
    char request[40];
    int64_t requested_ms;
    int64_t fenced_ms; /* when the controller confirmed the taint, or 0 */
    bool wanted;       /* in this survey */
    char left_resource[128];
    int64_t retry_ms;
};

struct pool_membership {
    struct grant wanted; /* under the pool's name; not given where the port is in no pool */
    char proven_digests[sizeof((struct grant *)NULL)->rejected_digests];
    bool trial;
    bool orders_changed; /* since the last try */
    bool needs_move;
    unsigned failed_loads;
    int64_t next_try_ms;
};

/* Lives as long as the agent, even if its card goes. The agent's lock guards it. */
struct port {
    struct fpga_port seen; /* by the last scan that found it */
    bool present;
    int64_t busy_since_ms; /* without our loading it; else 0 */
    bool stuck;
    char *object_name;
    struct port_record record;

    /* What was observed before this moment is out of date, and is not applied. */
    int64_t touched_ns;
    char refusal[1024]; /* of the current claim */
    bool withheld;
    struct verdict offered;

    bool preparing; /* a thread is checking or loading it, without the lock */
    struct verdict prepared;
    int64_t status_written_ms;
    int64_t status_failed_ns; /* when a write last failed */
    int64_t last_held_ms;     /* 0: not since the agent started */
    struct move move;
    struct pool_membership pool;

    struct port *next; /* in order of ID */
};

struct port *ports_find(struct port *ports, const char *id);

/* Finds it, or else adds it as not present. */
struct port *ports_ensure(struct port **ports, const char *node, const char *id);
void ports_free(struct port *ports);

bool port_shares_card(const struct port *port, const struct port *other);
bool port_is_in_mode(const struct port *port, const char *mode);

/* False for a port that has vanished and that no pod holds. */
bool port_matters(const struct port *port);

/* The port under whose ID kubelet knows this one: in regiondevel mode, its card's first. */
const struct port *port_representative(const struct port *ports, const struct port *port);

/* The name that the port would have in a mode. False if it lacks an ID for that. */
bool port_resource_in_mode(const struct fpga_port *port, const char *mode, char *resource,
                           size_t size);

/* The device nodes that a container is given for it. They can change when a card is bound anew. */
void port_node_names(const struct fpga_port *port, const char *mode, char *names, size_t size);

struct verdict port_health(const struct port *port);

/* NULL if the port is idle, else who has it, as in "a pod holds". It opens the port to see. */
const char *port_obstacle(const struct port *port);

void port_clear_claim(struct port *port);

PRINTF_LIKE(3, 4)
struct verdict verdict_make(bool good, const char *reason, const char *format, ...);
