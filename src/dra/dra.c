/* The front end's wiring, and its part of a survey. */
#include "devices.h"
#include "parts.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kubelet/processes.h>

#include <stdatomic.h>

enum {
    RUNTIME_RECHECK_MS = 10000,
    RUNTIME_RETRY_MS = 1000, /* while it keeps the ports from being offered */
};

static void on_registration(void *context)
{
    struct dra *dra = context;

    dra->should_nudge = true;
    dra->node->survey_now(dra->node->context);
}

struct dra *dra_start(const struct node *node, struct pods *pods, const struct dra_options *options)
{
    struct dra *dra = xmalloc(sizeof *dra);
    const struct kubelet_dra_handlers handlers = {
        .prepare = prepare_claims,
        .unprepare = prepare_undo,
        .registered = on_registration,
        .context = dra,
    };

    *dra = (struct dra){
        .node = node,
        .options = *options,
        .pods = pods,
        .plugin = kubelet_dra_start(options->plugin_registry_directory, DRA_DRIVER, &handlers),
        .uses = uses_start(node, pods),
        .slice = slice_new(node),
        .cdi = cdi_start(node, options->cdi_directory),
        .nudger = nudger_start(node, pods),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    return dra;
}

void dra_stop(struct dra *dra)
{
    kubelet_dra_stop(dra->plugin);
    nudger_stop(dra->nudger);
    cdi_stop(dra->cdi);
    slice_free(dra->slice);
    uses_stop(dra->uses);
    json_decref(dra->shown_devices);
    free(dra);
}

/* The runtime. */

static bool take_turn_to_ask(struct dra *dra, int64_t max_age_ms)
{
    int64_t now_ms = clock_monotonic_ms();

    LOCK_SCOPE(&dra->lock);
    if (dra->runtime_asked_ms && now_ms - dra->runtime_asked_ms < max_age_ms)
        return false;
    dra->runtime_asked_ms = now_ms;
    return true;
}

int dra_check_runtime(struct dra *dra, int64_t max_age_ms, struct error *err)
{
    enum runtime_cdi answer = RUNTIME_CDI_UNKNOWN;
    struct error silence = { 0 };

    if (take_turn_to_ask(dra, max_age_ms))
        answer = runtime_ask_cdi(dra->options.runtime_socket, &silence);
    if (silence.text[0])
        log_debug("cannot ask the container runtime about CDI", LOG_ERROR(&silence));

    LOCK_SCOPE(&dra->lock);
    /* One that is being restarted does not answer, and starts no container either. */
    dra->runtime_answer = answer ?: dra->runtime_answer;
    return runtime_check_cdi(dra->runtime_answer, dra->runtime_version, err);
}

/* Surveys. */

static void note_node(struct dra *dra, const struct survey *survey)
{
    LOCK_SCOPE(&dra->lock);
    TEXT_COPY(dra->node_uid, survey->node_uid);
    TEXT_COPY(dra->runtime_version, survey->runtime_version);
}

static bool goes_to_claims(const struct port *port)
{
    return node_mode_traits(port->mode).by_claims;
}

static bool concerns_node(const struct port_table *table, const struct claim_uses *uses)
{
    PORTS_EACH (port, table) {
        if (goes_to_claims(port))
            return true;
    }
    for (size_t i = 0; i < uses->count; i++) {
        if (uses->items[i].port_count > 0)
            return true;
    }
    return table->count > 0 && node_mode_traits(table->mode).by_claims;
}

/* What keeps pods from getting any port. The reason is NULL if nothing does. */
static struct verdict find_hindrance(struct dra *dra, const struct port_table *table)
{
    bool was_off = false;
    struct error why = { 0 };

    PORTS_EACH (port, table)
        was_off |= text_equal(port->hindrance.reason, DEVICE_REASON_CDI_OFF);
    if (dra_check_runtime(dra, was_off ? RUNTIME_RETRY_MS : RUNTIME_RECHECK_MS, &why) < 0)
        return verdict_against(DEVICE_REASON_CDI_OFF, "%s", why.text);
    if (was_off)
        dra->should_nudge = true;
    if (kubelet_dra_check(dra->plugin, &why) < 0 || slice_check(dra->slice, &why) < 0)
        return verdict_against(DEVICE_REASON_KUBELET_UNAWARE, "%s", why.text);
    return (struct verdict){ 0 };
}

static bool owner_remains(struct pods *pods, const struct owner *owner)
{
    return owner->uid[0] && (pods_state(pods, owner->uid) != POD_ENDED ||
                             kubelet_pod_has_processes(KUBELET_CGROUP_ROOT, owner->uid));
}

static bool any_awaits_reset(const struct port_table *table)
{
    PORTS_EACH (port, table) {
        if (goes_to_claims(port) && port_awaits_reset(port))
            return true;
    }
    return false;
}

/* A runtime that does not answer leaves them unknown, and so the reset waits. */
static void ask_activities(const struct dra *dra, struct claim_uses *uses)
{
    for (size_t i = 0; i < uses->count; i++) {
        struct claim_use *use = &uses->items[i];
        struct error err = { 0 };
        int count = runtime_count_containers(dra->options.runtime_socket, use->user.uid, &err);

        if (count < 0) {
            log_debug("cannot ask the container runtime about a pod", LOG_ERROR(&err));
            return;
        }
        use->activity = count > 0 ? ACTIVITY_RUNNING : ACTIVITY_NONE;
    }
}

static void report_holders(struct dra *dra, const struct claim_uses *uses,
                           const struct verdict *hindrance, struct survey *survey)
{
    const struct port_table *table = survey->table;
    AUTO_FREE bool *remains = xcalloc(table->count + 1, sizeof *remains);

    PORTS_EACH (port, table) {
        if (!goes_to_claims(port))
            continue;
        remains[port - table->ports] = owner_remains(dra->pods, &port->owner);
        map_put(&survey->pod_uids, port->owner.uid, NULL);
    }
    hold_report(uses, remains, hindrance, survey);
}

/*
 * Every pod, since nothing shows which of them wait: kubelet may register a driver twice, and then
 * drops the answers to calls that had succeeded. A pod that runs is not disturbed by it.
 */
static void nudge_all(struct dra *dra, const struct claim_uses *uses)
{
    for (size_t i = 0; i < uses->count; i++) {
        const struct claim_use *use = &uses->items[i];

        if (use->state == USE_LIVE && use->port_count > 0)
            nudge_after(dra->nudger, use->user.namespace, use->user.resource_claim.name, 0);
    }
}

void dra_survey(struct dra *dra, struct survey *survey)
{
    const struct port_table *table = survey->table;
    struct verdict hindrance = { 0 };

    if (table->count == 0 && !node_mode_traits(table->mode).by_claims)
        return;

    struct claim_uses uses = uses_survey(dra->uses);
    note_node(dra, survey);
    /* The runtime is asked before anything is offered. */
    if (dra->is_active || concerns_node(table, &uses)) {
        hindrance = find_hindrance(dra, table);
        dra->is_active = true;
    }
    if (any_awaits_reset(table))
        ask_activities(dra, &uses);
    report_holders(dra, &uses, &hindrance, survey);
    survey->devices_in_slice = slice_device_count(dra->slice);

    prepare_end_needless_calls(dra);
    if (uses.is_complete && atomic_exchange(&dra->should_nudge, false))
        nudge_all(dra, &uses);
    free(uses.items);
}

static char *copy_node_uid(struct dra *dra)
{
    LOCK_SCOPE(&dra->lock);
    return xstrdup(dra->node_uid);
}

void dra_offer(struct dra *dra, const struct port_table *table)
{
    AUTO_FREE char *node_uid = copy_node_uid(dra);

    if (!dra->is_active)
        return;
    kubelet_dra_listen(dra->plugin);
    cdi_refresh(dra->cdi);
    /* No pod should be sent to a kubelet that cannot call us, but the last agent's slice stays. */
    if (!node_uid[0] || kubelet_dra_check(dra->plugin, &(struct error){ 0 }) < 0)
        return;

    json_auto_t *devices = devices_describe(table);
    if (dra_check_runtime(dra, INT64_MAX, &(struct error){ 0 }) < 0)
        json_array_clear(devices);
    if (!devices_change_can_wait(table, dra->shown_devices, devices)) {
        json_decref(dra->shown_devices);
        dra->shown_devices = json_incref(devices);
    }
    slice_publish(dra->slice, dra->shown_devices, node_uid);
}

int dra_check(struct dra *dra, struct error *why_not)
{
    if (!dra->is_active)
        return 0;
    return kubelet_dra_check(dra->plugin, why_not) < 0 ? -1 : slice_check(dra->slice, why_not);
}
