/* Remedies that `explain` and `check` share. Pure. */
#pragma once

#include "reading.h"

#include <kubefpga/diagnose/inventory.h>

#define ADVICE_ON_MISSING_FILE                                                                     \
    "put the file on the node with `kubefpga bitstream install FILE`, or declare a Bitstream"

/* For a port that serves no pod. The result has static storage. */
const char *advice_on_port(const struct inventory_port *port);

/* Whether the port is withheld since its node's container runtime would not hand it to a pod. */
bool advice_runtime_is_unfit(const struct inventory_port *port);

/* For a node that cannot get a Bitstream's file, by the state that its agent reports. */
const char *advice_on_delivery(const char *state);

/* For a card that is reserved for another namespace; NULL if not known. Caller frees. */
char *advice_on_reservation(const struct device *device);

/* Things that are wrong, gathered so that each remedy is given once. Start from `{ 0 }`. */
struct troubles {
    struct trouble_group {
        const char *remedy; /* has static storage */
        bool cordoned;      /* which is its heading then */
        struct listing things;
    } * groups;
    size_t count;
};

PRINTF_LIKE(3, 4)
void troubles_add(struct troubles *troubles, const char *remedy, const char *format, ...);
void troubles_add_port(struct troubles *troubles, const struct inventory_port *port);

/* Adds "heading: things" for each remedy. */
void troubles_report(struct troubles *troubles, struct report *report, enum finding_status status,
                     const char *heading);
void troubles_release(struct troubles *troubles);
#define AUTO_TROUBLES __attribute__((cleanup(troubles_release)))

/* Warns of the KernelTunings that do not reach their containers. Returns whether there is one. */
bool troubles_report_tunings(const json_t *tunings, struct report *report);
