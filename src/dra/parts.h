/* What the files of the DRA front end share. Thread-safe, unless it says otherwise. */
#pragma once

#include "hold.h"

#include <kubefpga/dra/dra.h>
#include <kubefpga/kubelet/dra_plugin.h>
#include <kubefpga/kubelet/runtime.h>

#include <sys/queue.h>

enum {
    REQUEST_TIMEOUT_MS = 5000
};

/* A call of kubelet's that waits for one claim. */
struct waiting_call {
    const struct kubelet_claim *claim;
    struct caller caller;
    LIST_ENTRY(waiting_call) link;
};

LIST_HEAD(waiting_calls, waiting_call);

struct dra {
    const struct node *node;
    struct dra_options options;
    struct pods *pods;
    struct kubelet_dra *plugin;
    struct uses *uses;
    struct slice *slice;
    struct cdi *cdi;
    struct nudger *nudger;
    _Atomic bool is_active;    /* and stays so, since kubelet may have claims to give back */
    _Atomic bool should_nudge; /* pods may have been turned away for what has now ended */
    json_t *shown_devices;     /* in the slice; dra_offer()'s own */

    pthread_mutex_t lock;
    struct waiting_calls calls;
    char node_uid[40];
    char runtime_version[64];
    enum runtime_cdi runtime_answer; /* the last that it gave */
    int64_t runtime_asked_ms;
};

/* dra.c: fails, with what to set, if the runtime's last answer of that age means no devices. */
int dra_check_runtime(struct dra *dra, int64_t max_age_ms, struct error *err);

/* prepare.c: kubelet's calls, whose context is the `struct dra`. */

void prepare_claims(void *context, struct kubelet_claim *claims, size_t count);
void prepare_undo(void *context, const char *claim_uid);

/* Kubelet does not cancel a call, and a pod that is being deleted would wait for its end. */
void prepare_end_needless_calls(struct dra *dra);

/* uses.c: which pods of the node have claims on its ports. Each pod's claims are read once. */

struct uses *uses_start(const struct node *node, struct pods *pods);
void uses_stop(struct uses *uses);

/* Has new pods looked up, and forgets old ones. For one thread. */
struct claim_uses uses_survey(struct uses *uses);

/* A live pod that the claim is reserved for, `preferred_uid` if that is one. It may block. */
int uses_find(struct uses *uses, const struct kubelet_claim *claim, const char *preferred_uid,
              struct claim_use *found, struct error *err);

/* Notes why kubelet is told that the user's claim cannot be prepared. */
void uses_note_failure(struct uses *uses, const struct owner *user, enum reason reason);

/* slice.c: the node's ResourceSlice. */

struct slice *slice_new(const struct node *node);
void slice_free(struct slice *slice);

/* Keeps it with these devices from now on, or for NULL keeps it away. For one thread. */
void slice_publish(struct slice *slice, const json_t *devices, const char *node_uid);

/* How many devices the API server shows in it. */
size_t slice_device_count(struct slice *slice);
int slice_check(struct slice *slice, struct error *why_not);

/* cdi.c: the files by which the runtime gives a container its ports. */

struct cdi *cdi_start(const struct node *node, const char *directory);
void cdi_stop(struct cdi *cdi);

/* Writes the file of a port that is prepared for the claim. The caller frees the device's ID. */
char *cdi_write(struct cdi *cdi, const char *port_id, const char *claim_uid, struct error *err);

/* Has the files brought into line with the ports, soon. */
void cdi_refresh(struct cdi *cdi);

/* nudge.c: has kubelet prepare a claim again, which by itself it does only after a minute. */

struct nudger *nudger_start(const struct node *node, struct pods *pods);
void nudger_stop(struct nudger *nudger);
void nudge_after(struct nudger *nudger, const char *namespace, const char *claim_name,
                 int64_t delay_ms);
