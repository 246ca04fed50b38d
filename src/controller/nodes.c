#include "nodes.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/condition.h>
#include <kubefpga/objects/labels.h>

size_t node_find_taint(const json_t *taints)
{
    size_t index = 0;

    while (index < json_array_size(taints) &&
           !text_equal(JSON_TEXT_AT(json_array_get(taints, index), "key"), TAINT_REPROGRAMMING))
        index++;
    return index;
}

static void *compact_node(json_t *object, void *context)
{
    const json_t *taints = JSON_AT(object, "spec", "taints");
    const json_t *ready = condition_find(JSON_AT(object, "status", "conditions"), "Ready");
    AUTO_BUFFER struct buffer labels = { 0 };
    const char *key;
    const json_t *value;

    (void)context;
    json_object_foreach (JSON_AT(object, "metadata", "labels"), key, value) {
        const char *text = json_text_or_empty(value);

        buffer_append(&labels, key, strlen(key) + 1);
        buffer_append(&labels, text, strlen(text) + 1);
    }

    struct node *node = xmalloc(sizeof *node + labels.length);
    node->tainted = node_find_taint(taints) < json_array_size(taints);
    node->down = ready && !text_equal(JSON_TEXT_AT(ready, "status"), "True");
    node->labels_size = labels.length;
    memcpy(node->labels, buffer_text(&labels), labels.length);
    return node;
}

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

const char *node_next_label(const struct node *node, const char *key)
{
    const char *next = key ? after(after(key)) : node->labels;

    return next < node->labels + node->labels_size ? next : NULL;
}

const char *node_label(const struct node *node, const char *wanted)
{
    for (const char *key = node_next_label(node, NULL); key; key = node_next_label(node, key)) {
        if (text_equal(key, wanted))
            return after(key);
    }
    return NULL;
}

static bool same_node(const struct node *a, const struct node *b)
{
    return a && b && a->tainted == b->tainted && a->down == b->down &&
           a->labels_size == b->labels_size && memcmp(a->labels, b->labels, a->labels_size) == 0;
}

static void on_change(const char *name, const void *old_item, const void *new_item, void *context)
{
    if (!same_node(old_item, new_item))
        controller_node_changed(name, context);
}

struct kube_informer *nodes_watch(struct controller *controller)
{
    const struct kube_informer_options options = {
        .target = { .resource = &kube_nodes },
        .compact = compact_node,
        .free_item = free,
        .changed = on_change,
        .context = controller,
    };

    return kube_informer_start(controller->client, &options);
}
