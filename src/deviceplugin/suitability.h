/* What counts before nearness and warmth when ports are chosen for a container. Pure. */
#pragma once

#include <kubefpga/port/port.h>

/* From best to worst. */
enum suitability {
    SUITS_REQUIRED, /* kubelet has settled on it */
    SUITS_OWN,      /* no other namespace can have it, so taking it leaves more for them */
    SUITS_ANYONE,
    SUITS_LATER,     /* its last pod still runs */
    SUITS_WITH_FILE, /* in mode af: it must be loaded first, and there may be no file */
    SUITS_LAST,      /* its card is being cordoned */
    SUITS_NOT,       /* its card is reserved for another namespace */
};

/* Whether its card stays with some namespace. */
bool suitability_is_reserved(const struct port *port);

/* Whether the namespace can have this function on the port as it is. */
bool suitability_is_warm(const struct port_table *table, const struct port *port,
                         const char *namespace, const char *function);

/* `namespace` is "" if the pod is not known, and `af_function` outside mode af. */
enum suitability suitability_judge(const struct port_table *table, const struct port *port,
                                   const char *namespace, const char *af_function,
                                   bool last_pod_runs);

/* The worst class that `size` ports must draw on. All better ones are taken, and no worse. */
enum suitability suitability_cutoff(const enum suitability *ports, size_t count, size_t size);
