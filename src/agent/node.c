#include "node.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

struct node {
    char uid[40];
    char annotated_mode[64];
    json_t *allocatable;
};

bool agent_is_mode(const char *text)
{
    return text_equal(text, MODE_AF) || text_equal(text, MODE_REGION) ||
           text_equal(text, MODE_REGIONDEVEL);
}

static void *compact_node(json_t *object, void *context)
{
    struct node *node = xcalloc(1, sizeof *node);

    (void)context;
    TEXT_COPY(node->uid, JSON_TEXT_AT(object, "metadata", "uid"));
    TEXT_COPY(node->annotated_mode,
              JSON_TEXT_AT(object, "metadata", "annotations", ANNOTATION_NODE_MODE));
    node->allocatable = json_incref(JSON_AT(object, "status", "allocatable"));
    return node;
}

static void free_node(void *item)
{
    struct node *node = item;

    json_decref(node->allocatable);
    free(node);
}

/* A typing mistake must not move every idle card to another name, so the mode stays. */
static void report_bad_mode(const struct agent *agent, const struct node *node)
{
    const struct kube_subject subject = { "v1", "Node", NULL, agent->options->node_name,
                                          node->uid };

    log_warning("ignoring the node's mode annotation", LOG_TEXT("value", node->annotated_mode));
    kube_events_record(agent->events, &subject, KUBE_EVENT_WARNING, "InvalidFpgaMode",
                       "Ignoring " ANNOTATION_NODE_MODE "=%s: use af, region or regiondevel",
                       node->annotated_mode);
}

static void apply_mode(struct agent *agent, const struct node *node)
{
    const char *mode = node->annotated_mode[0] ? node->annotated_mode : agent->options->mode;

    if (!agent_is_mode(mode)) {
        report_bad_mode(agent, node);
        mode = agent->mode[0] ? agent->mode : agent->options->mode;
    }
    if (!text_equal(mode, agent->mode))
        log_info("mode set", LOG_TEXT("mode", mode));
    TEXT_COPY(agent->mode, mode);
}

static void on_change(const char *key, const void *old_item, const void *new_item, void *context)
{
    const struct node *before = old_item;
    const struct node *node = new_item;
    struct agent *agent = context;

    (void)key;
    if (!node)
        return;

    LOCK_SCOPE(&agent->lock);
    if (!before || !text_equal(before->annotated_mode, node->annotated_mode))
        apply_mode(agent, node);
    TEXT_COPY(agent->node_uid, node->uid);
    json_decref(agent->allocatable);
    agent->allocatable = json_incref(node->allocatable);
    agent_wake(agent);
}

struct kube_informer *node_watch(struct agent *agent)
{
    AUTO_FREE char *selector = xasprintf("metadata.name=%s", agent->options->node_name);
    const struct kube_informer_options options = {
        .target = { &kube_nodes, .field_selector = selector },
        .compact = compact_node,
        .free_item = free_node,
        .changed = on_change,
        .context = agent,
    };

    return kube_informer_start(agent->client, &options);
}
