/* What the files behind port_step() share. */
#pragma once

#include <kubefpga/mapping/resource.h>
#include <kubefpga/port/step.h>

/* One call of port_step(). */
struct step {
    struct port_table *table;
    const struct port_event *event;
    struct port_effects *effects;
    uint64_t version; /* that the table has after it */
};

/* port.c */

/* Finds it, or else adds it as not present, which may move the others. */
struct port *port_ensure(struct port_table *table, const char *id);
bool port_matters(const struct port *port); /* it is present or held */
bool port_is_preparing(const struct port *port);
bool port_has_started(const struct port *port); /* the pod of its claim has, once before */
bool port_lacks_iommu(const struct port_table *table, const struct port *port);
bool port_is_withheld(const struct port_table *table, const struct port *port);
bool claim_equal(const struct claim *a, const struct claim *b); /* whenever they were made */
PRINTF_LIKE(2, 3) struct verdict verdict_against(const char *reason, const char *format, ...);

/* The device nodes that a container is given. They can change when a card is bound anew. */
void port_name_nodes(const struct port *port, char names[sizeof port->reserved_nodes]);

/* It is held by a pod that we have no record of giving it to, under a name of two modes. */
bool port_mode_is_guessed(const struct port *port);

/* No new pod may have it, since it would get it in a mode that the node may never have had. */
bool port_mode_is_in_doubt(const struct port_table *table, const struct port *port);

/* The ID by which a mapping names what it holds: the hash of an AOCX that we loaded. */
const char *port_function(const struct port *port);

/* The name that the port would have in a mode while it held a function; "" if it lacks an ID. */
struct resource_name port_name_in_mode(const struct port *port, enum node_mode mode,
                                       const char *function);

/* The build that we loaded, if the port still holds it; else NULL. */
const struct build *port_loaded_build(const struct port *port, const char *afu_id);

/* step.c */
void step_add_effect(struct step *step, enum port_effect_kind kind, const struct port *port);
void step_begin_job(struct step *step, struct port *port, struct port_job job);
void step_drop_claim(struct port *port);
void fault_recover(struct fault *fault);
struct verdict job_verdict(const struct findings *found);

/* plan.c */
struct port_job job_for_claim(const struct port_table *table, const struct port *port);

/* memory.c */
bool memory_needs_clearing(const struct port_table *table, const struct port *port);
bool memory_is_being_cleared(const struct port_table *table, const struct port *port);
void memory_note_cleared(struct step *step, const struct port *port);
void memory_note_stranger(struct step *step, const struct port *port); /* may have used it */
void memory_hand_over(struct step *step, const struct port *port);
void memory_observe_stored(struct step *step, struct port *port);
void memory_settle(struct step *step); /* after any change */

/* The time of a reservation that lasts until it is released; else "". */
const char *memory_reserved_at(const struct port *port);

/* Whether every FpgaDevice of the card shows who uses its memory. */
bool memory_is_stored(const struct port_table *table, const struct port *port);

/* observe.c */
bool hand_load_is_news(const struct port *port, const struct hand_load *load);
void observe_hand_load(struct port *port, const struct hand_load *load);
void observe_scan(struct step *step);
void observe_holders(struct step *step);
void observe_stored(struct step *step);

/* offer.c: idle ports take the name, and the function, that the mode and their pool call for. */
void offer_advance(struct step *step);
void offer_unname_missing(struct step *step);
void offer_conclude_probe(struct step *step, struct port *port);
void offer_conclude_pool_job(struct step *step, struct port *port);
