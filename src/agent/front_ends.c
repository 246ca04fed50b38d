#include "parts.h"

#include <kubefpga/base/log.h>

int front_ends_start(struct front_ends *ends, const struct node *node,
                     const struct agent_options *options, struct error *err)
{
    ends->node = node;
    ends->pods = pods_start(node->client, node->options.name, node->survey_now, node->context);
    ends->plugin = deviceplugin_start(node, ends->pods, &options->plugin, err);
    if (!ends->plugin) {
        pods_stop(ends->pods);
        return -1;
    }
    ends->dra = dra_start(node, ends->pods, &options->dra);
    return 0;
}

void front_ends_stop(struct front_ends *ends)
{
    dra_stop(ends->dra);
    deviceplugin_stop(ends->plugin);
    pods_stop(ends->pods);
}

void front_ends_offer(const struct front_ends *ends, const struct port_table *table)
{
    deviceplugin_offer(ends->plugin, table);
    dra_offer(ends->dra, table);
}

int front_ends_check(const struct front_ends *ends, struct error *why_not)
{
    return deviceplugin_check(ends->plugin, why_not) < 0 ? -1 : dra_check(ends->dra, why_not);
}

static void report_withheld(const struct node *node, const char *node_uid,
                            const struct holder_report *report)
{
    const struct kube_subject subject = { "v1", "Node", NULL, node->options.name, node_uid };

    log_warning("withholding port", LOG_TEXT("device", report->id),
                LOG_TEXT("reason", report->withheld_because));
    kube_events_record(node->events, &subject, KUBE_EVENT_WARNING, "FpgaWithheld", "Device %s: %s",
                       report->id, report->withheld_because);
}

static void settle_pod(const char *uid, void *value, void *pods)
{
    (void)value;
    pods_settle(pods, uid);
}

bool front_ends_survey(const struct front_ends *ends, const struct own_node *own)
{
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(ends->node->broker);
    AUTO_FREE struct holder_report *reports = xcalloc(table.count, sizeof *reports);
    struct survey survey = { &table, own->uid, own->runtime_version, .reports = reports };

    if (!table.scanned)
        return false;
    for (size_t i = 0; i < table.count; i++)
        reports[i].id = table.ports[i].seen.id;
    deviceplugin_survey(ends->plugin, &survey);
    dra_survey(ends->dra, &survey);

    for (size_t i = 0; i < table.count; i++) {
        if (reports[i].withheld_because[0] && table.ports[i].offer != OFFER_WITHHELD)
            report_withheld(ends->node, own->uid, &reports[i]);
        reports[i].owner_is_live = pods_state(ends->pods, reports[i].hold.owner.uid) == POD_LIVE;
        survey.settling |= table.ports[i].move.request[0] != '\0';
    }

    const struct holder_survey holders = {
        .reports = reports,
        .count = table.count,
        .complete = !survey.incomplete,
        .is_provisional = survey.is_provisional,
        .pods_arriving = survey.pods_arriving,
        .allocatable = own->allocatable,
        .devices_in_slice = survey.devices_in_slice,
    };
    broker_step(ends->node->broker,
                (struct port_event){ PORT_SURVEYED, .since = table.version, .survey = &holders },
                &(struct error){ 0 });

    /* Last, so that a slow API server never delays what kubelet is offered. */
    map_each(&survey.pod_uids, settle_pod, ends->pods);
    map_clear(&survey.pod_uids, NULL);
    return survey.settling;
}
