/* Which nodes could take the pod, and whether their devices are free. */
#include "explain_steps.h"

#include <kubefpga/objects/labels.h>

#define NODE_OF(device) JSON_TEXT_AT(device, "spec", "nodeName")
#define STATUS_OF(device, field) JSON_TEXT_AT(device, "status", field)

/* What a device must pass to serve a need, in the order in which it is asked. */
enum hurdle {
    HURDLE_INTERFACE,
    HURDLE_MODE,
    HURDLE_FUNCTION,
    HURDLE_NODE,
    HURDLE_AGENT,
    HURDLES_PASSED,
};

/* One need, against every device. */
struct search {
    const struct explanation *work;
    const struct need *need;
    json_t *nodes;        /* by name */
    json_t *ready_agents; /* by node; NULL where that is not known */
    enum hurdle furthest;
    json_t *devices; /* those that got that far */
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
static char *node_obstacle(const struct search *search, const char *name)
{
    const json_t *node = json_object_get(search->nodes, name);
    const json_t *pod = search->work->pod;
    json_t *selector = JSON_AT(pod, "spec", "nodeSelector");
    const char *key;
    json_t *value;

    if (!node || search->work->node[0])
        return NULL;
    json_object_foreach (selector, key, value) {
        if (!json_equal(value, JSON_AT(node, "metadata", "labels", key)))
            return xasprintf("lacks the label %s=%s", key, json_text_or_empty(value));
    }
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
static bool agent_is_down(const struct search *search, const json_t *device)
{
    const json_t *node = json_object_get(search->nodes, NODE_OF(device));
    const char *offered =
        JSON_TEXT_AT(node, "status", "allocatable", search->need->mapping->resource.text);

    if (search->ready_agents && !json_object_get(search->ready_agents, NODE_OF(device)))
        return true;
    return !search->ready_agents && node && !reading_device_trouble(device) &&
           (!offered[0] || text_equal(offered, "0"));
}

static bool mode_serves(const struct need *need, const char *mode)
{
    return text_equal(mode, mapping_mode_name(need->mapping->mode)) ||
           (need->mapping->mode == MAPPING_MODE_REGION && need->whole_cards &&
            text_equal(mode, MODE_REGIONDEVEL));
}

static enum hurdle first_hurdle(const struct search *search, const json_t *device)
{
    const struct mapping *mapping = search->need->mapping;

    if (!text_equal(STATUS_OF(device, "interfaceId"), mapping->interface_id))
        return HURDLE_INTERFACE;
    /* A grant stands whatever has become of the FpgaRegion that allowed it. */
    if (!mode_serves(search->need, STATUS_OF(device, "mode")) &&
        !(explain_pod_holds(search->work, device) && JSON_AT(device, "spec", "grant")))
        return HURDLE_MODE;
    /* A faulty port shows no true AFU ID, but keeps its resource name. */
    if (mapping->mode == MAPPING_MODE_AF &&
        !text_equal(STATUS_OF(device, "resource"), mapping->resource.text))
        return HURDLE_FUNCTION;

    AUTO_FREE char *obstacle = node_obstacle(search, NODE_OF(device));
    if (obstacle)
        return HURDLE_NODE;
    return agent_is_down(search, device) ? HURDLE_AGENT : HURDLES_PASSED;
}

static struct search search_devices(const struct explanation *work, const struct need *need)
{
    struct search search = {
        .work = work,
        .need = need,
        .nodes = json_object(),
        .ready_agents = reading_ready_agents(&work->snapshot->install),
        .devices = json_array(),
    };

    JSON_EACH (node, work->snapshot->nodes.value)
        json_object_set(search.nodes, OBJECT_NAME(node), node);
    JSON_EACH (device, work->snapshot->devices.value) {
        if (work->node[0] && !text_equal(NODE_OF(device), work->node))
            continue;

        enum hurdle hurdle = first_hurdle(&search, device);
        if (hurdle > search.furthest) {
            search.furthest = hurdle;
            json_array_clear(search.devices);
        }
        if (hurdle == search.furthest)
            json_array_append(search.devices, device);
    }
    return search;
}

static void search_release(struct search *search)
{
    json_decref(search->nodes);
    json_decref(search->ready_agents);
    json_decref(search->devices);
}
#define AUTO_SEARCH __attribute__((cleanup(search_release)))

/* Says what each device that got furthest has instead of what is needed. */
static void list_shortfalls(const struct search *search, struct listing *listing)
{
    JSON_EACH (device, search->devices) {
        const char *node = NODE_OF(device);
        AUTO_FREE char *obstacle = node_obstacle(search, node);

        if (search->furthest == HURDLE_INTERFACE)
            listing_add(listing, "%s", STATUS_OF(device, "interfaceId"));
        else if (search->furthest == HURDLE_MODE)
            listing_add(listing, "%s is in mode %s", node, STATUS_OF(device, "mode"));
        else if (search->furthest == HURDLE_FUNCTION)
            listing_add(listing, "%s", STATUS_OF(device, "afuId"));
        else if (search->furthest == HURDLE_NODE)
            listing_add(listing, "%s %s", node, obstacle);
        else
            listing_add(listing, "%s", node);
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
    const struct mapping *mapping = search->need->mapping;
    AUTO_FREE char *nobody =
        work->node[0] ? xasprintf("node %s has no", work->node) : xstrdup("no node has a");
    AUTO_LISTING struct listing unseen = { 0 };

    list_nodes_without_agent(search, &unseen);
    if (listing_count(&unseen) > 0) {
        report_add(work->report, FINDING_FAILED,
                   "no card with interface %s has been found, and the agent is not running on %s",
                   mapping->interface_id, listing_text(&unseen));
        advise_on_agent(work);
    } else if (others[0]) {
        report_add(work->report, FINDING_FAILED, "%s card with interface %s; the cards have %s",
                   nobody, mapping->interface_id, others);
        report_fix(work->report,
                   "correct interfaceId in mapping %s and create the pod again, or add such a card",
                   mapping->name);
    } else if (search->ready_agents && json_object_size(search->ready_agents) == 0) {
        report_add(work->report, FINDING_FAILED, "no agent is running, so no card has been found");
        advise_on_agent(work);
    } else {
        report_add(work->report, FINDING_FAILED, "%s card with interface %s, nor any other FPGA",
                   nobody, mapping->interface_id);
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
                   NODE_OF(json_array_get(search->devices, 0)), mode);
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
                   mapping->afu_id, list);
        report_fix(report, "load it with kubefpga program, or use mode region to have it loaded");
        break;
    case HURDLE_NODE:
        report_add(report, FINDING_FAILED, "the pod cannot go where the cards are: %s", list);
        if (strstr(list, TAINT_REPROGRAMMING))
            report_fix(report, "wait: that taint goes once a card there has changed its function");
        else
            report_fix(report, "change the pod's nodeSelector or tolerations, or the node");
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
    const json_t *unavailable = reading_condition(mapping, "Available", "False");
    const char *why_not = seen_why_not(&work->snapshot->devices);

    if (unavailable) {
        report_add(work->report, FINDING_FAILED,
                   "cannot read FpgaDevices (%s), but the status of %s says: %s", why_not,
                   need->mapping->name, JSON_TEXT_AT(unavailable, "message"));
        report_fix(work->report, "check the mapping's IDs and mode with an administrator, to whom "
                                 "this command shows the cards");
    } else if (reading_condition(mapping, "Available", "True")) {
        report_add(work->report, FINDING_OK, "by the status of %s, %lld device(s) can serve it",
                   need->mapping->name, json_integer_value(JSON_AT(mapping, "status", "devices")));
    } else {
        report_add(work->report, FINDING_UNKNOWN, "cannot read FpgaDevices (%s)", why_not);
    }
}

static bool agent_did_not_answer(const char *start_error)
{
    return strstr(start_error, "endpoint not found") || strstr(start_error, "connection error") ||
           strstr(start_error, "is stopped") || strstr(start_error, "agent is restarting");
}

void explain_nodes(struct explanation *work)
{
    const struct explain_snapshot *snapshot = work->snapshot;

    if (work->started) {
        report_add(work->report, FINDING_OK, "it was scheduled to %s", work->node);
        return;
    }
    if (!snapshot->devices.value && work->node[0]) {
        const char *error = explain_start_error(work);

        if (!agent_did_not_answer(error)) {
            report_add(work->report, FINDING_OK, "it was scheduled to %s", work->node);
            return;
        }
        report_add(work->report, FINDING_FAILED, "the agent on %s did not answer kubelet: %s",
                   work->node, error);
        advise_on_agent(work);
        return;
    }
    for (size_t i = 0; i < work->need_count; i++) {
        AUTO_SEARCH struct search search = search_devices(work, &work->needs[i]);

        if (snapshot->devices.value)
            report_nodes(&search);
        else
            report_nodes_by_mapping(work, &work->needs[i]);
    }
    if (snapshot->devices.value && !snapshot->nodes.value)
        report_add(work->report, FINDING_UNKNOWN, "cannot read the nodes' labels and taints (%s)",
                   seen_why_not(&snapshot->nodes));
}

/* Of each sort, the most devices that one node has, since a pod's must all be on one. */
struct stock {
    json_int_t free;
    json_int_t usable; /* free or held */
    json_int_t present;
    struct listing holders;
    struct listing troubles;
    bool any_unhealthy;
};

static void count_on_node(json_t *counts, const char *sort, const json_t *device, json_int_t *most)
{
    AUTO_FREE char *key = xasprintf("%s %s", sort, NODE_OF(device));
    json_int_t count = json_integer_value(json_object_get(counts, key)) + 1;

    json_object_set_new(counts, key, json_integer(count));
    if (count > *most)
        *most = count;
}

/* False for the further ports of a card that is handed out whole. */
static bool is_own_device(json_t *cards, const json_t *device)
{
    AUTO_FREE char *card = xasprintf("%s/%s", NODE_OF(device), STATUS_OF(device, "pciAddress"));

    if (!text_equal(STATUS_OF(device, "mode"), MODE_REGIONDEVEL))
        return true;
    return !json_object_get(cards, card) && json_object_set_new(cards, card, json_true()) == 0;
}

static void take_stock(const json_t *devices, struct stock *stock)
{
    json_auto_t *counts = json_object();
    json_auto_t *cards = json_object();

    JSON_EACH (device, devices) {
        const json_t *holder = JSON_AT(device, "status", "holder");
        const char *trouble = reading_device_trouble(device);

        if (!is_own_device(cards, device))
            continue;
        count_on_node(counts, "present", device, &stock->present);
        if (trouble) {
            listing_add(&stock->troubles, "%s (%s)", OBJECT_NAME(device), trouble);
            stock->any_unhealthy |= !json_is_true(JSON_AT(device, "status", "healthy"));
            continue;
        }
        count_on_node(counts, "usable", device, &stock->usable);
        if (!holder)
            count_on_node(counts, "free", device, &stock->free);
        else if (JSON_TEXT_AT(holder, "pod")[0])
            listing_add(&stock->holders, "%s/%s", JSON_TEXT_AT(holder, "namespace"),
                        JSON_TEXT_AT(holder, "pod"));
        else
            listing_add(&stock->holders, "a pod that is starting on %s", NODE_OF(device));
    }
}

static void report_stock(const struct search *search)
{
    struct report *report = search->work->report;
    const char *name = search->need->mapping->name;
    unsigned count = search->need->count;
    struct stock stock = { 0 };

    take_stock(search->devices, &stock);
    if (stock.free >= count) {
        report_add(report, FINDING_OK, "%s needs %u, and a node has %lld free", name, count,
                   stock.free);
    } else if (stock.present < count) {
        report_add(report, FINDING_FAILED, "%s needs %u on one node, and none has more than %lld",
                   name, count, stock.present);
        report_fix(report, "ask for fewer, or spread the work over several pods");
    } else {
        if (listing_count(&stock.troubles) > 0) {
            report_add(report, stock.usable < count ? FINDING_FAILED : FINDING_WARNING,
                       "unhealthy or withheld: %s", listing_text(&stock.troubles));
            if (stock.any_unhealthy)
                report_fix(report, "repair or reset the card; after a failed load, also delete "
                                   "its FpgaDevice to have it offered again");
            else
                report_fix(report, "a withheld port is offered once its reason has passed");
        }
        if (stock.usable >= count) {
            report_add(report, FINDING_FAILED,
                       "%s needs %u, and no node has more than %lld free; busy with %s", name,
                       count, stock.free, listing_text(&stock.holders));
            report_fix(report, "wait for one of those pods to end, or delete it");
        }
    }
    listing_release(&stock.holders);
    listing_release(&stock.troubles);
}

static void report_given_devices(const struct explanation *work)
{
    const struct seen *devices = &work->snapshot->devices;
    AUTO_LISTING struct listing given = { 0 };

    JSON_EACH (device, devices->value) {
        if (explain_pod_holds(work, device))
            listing_add(&given, "%s%s", STATUS_OF(device, "id"),
                        reading_device_is_emulated(device) ? " (emulated)" : "");
    }
    if (text_equal(JSON_TEXT_AT(work->pod, "status", "reason"), "UnexpectedAdmissionError")) {
        report_add(work->report, FINDING_FAILED, "kubelet could not give it its devices: %s",
                   JSON_TEXT_AT(work->pod, "status", "message"));
        report_fix(work->report, "create the pod again, since kubelet never retries this");
    } else if (!devices->value) {
        report_add(work->report, FINDING_UNKNOWN, "cannot read FpgaDevices (%s)",
                   seen_why_not(devices));
    } else if (listing_count(&given) > 0) {
        report_add(work->report, FINDING_OK, "it holds %s", listing_text(&given));
    } else if (work->started || text_equal(JSON_TEXT_AT(work->pod, "status", "phase"), "Failed")) {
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
    const json_t *unscheduled = reading_condition(work->pod, "PodScheduled", "False");
    const char *message = JSON_TEXT_AT(unscheduled, "message");

    if (!unscheduled || report_has(work->report, FINDING_FAILED))
        return;
    report_add(work->report, FINDING_FAILED, "the scheduler says: %s", message);
    if (!strstr(message, "Insufficient " RESOURCE_PREFIX))
        report_fix(work->report, "it is not FPGAs that are lacking; follow that message");
    else if (work->snapshot->devices.value)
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
    const struct seen *devices = &work->snapshot->devices;

    if (work->node[0]) {
        report_given_devices(work);
        return;
    }
    if (!devices->value)
        report_add(work->report, FINDING_UNKNOWN, "cannot read FpgaDevices (%s)",
                   seen_why_not(devices));
    for (size_t i = 0; devices->value && i < work->need_count; i++) {
        AUTO_SEARCH struct search search = search_devices(work, &work->needs[i]);

        report_stock(&search);
    }
    report_scheduler(work);
}
