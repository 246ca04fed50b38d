/* Which nodes could take the pod, and whether their devices are free. */
#include "explain_steps.h"

#include <kubefpga/objects/labels.h>

#include <sys/param.h>

/* What a device must pass to serve a need, in the order in which it is asked. */
enum hurdle {
    HURDLE_INTERFACE = MATCH_NOTHING,
    HURDLE_MODE = MATCH_INTERFACE,
    HURDLE_FUNCTION = MATCH_MODE,
    HURDLE_SCHEDULER,
    HURDLE_NODE_UP,
    HURDLE_AGENT,
    HURDLES_PASSED,
};

/* One need, against every device. */
struct search {
    const struct explanation *work;
    const struct need *need;
    json_t *ready_agents; /* by node; NULL where that is not known */
    enum hurdle furthest;
    const struct inventory_port **ports; /* one for each unit that got that far, by node */
    size_t count;
};

static bool tolerates(const json_t *pod, const json_t *taint)
{
    JSON_EACH (toleration, JSON_AT(pod, "spec", "tolerations")) {
        const char *key = JSON_TEXT_AT(toleration, "key");
        const char *effect = JSON_TEXT_AT(toleration, "effect");

        if ((!key[0] || text_equal(key, JSON_TEXT_AT(taint, "key"))) &&
            (!effect[0] || text_equal(effect, JSON_TEXT_AT(taint, "effect"))) &&
            (text_equal(JSON_TEXT_AT(toleration, "operator"), "Exists") ||
             text_equal(JSON_TEXT_AT(toleration, "value"), JSON_TEXT_AT(taint, "value"))))
            return true;
    }
    return false;
}

/* Why the scheduler passes the node over, or NULL. Affinity is left to its own message. */
static char *node_obstacle(const struct explanation *work, const struct inventory_port *port)
{
    const json_t *node = port->node;
    const json_t *pod = work->pod;
    json_t *selector = JSON_AT(pod, "spec", "nodeSelector");
    const char *key;
    json_t *value;

    if (!node || work->node[0])
        return NULL;
    json_object_foreach (selector, key, value) {
        if (!json_equal(value, JSON_AT(node, "metadata", "labels", key)))
            return xasprintf("lacks the label %s=%s", key, json_text_or_empty(value));
    }
    /* Its taints then say no more than that. */
    if (port->state == DEVICE_NODE_DOWN)
        return NULL;
    JSON_EACH (taint, JSON_AT(node, "spec", "taints")) {
        key = JSON_TEXT_AT(taint, "key");
        if (text_equal(JSON_TEXT_AT(taint, "effect"), "PreferNoSchedule") || tolerates(pod, taint))
            continue;
        if (text_equal(key, "node.kubernetes.io/unschedulable"))
            return xstrdup("is cordoned");
        return xasprintf("has the taint %s", key);
    }
    return NULL;
}

/* An agent that cannot reach kubelet is as good as down: the node then offers none. */
static bool agent_is_down(const struct search *search, const struct inventory_port *port)
{
    const char *offered =
        JSON_TEXT_AT(port->node, "status", "allocatable", search->need->build->resource.text);

    if (search->ready_agents)
        return !json_object_get(search->ready_agents, port->device->node);
    return port->node && port->state == DEVICE_OFFERED && (!offered[0] || text_equal(offered, "0"));
}

static enum hurdle first_hurdle(const struct search *search, const struct inventory_port *port)
{
    /* A grant stands whatever has become of the FpgaRegion that allowed it. */
    bool whole_cards = search->need->whole_cards ||
                       (explain_pod_holds(search->work, port) && port->device->grant.uid[0]);
    enum match match = device_match(port->device, search->need->mapping, whole_cards);

    if (match != MATCH_ALL)
        return (enum hurdle)match;

    AUTO_FREE char *obstacle = node_obstacle(search->work, port);
    if (obstacle)
        return HURDLE_SCHEDULER;
    if (port->state == DEVICE_NODE_DOWN)
        return HURDLE_NODE_UP;
    return agent_is_down(search, port) ? HURDLE_AGENT : HURDLES_PASSED;
}

static struct search search_devices(const struct explanation *work, const struct need *need)
{
    struct search search = {
        .work = work,
        .need = need,
        .ready_agents = reading_ready_agents(&work->snapshot->install),
        .ports = xcalloc(work->inventory->count, sizeof(void *)),
    };

    INVENTORY_EACH (port, work->inventory) {
        if (!port->unit.port)
            continue;

        enum hurdle hurdle = first_hurdle(&search, port);
        if (hurdle > search.furthest) {
            search.furthest = hurdle;
            search.count = 0;
        }
        if (hurdle == search.furthest)
            search.ports[search.count++] = port;
    }
    return search;
}

static void search_release(struct search *search)
{
    json_decref(search->ready_agents);
    free(search->ports);
}
#define AUTO_SEARCH __attribute__((cleanup(search_release)))

/* Says what each device that got furthest has instead of what is needed. */
static void list_shortfalls(const struct search *search, struct listing *listing)
{
    for (size_t i = 0; i < search->count; i++) {
        const struct device *device = search->ports[i]->device;
        AUTO_FREE char *obstacle = node_obstacle(search->work, search->ports[i]);

        if (search->furthest == HURDLE_INTERFACE)
            listing_add(listing, "%s", device->interface_id);
        else if (search->furthest == HURDLE_MODE)
            listing_add(listing, "%s is in mode %s", device->node,
                        node_mode_name(device->node_mode));
        else if (search->furthest == HURDLE_FUNCTION)
            listing_add(listing, "%s", device->offered_function);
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

static void report_no_interface(const struct search *search, const char *others)
{
    const struct explanation *work = search->work;
    const char *interface_id = search->need->build->interface_id;
    AUTO_FREE char *nobody =
        work->node[0] ? xasprintf("node %s has no", work->node) : xstrdup("no node has a");
    AUTO_LISTING struct listing unseen = { 0 };

    list_nodes_without_agent(search, &unseen);
    if (listing_count(&unseen) > 0) {
        report_add(work->report, FINDING_FAILED,
                   "no card with interface %s has been found, and the agent is not running on %s",
                   interface_id, listing_text(&unseen));
        advise_on_agent(work);
    } else if (others[0]) {
        report_add(work->report, FINDING_FAILED, "%s card with interface %s; the cards have %s",
                   nobody, interface_id, others);
        report_fix(work->report,
                   "correct interfaceId in mapping %s and create the pod again, or add such a card",
                   search->need->mapping->name);
    } else if (search->ready_agents && json_object_size(search->ready_agents) == 0) {
        report_add(work->report, FINDING_FAILED, "no agent is running, so no card has been found");
        advise_on_agent(work);
    } else {
        report_add(work->report, FINDING_FAILED, "%s card with interface %s, nor any other FPGA",
                   nobody, interface_id);
        report_fix(work->report, "on a node that has a card, see why it is not found with: "
                                 "kubefpga scan");
    }
}

static void report_wrong_mode(const struct search *search, const char *nodes)
{
    const struct mapping *mapping = search->need->mapping;
    const char *mode = mapping_mode_name(mapping->mode);
    struct report *report = search->work->report;

    report_add(report, FINDING_FAILED, "%s needs a node in mode %s, but %s", mapping->name, mode,
               nodes);
    /* The two region modes share a resource name, so the scheduler cannot tell them apart. */
    if (search->work->node[0])
        report_fix(report, "create the pod again with the nodeSelector " LABEL_NODE_MODE ": %s",
                   mode);
    else
        report_fix(report,
                   "use a mapping for the nodes' mode, or change one's: kubectl annotate "
                   "--overwrite node %s " ANNOTATION_NODE_MODE "=%s",
                   search->ports[0]->device->node, mode);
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
                   search->need->build->afu_id, list);
        report_fix(report, "load it with kubefpga program, or use mode region to have it loaded");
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

/* NULL if the status is of an earlier spec. */
static const json_t *find_mapping_object(const struct explanation *work, const struct need *need)
{
    JSON_EACH (object, work->snapshot->mappings.value) {
        if (text_equal(OBJECT_NAME(object), need->mapping->name) &&
            json_equal(JSON_AT(object, "metadata", "generation"),
                       JSON_AT(object, "status", "observedGeneration")))
            return object;
    }
    return NULL;
}

/* For those who may not read FpgaDevices, the controller sums them up in the mapping. */
static void report_nodes_by_mapping(const struct explanation *work, const struct need *need)
{
    const json_t *mapping = find_mapping_object(work, need);
    const json_t *unavailable = condition_if(mapping, "Available", "False");
    const char *why_not = seen_why_not(&work->inventory->devices);

    if (unavailable) {
        report_add(work->report, FINDING_FAILED,
                   "cannot read FpgaDevices (%s), but the status of %s says: %s", why_not,
                   need->mapping->name, JSON_TEXT_AT(unavailable, "message"));
        report_fix(work->report, "check the mapping's IDs and mode with an administrator, to whom "
                                 "this command shows the cards");
    } else if (condition_if(mapping, "Available", "True")) {
        report_add(work->report, FINDING_OK, "by the status of %s, %lld device(s) can serve it",
                   need->mapping->name, json_integer_value(JSON_AT(mapping, "status", "devices")));
    } else {
        explain_devices_were_read(work);
    }
}

/* An answer without a reason is kubelet's own, and so are these words. */
static bool agent_did_not_answer(struct answer answer)
{
    if (answer.reason != REASON_NONE)
        return answer.reason == REASON_AGENT_RESTARTING;
    return strstr(answer.sentence, "endpoint not found") ||
           strstr(answer.sentence, "connection error") || strstr(answer.sentence, "is stopped");
}

static bool has_ended(const json_t *pod)
{
    const char *phase = JSON_TEXT_AT(pod, "status", "phase");

    return text_equal(phase, "Succeeded") || text_equal(phase, "Failed");
}

/*
 * For those who may not read Nodes: when one goes down, Kubernetes makes its ready pods unready
 * without a reason, while kubelet always gives one. A pod that was not ready shows nothing.
 */
static bool own_node_is_down(const struct explanation *work)
{
    const json_t *nodes = work->inventory->nodes.value;
    const json_t *unready = condition_if(work->pod, "Ready", "False");

    if (nodes)
        return node_is_down(json_array_get(nodes, 0));
    return unready && !JSON_AT(unready, "reason");
}

static void report_needs(const struct explanation *work)
{
    for (size_t i = 0; i < work->need_count; i++) {
        AUTO_SEARCH struct search search = search_devices(work, &work->needs[i]);

        if (work->inventory->devices.value)
            report_nodes(&search);
        else
            report_nodes_by_mapping(work, &work->needs[i]);
    }
}

void explain_nodes(struct explanation *work)
{
    const struct inventory *inventory = work->inventory;
    struct report *report = work->report;
    bool is_on_node = work->node[0] && !has_ended(work->pod);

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
    } else {
        report_add(report, FINDING_OK, "it was scheduled to %s", work->node);
    }

    if (is_on_node && !condition_if(work->pod, "Ready", "True"))
        reading_was_read(report, &inventory->nodes, "whether its node is ready");
    else if (!work->node[0] && inventory->devices.value)
        reading_was_read(report, &inventory->nodes, "the nodes' health, labels and taints");
}

struct tally {
    unsigned free;
    unsigned usable; /* free or held */
    unsigned present;
};

struct stock {
    struct tally most; /* that one node has, since a pod's devices must all be on one */
    struct listing holders;
    struct listing troubles;
    bool any_unhealthy;
};

static void take_stock(const struct search *search, struct stock *stock)
{
    struct tally here = { 0 };

    for (size_t i = 0; i < search->count; i++) {
        const struct inventory_port *port = search->ports[i];
        const struct device_details *details = &port->details;
        bool serves = device_state_serves(port->unit.state);

        if (i > 0 && !text_equal(port->device->node, search->ports[i - 1]->device->node))
            here = (struct tally){ 0 };
        here.present++;
        here.usable += serves;
        here.free += serves && !port->unit.held;
        stock->most.present = MAX(stock->most.present, here.present);
        stock->most.usable = MAX(stock->most.usable, here.usable);
        stock->most.free = MAX(stock->most.free, here.free);
        stock->any_unhealthy |= port->unit.state >= DEVICE_UNHEALTHY;

        if (!serves)
            listing_add(&stock->troubles, "%s (%s)", port->device->name, details->trouble);
        else if (details->holder.pod[0])
            listing_add(&stock->holders, "%s/%s", details->holder.namespace, details->holder.pod);
        else if (port->unit.held)
            listing_add(&stock->holders, "a pod that is starting on %s", port->device->node);
    }
}

static void report_stock(const struct search *search)
{
    struct report *report = search->work->report;
    const char *name = search->need->mapping->name;
    unsigned count = search->need->count;
    struct stock stock = { 0 };

    take_stock(search, &stock);
    if (stock.most.free >= count) {
        report_add(report, FINDING_OK, "%s needs %u, and a node has %u free", name, count,
                   stock.most.free);
    } else if (stock.most.present < count) {
        report_add(report, FINDING_FAILED, "%s needs %u on one node, and none has more than %u",
                   name, count, stock.most.present);
        report_fix(report, "ask for fewer, or spread the work over several pods");
    } else {
        if (listing_count(&stock.troubles) > 0) {
            report_add(report, stock.most.usable < count ? FINDING_FAILED : FINDING_WARNING,
                       "unhealthy or withheld: %s", listing_text(&stock.troubles));
            if (stock.any_unhealthy)
                report_fix(report, "repair or reset the card; after a failed load, also delete "
                                   "its FpgaDevice to have it offered again");
            else
                report_fix(report, "a withheld port is offered once its reason has passed");
        }
        if (stock.most.usable >= count) {
            report_add(report, FINDING_FAILED,
                       "%s needs %u, and no node has more than %u free; busy with %s", name, count,
                       stock.most.free, listing_text(&stock.holders));
            report_fix(report, "wait for one of those pods to end, or delete it");
        }
    }
    listing_release(&stock.holders);
    listing_release(&stock.troubles);
}

static void report_given_devices(const struct explanation *work)
{
    AUTO_LISTING struct listing given = { 0 };

    INVENTORY_EACH (port, work->inventory) {
        if (explain_pod_holds(work, port))
            listing_add(&given, "%s%s", port->device->id,
                        port->details.emulated ? " (emulated)" : "");
    }
    if (text_equal(JSON_TEXT_AT(work->pod, "status", "reason"), "UnexpectedAdmissionError")) {
        report_add(work->report, FINDING_FAILED, "kubelet could not give it its devices: %s",
                   JSON_TEXT_AT(work->pod, "status", "message"));
        report_fix(work->report, "create the pod again, since kubelet never retries this");
    } else if (!explain_devices_were_read(work)) {
        return;
    } else if (listing_count(&given) > 0) {
        report_add(work->report, FINDING_OK, "it holds %s", listing_text(&given));
    } else if (work->started || has_ended(work->pod)) {
        report_add(work->report, FINDING_OK, "it holds none any more");
    } else {
        report_add(work->report, FINDING_WAITING, "kubelet has not given it a device yet");
    }
}

/* Every node without a card says that FPGAs are insufficient, whatever keeps the pod off the rest.
 */
static bool has_other_reasons(const char *message)
{
    /* The reasons are its first sentence; what follows is about preemption. */
    const char *end = strstr(message, ". ");
    AUTO_FREE char *reasons = xstrndup(message, end ? (size_t)(end - message) : strlen(message));
    char *rest = reasons;

    for (const char *reason = strsep(&rest, ","); reason; reason = strsep(&rest, ",")) {
        if (!strstr(reason, "Insufficient " RESOURCE_PREFIX))
            return true;
    }
    return false;
}

static void report_scheduler(const struct explanation *work)
{
    const json_t *unscheduled = condition_if(work->pod, "PodScheduled", "False");
    const char *message = JSON_TEXT_AT(unscheduled, "message");

    if (!unscheduled || report_has(work->report, FINDING_FAILED))
        return;
    report_add(work->report, FINDING_FAILED, "the scheduler says: %s", message);
    if (!strstr(message, "Insufficient " RESOURCE_PREFIX))
        report_fix(work->report, "it is not FPGAs that are lacking; follow that message");
    else if (work->inventory->devices.value)
        report_fix(work->report, "if a card has only just become free, wait a few seconds; else "
                                 "follow the other reasons in that message");
    else if (has_other_reasons(message))
        report_fix(work->report, "nodes without cards count as insufficient too, so follow the "
                                 "other reasons in that message; else the cards are busy, or "
                                 "their agent is down");
    else
        report_fix(work->report, "the cards are busy, or their agent is down; wait, or have an "
                                 "administrator run this command, which then shows who has them");
}

void explain_devices(struct explanation *work)
{
    if (work->node[0]) {
        report_given_devices(work);
        return;
    }

    bool were_read = explain_devices_were_read(work);
    for (size_t i = 0; were_read && i < work->need_count; i++) {
        AUTO_SEARCH struct search search = search_devices(work, &work->needs[i]);

        report_stock(&search);
    }
    report_scheduler(work);
}
