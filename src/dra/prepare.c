/*
 * Kubelet's calls. After a failed Prepare it waits for a minute, so a call waits out what is about
 * to pass, and where it must answer all the same, the pod is nudged into the next call.
 */
#include "devices.h"
#include "parts.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/broker/reports.h>
#include <kubefpga/frontend/handover.h>

#include <sys/param.h>

enum {
    /* Kubelet gives up at 45 s with a text of its own; just before that, ours says more. */
    ANSWER_WITHIN_MS = 42000,
    POD_WAIT_MS = 10000, /* for the watch to show a pod that kubelet knows already */
    FIRST_PAUSE_MS = 5,
    LONGEST_PAUSE_MS = 1000,
    RETRY_WAIT_MS = 500, /* not at once, so that no run of quick answers floods the API server */
    RETRY_FAILURE_MS = 15000, /* about as often as kubelet tries a container again */
};

/* The work on one claim of a call. An error's code is an `enum reason`. */
struct preparation {
    struct dra *dra;
    struct kubelet_claim *asked;
    struct waiting_call call;
    int64_t pause_ms;

    struct claim_use use;
    char ids[DRA_MAX_DEVICES][FPGA_NAME_SIZE];
    const char *requests[DRA_MAX_DEVICES]; /* of those ports */
    struct claim claim;
};

/* False once there is nobody to wait for. */
static bool pause_briefly(struct preparation *work)
{
    work->pause_ms = MIN(work->pause_ms * 2 ?: FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    return !stop_wait(work->dra->node->stop, work->pause_ms) &&
           caller_is_waiting(&work->call.caller);
}

/* The call names no pod. If several share the claim, the one that holds its ports stands for all.
 */
static int find_pod(struct preparation *work, const struct port_table *table, struct error *err)
{
    const char *holder_uid = "";

    PORTS_EACH (port, table) {
        if (text_equal(port->owner.resource_claim.uid, work->asked->uid))
            holder_uid = port->owner.uid;
    }
    if (uses_find(work->dra->uses, work->asked, holder_uid, &work->use, err) < 0) {
        err->code = REASON_CONTAINER_UNKNOWN;
        return -1;
    }
    work->claim = (struct claim){ .owner = work->use.user };
    if (work->use.has_admin_access)
        return error_set_code(err, REASON_CLAIM_REFUSED,
                              "the claim has adminAccess, but no two pods can have one FPGA");
    return 0;
}

static int find_ports(struct preparation *work, const struct port_table *table, struct error *err)
{
    AUTO_BUFFER struct buffer list = { 0 };

    for (size_t i = 0; i < work->use.port_count; i++) {
        const struct allocated_port *allocated = &work->use.ports[i];
        const struct port *port = devices_find_port(table, allocated->device.text);

        if (!port)
            return error_set_code(err, REASON_MISSING,
                                  "FPGA device %s is not on this node; create the pod again",
                                  allocated->device.text);
        TEXT_COPY(work->ids[i], port->seen.id);
        work->requests[i] = allocated->request.text;
        buffer_printf(&list, "%s%s", i > 0 ? "," : "", port->seen.id);
    }
    TEXT_COPY(work->claim.devices, buffer_text(&list));
    return 0;
}

static int attempt(struct preparation *work, struct error *err)
{
    struct broker *broker = work->dra->node->broker;
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(broker);
    const char *ids[DRA_MAX_DEVICES];

    if (find_pod(work, &table, err) < 0 || find_ports(work, &table, err) < 0)
        return -1;
    for (size_t i = 0; i < work->use.port_count; i++)
        ids[i] = work->ids[i];

    const struct port_request request = { DRA_DRIVER, ids, work->use.port_count };
    PORTS_EACH (port, &table) {
        /* As after a reboot, until a survey has found the port to be this claim's. */
        if (port->mode == NODE_MODE_NONE && claim_use_has_port(&work->use, port->seen.id))
            return error_set_code(err, REASON_AGENT_RESTARTING,
                                  "the kubefpga agent is still finding out who has FPGA device %s",
                                  port->seen.id);
    }
    return broker_prepare(broker, &request, &work->claim, table.version, &work->call.caller,
                          work->call.caller.deadline_ms, err);
}

static bool lacks_file(enum reason reason)
{
    return reason == REASON_BITSTREAM_UNDELIVERED || reason == REASON_BITSTREAM_MISSING;
}

/* Whether it may end at any moment, and costs next to nothing to try again. */
static bool passes(enum reason reason)
{
    return reason_is_under_way(reason) || lacks_file(reason) || reason == REASON_PORT_IN_USE ||
           reason == REASON_AGENT_RESTARTING;
}

static bool is_worth_waiting(const struct preparation *work, enum reason reason, int64_t waited_ms)
{
    if (reason == REASON_CONTAINER_UNKNOWN)
        return waited_ms < POD_WAIT_MS;
    /* That may need a person, who hears of it only from our answer. */
    if (lacks_file(reason))
        return reason == work->use.last_failure;
    return passes(reason);
}

static int prepare_ports(struct preparation *work, struct error *err)
{
    const struct node *node = work->dra->node;
    int64_t began_ms = clock_monotonic_ms();
    struct error last = { 0 };
    bool wait_reported = false;

    while (attempt(work, err) < 0) {
        /* Time ran out on a job that waits for the port, as the last one did. */
        if (err->code == REASON_LOADING && last.code == REASON_PORT_IN_USE)
            *err = last;
        last = *err;
        if (err->code == REASON_PORT_IN_USE &&
            clock_monotonic_ms() - began_ms >= LONGEST_PAUSE_MS && !wait_reported) {
            handover_report_wait(node, &work->claim.owner, err);
            wait_reported = true;
        }
        if (!is_worth_waiting(work, err->code, clock_monotonic_ms() - began_ms) ||
            !pause_briefly(work))
            return -1;
    }
    return 0;
}

static int hand_over(struct preparation *work, struct error *err)
{
    const struct dra *dra = work->dra;

    for (size_t i = 0; i < work->use.port_count; i++) {
        AUTO_FREE char *cdi_id = cdi_write(dra->cdi, work->ids[i], work->asked->uid, err);

        if (!cdi_id)
            return -1;
        kubelet_claim_add_device(work->asked, work->requests[i], dra->node->options.name,
                                 dra_device_name(work->ids[i]).text, cdi_id);
    }
    return 0;
}

static int prepare(struct preparation *work, struct error *err)
{
    /* The runtime may have been restarted with other settings since the last survey asked it. */
    if (dra_check_runtime(work->dra, 0, err) < 0) {
        err->code = REASON_NOT_OFFERED;
        return -1;
    }
    return prepare_ports(work, err) < 0 ? -1 : hand_over(work, err);
}

static void set_waiting(struct preparation *work, bool is_waiting)
{
    LOCK_SCOPE(&work->dra->lock);
    if (is_waiting)
        LIST_INSERT_HEAD(&work->dra->calls, &work->call, link);
    else
        LIST_REMOVE(&work->call, link);
}

static void *prepare_claim(void *argument)
{
    struct preparation *work = argument;
    const struct dra *dra = work->dra;
    struct kubelet_claim *asked = work->asked;
    int64_t began_ns = clock_monotonic_ns();
    struct error err = { 0 };

    set_waiting(work, true);
    kube_client_hurry(dra->node->client);
    bool failed = prepare(work, &err) < 0;
    kube_client_relax(dra->node->client);
    set_waiting(work, false);

    report_start(&work->claim, clock_monotonic_ns() - began_ns, failed ? &err : NULL);
    uses_note_failure(dra->uses, &work->claim.owner, failed ? err.code : REASON_NONE);
    if (!failed)
        return NULL;
    nudge_after(dra->nudger, asked->namespace, asked->name,
                passes(err.code) ? RETRY_WAIT_MS : RETRY_FAILURE_MS);
    reason_prefix(err.code, &err);
    asked->failure = err;
    return NULL;
}

/* A pod has a claim for each of its functions, and their loads need not wait for each other. */
void prepare_claims(void *context, struct kubelet_claim *claims, size_t count)
{
    AUTO_FREE struct preparation *works = xcalloc(count, sizeof *works);
    AUTO_FREE pthread_t *threads = xcalloc(count, sizeof *threads);

    for (size_t i = 0; i < count; i++) {
        works[i].dra = context;
        works[i].call.claim = works[i].asked = &claims[i];
        works[i].call.caller.deadline_ms = clock_monotonic_ms() + ANSWER_WITHIN_MS;
        threads[i] = xthread_start("claim", prepare_claim, &works[i]);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

void prepare_undo(void *context, const char *claim_uid)
{
    const struct dra *dra = context;

    broker_step(dra->node->broker, (struct port_event){ PORT_UNPREPARED, .id = claim_uid },
                &(struct error){ 0 });
}

static bool are_all_leaving(const struct kube_items *pods, const struct kubelet_claim *claim)
{
    size_t leaving = 0;

    for (size_t i = 0; i < pods->count; i++) {
        const struct pod *pod = pods->items[i];

        if (!pod_names_claim(pod, claim->namespace, claim->name))
            continue;
        if (!pod->is_being_deleted && !pod->terminal)
            return false;
        leaving += pod->is_being_deleted;
    }
    return leaving > 0;
}

void prepare_end_needless_calls(struct dra *dra)
{
    AUTO_ITEMS struct kube_items pods = pods_find(dra->pods, NULL);

    LOCK_SCOPE(&dra->lock);
    for (struct waiting_call *call = LIST_FIRST(&dra->calls); call; call = LIST_NEXT(call, link)) {
        if (are_all_leaving(&pods, call->claim))
            call->caller.has_left = true;
    }
}
