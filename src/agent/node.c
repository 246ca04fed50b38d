#include "node.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

struct node {
    char uid[40];
    char annotated_mode[64];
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
    return node;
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

static void on_change(const char *key, const void *before, const void *after, void *context)
{
    struct agent *agent = context;
    const struct node *node = after;

    (void)key;
    if (!node || (before && memcmp(before, node, sizeof *node) == 0))
        return;

    LOCK_SCOPE(&agent->lock);
    const char *mode = node->annotated_mode[0] ? node->annotated_mode : agent->options->mode;
    if (!agent_is_mode(mode)) {
        report_bad_mode(agent, node);
        mode = agent->mode[0] ? agent->mode : agent->options->mode;
    }
    if (!text_equal(mode, agent->mode))
        log_info("mode set", LOG_TEXT("mode", mode));
    TEXT_COPY(agent->mode, mode);
    TEXT_COPY(agent->node_uid, node->uid);
    agent_wake(agent);
}

struct kube_informer *node_watch(struct agent *agent)
{
    AUTO_FREE char *selector = xasprintf("metadata.name=%s", agent->options->node_name);
    const struct kube_informer_options options = {
        .target = { &kube_nodes, .field_selector = selector, .metadata_only = true },
        .compact = compact_node,
        .free_item = free,
        .changed = on_change,
        .context = agent,
    };

    return kube_informer_start(agent->client, &options);
}
