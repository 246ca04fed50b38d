#include "survey.h"

#include "delivery.h"
#include "kubelet_view.h"
#include "locality.h"
#include "move.h"
#include "offers.h"
#include "pods.h"
#include "pool_loads.h"
#include "reports.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>

enum {
    INTERVAL_MS = 1000,
    /* After an Allocate or a pod's end, kubelet's records follow within moments, unannounced. */
    SETTLING_INTERVAL_MS = 200,
    STUCK_AFTER_MS = 60000, /* no load by another program takes this long */
};

/* A successful load by anyone, or a reset of the card, brings a disabled port back. */
static void track_recovery(struct port *port)
{
    struct fault *fault = &port->record.fault;
    bool up = port->present && port->seen.healthy && !port->seen.busy;

    if (!fault->message[0] || port->preparing)
        return;
    if (!up)
        fault->port_went_down = true;
    else if (fault->port_went_down)
        fault_recover(fault);
}

static void apply_sighting(struct port *port, const struct fpga_port *found)
{
    struct fpga_port seen = *found;

    /* A port that is being loaded shows no AFU ID, and must not lose its name over that. */
    if (seen.busy)
        TEXT_COPY(seen.afu_id, port->seen.afu_id);
    if (!port->present)
        log_info("found port", LOG_TEXT("device", seen.id),
                 LOG_TEXT("driver", fpga_driver_name(seen.driver)),
                 LOG_TEXT("interface", seen.interface_id), LOG_TEXT("afu", seen.afu_id));
    if (!seen.busy || port->preparing)
        port->busy_since_ms = 0;
    else if (!port->busy_since_ms)
        port->busy_since_ms = clock_monotonic_ms();
    port->stuck =
        port->busy_since_ms && clock_monotonic_ms() - port->busy_since_ms > STUCK_AFTER_MS;
    port->seen = seen;
    port->present = true;
}

static void apply_scan(struct agent *agent, const struct fpga_scan *scan, int64_t observed_ns)
{
    for (size_t i = 0; i < scan->port_count; i++)
        ports_ensure(&agent->ports, agent->options->node_name, scan->ports[i].id);

    for (struct port *port = agent->ports; port; port = port->next) {
        const struct fpga_port *found = fpga_scan_find_port(scan, port->seen.id);

        if (port->touched_ns > observed_ns)
            continue;
        if (found) {
            apply_sighting(port, found);
        } else if (port->present) {
            log_warning("port has vanished", LOG_TEXT("device", port->seen.id));
            port->present = false;
            port->record.contents.untrusted = true;
        }
        track_recovery(port);
    }
}

static void apply_hold(struct agent *agent, struct port *port, const struct kubelet_view *view)
{
    struct port_record *record = &port->record;
    const char *id = port_representative(agent->ports, port)->seen.id;
    struct hold_evidence evidence = {
        .now_ms = clock_monotonic_ms(),
        .list_answered = view->list_answered,
        .listed = kubelet_view_find(&view->listed, id),
        .checkpointed = kubelet_view_find(&view->checkpointed, id),
        .owner_state = pods_state(agent->pods, record->hold.owner.uid),
        .may_hide_init_container = !view->checkpoint_read && pods_await_init_container(agent->pods),
    };

    if (evidence.checkpointed)
        evidence.checkpointed_state = pods_state(agent->pods, evidence.checkpointed->pod_uid);
    struct hold hold = hold_update(record->hold, &evidence);
    if (!hold.owner.pod[0])
        pods_name_owner(agent->pods, &hold.owner);

    if (record->hold.held && !hold.held)
        log_info("released port", LOG_TEXT("device", port->seen.id),
                 LOG_TEXT("namespace", record->hold.owner.namespace),
                 LOG_TEXT("pod", record->hold.owner.pod));
    if (record->hold.held || hold.held)
        port->last_held_ms = evidence.now_ms;
    record->hold = hold;
    if (record->claim.owner.uid[0] && !text_equal(record->claim.owner.uid, hold.owner.uid))
        port_clear_claim(port);

    const struct kubelet_assignment *given = evidence.listed ?: evidence.checkpointed;
    bool misnamed = evidence.listed && !text_equal(evidence.listed->resource, record->resource);
    if (hold.held && given && (!record->resource[0] || misnamed))
        offers_adopt(agent, port, given->resource);
}

static bool is_settling(struct agent *agent, const struct hold *hold)
{
    return hold->held &&
           (hold->allocated_ms > 0 || pods_state(agent->pods, hold->owner.uid) == POD_ENDED);
}

static int apply(struct agent *agent, const struct fpga_scan *scan, const struct kubelet_view *view,
                 int64_t observed_ns)
{
    bool settling = false;

    LOCK_SCOPE(&agent->lock);
    apply_scan(agent, scan, observed_ns);
    for (struct port *port = agent->ports; port; port = port->next) {
        if (port->touched_ns <= observed_ns)
            apply_hold(agent, port, view);
        settling |= view->list_answered && is_settling(agent, &port->record.hold);
    }
    offers_update(agent, view);
    pool_loads_advance(agent);
    settling |= moves_conclude(agent);
    agent->surveyed = true;
    agent_commit(agent);
    return settling ? SETTLING_INTERVAL_MS : INTERVAL_MS;
}

static size_t copy_owners(struct agent *agent, struct owner **owners)
{
    size_t count = 0;

    LOCK_SCOPE(&agent->lock);
    for (const struct port *port = agent->ports; port; port = port->next) {
        *owners = xreallocarray(*owners, count + 1, sizeof **owners);
        (*owners)[count++] = port->record.hold.owner;
    }
    return count;
}

int survey_run(struct agent *agent)
{
    int64_t observed_ns = clock_monotonic_ns();
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };
    AUTO_KUBELET_VIEW struct kubelet_view view = { 0 };
    AUTO_FREE struct owner *owners = NULL;
    size_t known_ports = copy_owners(agent, &owners);
    struct error err = { 0 };

    if (fpga_scan(agent->options->root, &scan, &err) < 0)
        log_error("cannot look for cards", LOG_ERROR(&err));
    locality_refresh(agent->locality, &scan);
    for (size_t i = 0; i < scan.port_count; i++) {
        struct fpga_port *port = &scan.ports[i];

        port->numa_node = locality_numa_node(agent->locality, port->pci_address);
        delivery_add_interface(agent->delivery, port->interface_id);
    }
    if (scan.port_count > 0 || known_ports > 0)
        view = kubelet_view_read(agent->options);
    int interval_ms = apply(agent, &scan, &view, observed_ns);
    report_survey();

    /* Last, so that a slow API server never delays what kubelet is offered. */
    for (size_t i = 0; i < known_ports; i++)
        pods_settle(agent->pods, owners[i].uid);
    for (size_t i = 0; i < view.checkpointed.count; i++)
        pods_settle(agent->pods, view.checkpointed.items[i].pod_uid);
    return interval_ms;
}
