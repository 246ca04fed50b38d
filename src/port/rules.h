/* What the files behind port_step() share. */
#pragma once

#include <kubefpga/mapping/resource.h>
#include <kubefpga/objects/dra.h>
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
bool any_of_card(const struct port_table *table, const struct port *port,
                 bool (*holds)(const struct port *));
bool port_matters(const struct port *port); /* it is present or held */
bool port_is_given_out(
    const struct port *port); /* kubelet has what it needs to start a pod on it */
bool port_is_preparing(const struct port *port);
bool port_takes_idle_loads(const struct port_table *table, const struct port *port);
bool port_lacks_iommu(const struct port_table *table, const struct port *port);
bool port_is_withheld(const struct port_table *table, const struct port *port);
bool claim_equal(const struct claim *a, const struct claim *b); /* whenever they were made */

/* The device nodes that a container is given. They can change when a card is bound anew. */
void port_name_nodes(const struct port *port, char names[sizeof port->reserved_nodes]);

/* It is held by a pod that we have no record of giving it to, under a name of two modes. */
bool port_mode_is_guessed(const struct port *port);

/* No new pod may have it, since it would get it in a mode that the node may never have had. */
bool port_mode_is_in_doubt(const struct port_table *table, const struct port *port);

/* The name that the port would have in a mode while it held a function; "" if it lacks an ID. */
struct resource_name port_name_in_mode(const struct port *port, enum node_mode mode,
                                       const char *function);

/* The build that we loaded, if the port still holds it; else NULL. */
const struct build *port_loaded_build(const struct port *port, const char *afu_id);

/* step.c */
void step_add_effect(struct step *step, enum port_effect_kind kind, const struct port *port);
void step_begin_job(struct step *step, struct port *port, struct port_job job);
void step_drop_claim(struct port *port);
void step_prepare_when_free(struct step *step, struct port *port);

/* outcome.c */
int job_permit_load(struct step *step, struct port *port, struct error *err);
void job_conclude(struct step *step, struct port *port);
struct verdict job_verdict(const struct findings *found);
void fault_recover(struct fault *fault);

/* plan.c */
bool port_has_other_tenant(const struct port *port); /* than its claim's namespace */
bool job_needs_blank_card(const struct port_table *table, const struct port *port);
struct port_job job_for_claim(const struct port_table *table, const struct port *port,
                              int64_t now_ms);

/* hidden.c. None of these does anything to a port that shows its function. */
void hidden_forget(struct port *port);
void hidden_recall(const struct port *port, struct fpga_port *seen); /* into a scan's finding */
bool hidden_is_unknown(const struct port *port);
bool hidden_begin_read(struct step *step, struct port *port); /* if one is due; no pod may run */
void hidden_conclude_job(struct step *step, struct port *port, const struct port_job *job,
                         const struct findings *found);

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
void observe_hand_load(struct step *step, struct port *port, const struct hand_load *load);
void observe_reset(struct port *port, bool succeeded);
void observe_scan(struct step *step);
void observe_holders(struct step *step);
void observe_stored(struct step *step);

/* offer.c: idle ports take the name, and the function, that the mode and their pool call for. */
void offer_advance(struct step *step);
void offer_unname_missing(struct step *step);
void offer_conclude_probe(struct step *step, struct port *port);
void offer_conclude_pool_job(struct step *step, struct port *port);

/*
 * Whether the port can be taken from kubelet without failing a pod. Until then it asks for the
 * taint. `insist` does without that where the controller does not answer.
 */
bool offer_may_withdraw(struct step *step, struct port *port, bool insist);

/* reset.c */
bool port_needs_reset(const struct port *port);
bool reset_is_used_up(const struct port *port, int64_t now_ms); /* one more would be too many */
bool reset_is_imminent(const struct port_table *table, const struct port *port);
bool reset_may_show_in_passing(const struct port_table *table, const struct fpga_port *seen);
struct verdict reset_describe(const struct port *port, struct verdict health);
struct verdict reset_order_wipe(struct step *step, struct port *port); /* no reason: it is coming */
void reset_advance(struct step *step);
void reset_conclude(struct step *step, struct port *port);
bool reset_observe_scan(struct port *port); /* false if the scan says nothing of the port */
void reset_observe_by_hand(struct port *port, const struct hand_load *note);

/* trial.c */
void trial_observe_stored(struct step *step, struct port *port);
void trial_settle(struct step *step);       /* after any change */
bool trial_is_due(const struct port *port); /* the next job has leave */
void trial_conclude_job(struct port *port, const struct port_job *job,
                        const struct findings *found);

/* What the idle port is to be loaded with, before its pool's function; or NULL. */
const struct function_order *trial_errand(const struct port *port);

/*
 * Kubelet fails a pod for good that is on its way to a port which turns unhealthy or changes its
 * name. So after a failed trial the port stays on offer as it was, and a pod waits for the reset.
 */
bool trial_awaits_recovery(const struct port_table *table, const struct port *port);
const char *trial_offered_function(const struct port *port);

/* Has a pod wait where a trial, or the end of a failed one, will let it start. */
struct verdict trial_amend_verdict(const struct port *port, const struct findings *found,
                                   struct verdict verdict);

/* cordon.c */
void cordon_observe_stored(struct step *step, struct port *port);
void cordon_settle(struct port_table *table); /* after any change */
void cordon_advance(struct step *step);
bool cordon_needs_fence(const struct port *port);
struct verdict cordon_describe_offer(const struct port *port);

/* watch.c */
void watch_begin(struct port *port); /* a container may start */
void watch_note_hand_load(struct step *step, struct port *port);
void watch_note_foreign_load(struct step *step, struct port *port);
void watch_observe(struct step *step, struct port *port, bool may_be_our_load); /* after a scan */
const char *harm_name(enum harm harm);
enum harm harm_from_name(const char *name);
