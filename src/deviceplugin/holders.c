/* Who has which port. Kubelet's calls do not say; its records do. */
#include "plugin.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kubelet/processes.h>

#include <errno.h>

static const struct kubelet_assignment *find_device(const struct kubelet_assignments *assignments,
                                                    const char *device_id)
{
    for (size_t i = 0; i < assignments->count; i++) {
        if (text_equal(assignments->items[i].device_id, device_id))
            return &assignments->items[i];
    }
    return NULL;
}

bool holder_outstays(const struct port *port, const char *next_uid)
{
    return !text_equal(port->owner.uid, next_uid) &&
           kubelet_pod_has_processes(KUBELET_CGROUP_ROOT, port->owner.uid);
}

/* False if the port stays with its holder whatever kubelet's records say. */
static bool find_holder(struct pods *pods, const struct kubelet_view *view,
                        const struct port_table *table, const struct port *port,
                        struct holder_report *report)
{
    const char *id = port_representative(table, port)->seen.id;
    const struct hold before = { port->holder != HOLDER_FREE, port->owner,
                                 .reserved_ms = port->reserved_ms };
    struct hold_evidence evidence = {
        .now_ms = clock_monotonic_ms(),
        .list_answered = view->list_answered,
        .listed = find_device(&view->listed, id),
        .checkpointed = find_device(&view->checkpointed, id),
        .owner_state = pods_state(pods, port->owner.uid),
        .may_hide_init_container = !view->checkpoint_read && pods_await_init_container(pods),
    };

    if (evidence.checkpointed)
        evidence.checkpointed_state = pods_state(pods, evidence.checkpointed->pod_uid);
    report->hold = hold_update(before, &evidence);
    TEXT_COPY(report->resource, hold_resource(&evidence, port->resource));
    if ((before.held && kubelet_view_is_contested(view, id)) ||
        holder_outstays(port, report->hold.owner.uid)) {
        report->hold = (struct hold){ .held = true, .owner = port->owner };
        return false;
    }
    if (!report->hold.owner.pod[0])
        pods_name_owner(pods, &report->hold.owner);
    return true;
}

static void check_registration(const struct deviceplugin *plugin, const struct port *port,
                               struct holder_report *report)
{
    struct error why_not = { 0 };

    if (kubelet_plugins_check_resource(plugin->plugins, port->resource, &why_not) < 0)
        report->hindrance = verdict_against(DEVICE_REASON_KUBELET_UNAWARE, "%s", why_not.text);
}

/* A kubelet that has no checkpoint has given out nothing, and the list lacks init containers. */
static bool shows_every_holder(struct pods *pods, const struct kubelet_view *view)
{
    return view->checkpoint_read || view->checkpoint_failure.code == ENOENT ||
           (view->list_answered && !pods_await_init_container(pods));
}

/* After an Allocate or a pod's end, kubelet's records follow within moments. */
static bool is_settling(struct pods *pods, const struct hold *hold)
{
    return hold->held && (hold->reserved_ms > 0 || pods_state(pods, hold->owner.uid) == POD_ENDED);
}

void deviceplugin_survey(struct deviceplugin *plugin, struct survey *survey)
{
    const struct port_table *table = survey->table;
    AUTO_KUBELET_VIEW struct kubelet_view view = { 0 };

    if (table->count > 0)
        view = kubelet_view_read(plugin);

    AUTO_FOREIGN_PLUGINS struct foreign_plugins others = foreign_find_plugins(plugin, table);
    for (size_t i = 0; i < table->count; i++) {
        const struct port *port = &table->ports[i];
        struct holder_report *report = &survey->reports[i];

        foreign_check(plugin->pods, &view, &others, survey, port);
        if (node_mode_traits(port->mode).by_claims)
            continue;

        bool by_records = find_holder(plugin->pods, &view, table, port, report);
        check_registration(plugin, port, report);
        survey->settling |=
            view.list_answered && by_records && is_settling(plugin->pods, &report->hold);
        map_put(&survey->pod_uids, port->owner.uid, NULL);
    }
    for (size_t i = 0; i < view.checkpointed.count; i++)
        map_put(&survey->pod_uids, view.checkpointed.items[i].pod_uid, NULL);

    AUTO_ITEMS struct kube_items arriving = pods_unadmitted(plugin->pods);
    survey->incomplete |= !shows_every_holder(plugin->pods, &view);
    survey->pods_arriving |= arriving.count > 0;
}
