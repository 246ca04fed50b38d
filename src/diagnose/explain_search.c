#include "explain_search.h"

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

char *search_node_obstacle(const struct explanation *work, const struct inventory_port *port)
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
    const struct mapping_build *build = &search->need->mapping->builds[0];
    const char *offered = JSON_TEXT_AT(port->node, "status", "allocatable", build->resource.text);

    if (search->ready_agents)
        return !json_object_get(search->ready_agents, port->device->node);
    if (node_mode_traits(port->device->node_mode).by_claims)
        return false;
    return port->node && port->state == DEVICE_OFFERED && (!offered[0] || text_equal(offered, "0"));
}

/* A template does not show whether the webhook will make claims of Intel's names. */
static bool front_end_fits(const struct explanation *work, enum node_mode mode)
{
    return node_mode_traits(mode).by_claims == work->by_claims ||
           (work->is_template && !work->by_claims);
}

bool search_mode_fits(const struct explanation *work, const struct need *need, enum node_mode mode)
{
    return front_end_fits(work, mode) &&
           node_mode_serves(mode, need->mapping->mode, need->whole_cards);
}

static enum hurdle first_hurdle(const struct search *search, const struct inventory_port *port)
{
    /* A grant stands whatever has become of the FpgaRegion that allowed it. */
    bool whole_cards = search->need->whole_cards ||
                       (explain_pod_holds(search->work, port) && port->device->grant.uid[0]);
    enum match match = device_match(port->device, search->need->mapping, whole_cards);

    if (match != MATCH_NOTHING && !front_end_fits(search->work, port->device->node_mode))
        return HURDLE_MODE;
    if (match != MATCH_ALL)
        return (enum hurdle)match;

    AUTO_FREE char *obstacle = search_node_obstacle(search->work, port);
    if (obstacle)
        return HURDLE_SCHEDULER;
    if (port->state == DEVICE_NODE_DOWN)
        return HURDLE_NODE_UP;
    return agent_is_down(search, port) ? HURDLE_AGENT : HURDLES_PASSED;
}

struct search search_devices(const struct explanation *work, const struct need *need)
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

void search_doubt(struct explanation *work, const struct need *need, size_t first)
{
    struct report *report = work->report;
    const json_t *unavailable =
        condition_if(explain_find_mapping(work, need->mapping->name), "Available", "False");

    for (size_t i = first; i < report->count; i++) {
        struct finding *finding = &report->findings[i];

        if (finding->status != FINDING_FAILED)
            continue;

        AUTO_FREE char *message = finding->message;
        finding->message = xasprintf("as far as those %zu nodes show, %s",
                                     work->snapshot->sample.node_count, message);
        finding->status = FINDING_WARNING;
    }
    work->has_doubts = true;
    /* A pod may well be scheduled while no node has its file. */
    if (unavailable && !text_equal(JSON_TEXT_AT(unavailable, "reason"), "NoFile")) {
        report_add(report, FINDING_FAILED, "the status of %s says, of all nodes: %s",
                   need->mapping->name, JSON_TEXT_AT(unavailable, "message"));
        report_fix(report, "follow the warnings above");
    }
}

void search_release(struct search *search)
{
    json_decref(search->ready_agents);
    free(search->ports);
}
