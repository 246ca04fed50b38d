/* Which nodes could take the pod. */
#include "advice.h"
#include "explain_search.h"

#include <kubefpga/objects/dra.h>
#include <kubefpga/objects/labels.h>

/* Says what each device that got furthest has instead of what is needed. */
static void list_shortfalls(const struct search *search, struct listing *listing)
{
    for (size_t i = 0; i < search->count; i++) {
        const struct device *device = search->ports[i]->device;
        AUTO_FREE char *obstacle = search_node_obstacle(search->work, search->ports[i]);

        if (search->furthest == HURDLE_INTERFACE && search->need->mapping->kind == MAPPING_SHELL)
            listing_add(listing, "%s", device->shell[0] ? device->shell : "none");
        else if (search->furthest == HURDLE_INTERFACE)
            listing_add(listing, "%s", device->interface_id);
        else if (search->furthest == HURDLE_MODE)
            listing_add(listing, "%s is in mode %s", device->node,
                        node_mode_name(device->node_mode));
        else if (search->furthest == HURDLE_FUNCTION)
            listing_add(listing, "%s",
                        device->offered_function[0] ? device->offered_function
                                                    : device_function(device));
        else if (search->furthest == HURDLE_SCHEDULER)
            listing_add(listing, "%s %s", device->node, obstacle);
        else
            listing_add(listing, "%s", device->node);
    }
}

static void advise_on_agent(const struct explanation *work)
{
    const json_t *agent = install_find(&work->snapshot->install.daemon_sets, "agent");

    if (agent)
        reading_advise_on_daemon(work->report, agent, "agent");
    else
        report_fix(work->report, "have an administrator run: kubectl fpga check");
}

/* An agent that has never run has made no FpgaDevice, so its node's cards are not known. */
static void list_nodes_without_agent(const struct search *search, struct listing *nodes)
{
    const struct explanation *work = search->work;

    JSON_EACH (pod, work->snapshot->install.pods.value) {
        const char *node = JSON_TEXT_AT(pod, "spec", "nodeName");

        if (text_equal(install_component_of(pod), "agent") && node[0] &&
            !json_object_get(search->ready_agents, node) &&
            (!work->node[0] || text_equal(node, work->node)))
            listing_add(nodes, "%s", node);
    }
}

/* One of the DaemonSet's counts, which speak for the nodes outside a sample too. */
static json_int_t count_agents(const struct explanation *work, const char *field)
{
    const json_t *agent = install_find(&work->snapshot->install.daemon_sets, "agent");

    return json_integer_value(JSON_AT(agent, "status", field));
}

static bool no_agent_runs(const struct search *search)
{
    const struct explanation *work = search->work;

    if (!search->ready_agents)
        return false;
    if (work->node[0])
        return !json_object_get(search->ready_agents, work->node);
    return json_object_size(search->ready_agents) == 0 && count_agents(work, "numberReady") == 0;
}

static void report_no_interface(const struct search *search, const char *others)
{
    const struct explanation *work = search->work;
    const struct mapping *mapping = search->need->mapping;
    AUTO_LISTING struct listing interfaces = { 0 };
    AUTO_FREE char *nobody =
        work->node[0] ? xasprintf("node %s has no", work->node) : xstrdup("no node has a");
    AUTO_LISTING struct listing unseen = { 0 };

    for (size_t i = 0; i < mapping->build_count; i++)
        listing_add(&interfaces, "%s", mapping->builds[i].interface_id);
    bool is_shell = mapping->kind == MAPPING_SHELL;
    AUTO_FREE char *wanted = is_shell ? xasprintf("shell %s", shell_of_mapping(mapping->name).text)
                                      : xasprintf("interface %s", listing_text(&interfaces));

    bool is_sampled = work->snapshot->sample.is_taken && !work->node[0];
    json_int_t unready =
        count_agents(work, "desiredNumberScheduled") - count_agents(work, "numberReady");

    list_nodes_without_agent(search, &unseen);
    if (is_sampled && unready > 0) {
        report_add(work->report, FINDING_FAILED,
                   "no card with %s has been found, and the agent is not running on %lld node(s)",
                   wanted, unready);
        advise_on_agent(work);
    } else if (listing_count(&unseen) > 0) {
        report_add(work->report, FINDING_FAILED,
                   "no card with %s has been found, and the agent is not running on %s", wanted,
                   listing_text(&unseen));
        advise_on_agent(work);
    } else if (others[0]) {
        report_add(work->report, FINDING_FAILED, "%s card with %s; %s cards have %s", nobody,
                   wanted, is_sampled ? "those nodes'" : "the", others);
        if (is_shell)
            report_fix(work->report, "correct the pod's resource, or add such a card");
        else
            report_fix(work->report, "%s %s and create the pod again, or add such a card",
                       mapping->kind == MAPPING_FPGA_FUNCTION
                           ? "add a Bitstream for one of those to FpgaFunction"
                           : "correct interfaceId in mapping",
                       mapping->name);
    } else if (no_agent_runs(search)) {
        report_add(work->report, FINDING_FAILED,
                   "no agent is running%s%s, so no card has been found",
                   work->node[0] ? " on " : "", work->node);
        advise_on_agent(work);
    } else {
        report_add(work->report, FINDING_FAILED, "%s card with %s, nor any other FPGA", nobody,
                   wanted);
        report_fix(work->report, "on a node that has a card, see why it is not found with: "
                                 "kubefpga scan");
    }
}

static void report_wrong_mode(const struct search *search, const char *nodes)
{
    const struct mapping *mapping = search->need->mapping;
    const struct device *nearest = search->ports[0]->device;
    const char *mode =
        search->work->by_claims ? node_mode_name(NODE_MODE_DRA) : mapping_mode_name(mapping->mode);
    struct report *report = search->work->report;

    report_add(report, FINDING_FAILED, "%s needs a node in mode %s, but %s", mapping->name, mode,
               nodes);
    /* The two region modes share a resource name, so the scheduler cannot tell them apart. */
    if (search->work->node[0])
        report_fix(report, "create the pod again with the nodeSelector " LABEL_NODE_MODE ": %s",
                   mode);
    else if (node_mode_traits(nearest->node_mode).by_claims)
        report_fix(report, "create the pod again once the chart's webhook.claims is on, which "
                           "makes claims of Intel's names");
    else
        report_fix(report,
                   "use a mapping for the nodes' mode, or change one's: kubectl annotate "
                   "--overwrite node %s " ANNOTATION_NODE_MODE "=%s",
                   nearest->node, mode);
}

static void report_nodes(const struct search *search)
{
    const struct explanation *work = search->work;
    const struct mapping *mapping = search->need->mapping;
    struct report *report = work->report;
    AUTO_LISTING struct listing listing = { 0 };

    list_shortfalls(search, &listing);
    const char *list = listing_text(&listing);

    switch (search->furthest) {
    case HURDLE_INTERFACE:
        report_no_interface(search, list);
        break;
    case HURDLE_MODE:
        report_wrong_mode(search, list);
        break;
    case HURDLE_FUNCTION:
        report_add(report, FINDING_FAILED, "no port in mode af holds AFU %s; they hold %s",
                   mapping->builds[0].afu_id, list);
        report_fix(report, "have an FpgaPool load it, or load it on a node with: kubefpga program");
        break;
    case HURDLE_SCHEDULER:
        report_add(report, FINDING_FAILED, "the pod cannot go where the cards are: %s", list);
        if (strstr(list, TAINT_REPROGRAMMING))
            report_fix(report, "wait: that taint goes once a card there has changed its function");
        else
            report_fix(report, "change the pod's nodeSelector or tolerations, or the node");
        break;
    case HURDLE_NODE_UP:
        report_add(report, FINDING_FAILED, "the cards are on nodes that are not ready: %s", list);
        report_fix(report, "bring one of them back; the pod then starts by itself");
        break;
    case HURDLE_AGENT:
        report_add(report, FINDING_FAILED, "the agent is not running on %s", list);
        advise_on_agent(work);
        break;
    case HURDLES_PASSED:
        report_add(report, FINDING_OK, "%s can serve %s", list, mapping->name);
        break;
    }
}

/* For those who may not read FpgaDevices or Bitstreams, the mapping's status sums them up. */
static void report_nodes_by_mapping(const struct explanation *work, const struct need *need)
{
    const json_t *mapping = explain_find_mapping(work, need->mapping->name);
    const json_t *unavailable = condition_if(mapping, "Available", "False");
    const struct seen *devices = &work->inventory->devices;
    const struct seen *unread = devices->value ? &work->snapshot->bitstreams : devices;
    const char *what = devices->value ? "Bitstreams" : "FpgaDevices";
    const char *reason = JSON_TEXT_AT(unavailable, "reason");
    AUTO_FREE char *release = advice_on_reservation(NULL);

    if (text_equal(reason, "NoFile")) {
        report_add(work->report, FINDING_OK, "by the status of %s, there are cards for it",
                   need->mapping->name);
    } else if (unavailable) {
        report_add(work->report, FINDING_FAILED,
                   "cannot read %s (%s), but the status of %s says: %s", what, seen_why_not(unread),
                   need->mapping->name, JSON_TEXT_AT(unavailable, "message"));
        if (text_equal(reason, "Reserved"))
            report_fix(work->report, "%s", release);
        else
            report_fix(work->report, "have an administrator run this command, which then shows "
                                     "the cards; the mapping's IDs or mode may be wrong");
    } else if (condition_if(mapping, "Available", "True")) {
        report_add(work->report, FINDING_OK,
                   "by the status of %s, %lld device(s) could serve it at the last count",
                   need->mapping->name, json_integer_value(JSON_AT(mapping, "status", "devices")));
    } else if (reading_was_read(work->report, unread, what)) {
        report_add(work->report, FINDING_UNKNOWN, "the builds of %s are not known",
                   need->mapping->name);
    }
}

/* An answer without a reason is kubelet's own, and so are these words. */
static bool agent_did_not_answer(struct answer answer)
{
    if (answer.reason != REASON_NONE)
        return answer.reason == REASON_AGENT_RESTARTING;
    return strstr(answer.sentence, "endpoint not found") ||
           strstr(answer.sentence, DRA_DRIVER " is not registered") ||
           strstr(answer.sentence, "connection error") || strstr(answer.sentence, "is stopped");
}

/*
 * For those who may not read Nodes: when one goes down, Kubernetes makes its ready pods unready
 * without a reason, while kubelet always gives one. A pod that was not ready shows nothing.
 */
static bool own_node_is_down(const struct explanation *work)
{
    const json_t *unready = condition_if(work->pod, "Ready", "False");

    if (work->inventory->nodes.value)
        return node_is_down(inventory_find_node(work->inventory, work->node));
    return unready && !JSON_AT(unready, "reason");
}

static bool own_agent_is_down(const struct explanation *work)
{
    json_auto_t *ready_agents = reading_ready_agents(&work->snapshot->install);

    return ready_agents && !json_object_get(ready_agents, work->node);
}

static void report_sample(const struct explanation *work)
{
    AUTO_BUFFER struct buffer counts = { 0 };

    for (size_t i = 0; i < work->need_count; i++) {
        const char *name = work->needs[i].mapping->name;
        const json_t *devices = JSON_AT(explain_find_mapping(work, name), "status", "devices");

        if (devices)
            buffer_printf(&counts,
                          "; at the controller's last count, %lld device(s) could serve %s",
                          json_integer_value(devices), name);
    }
    report_add(work->report, FINDING_OK,
               "the cluster is large, so only the %zu likeliest nodes were read, and lists leave "
               "out all others%s",
               work->snapshot->sample.node_count, buffer_text(&counts));
}

static void report_needs(struct explanation *work)
{
    const struct explain_sample *sample = &work->snapshot->sample;

    if (!work->node[0] && sample->is_taken && sample->node_count > 0)
        report_sample(work);
    for (const struct need *need = work->needs; need < work->needs + work->need_count; need++) {
        AUTO_SEARCH struct search search = search_devices(work, need);
        size_t first = work->report->count;

        if (!work->inventory->devices.value || need->mapping->build_count == 0) {
            report_nodes_by_mapping(work, need);
            continue;
        }
        report_nodes(&search);
        if (!work->node[0] && sample->lacks_fitting && search.furthest != HURDLES_PASSED)
            search_doubt(work, need, first);
    }
}

void explain_nodes(struct explanation *work)
{
    const struct inventory *inventory = work->inventory;
    struct report *report = work->report;
    bool is_on_node = work->node[0] && !reading_pod_has_ended(work->pod);

    if (is_on_node && own_node_is_down(work)) {
        report_add(report, FINDING_FAILED, "its node %s is not ready", work->node);
        report_fix(report, "bring the node back, or create the pod again to get another");
        return;
    }
    if (!work->node[0] || (inventory->devices.value && !work->started)) {
        report_needs(work);
    } else if (agent_did_not_answer(work->answer)) {
        report_add(report, FINDING_FAILED, "the agent on %s did not answer kubelet: %s", work->node,
                   work->answer.sentence);
        advise_on_agent(work);
    } else if (is_on_node && own_agent_is_down(work)) {
        report_add(report, FINDING_WARNING,
                   "the agent is not running on %s, so nobody watches the card, and a container "
                   "cannot restart",
                   work->node);
        advise_on_agent(work);
    } else {
        report_add(report, FINDING_OK, "it was scheduled to %s", work->node);
    }

    if (is_on_node && !condition_if(work->pod, "Ready", "True"))
        reading_was_read(report, &inventory->nodes, "whether its node is ready");
    else if (!work->node[0] && inventory->devices.value)
        reading_was_read(report, &inventory->nodes, "the nodes' health, labels and taints");
}
