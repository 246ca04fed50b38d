#include "node.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>
#include <kubefpga/objects/serving.h>

size_t node_find_taint(const json_t *taints)
{
    size_t index = 0;

    while (index < json_array_size(taints) &&
           !text_equal(JSON_TEXT_AT(json_array_get(taints, index), "key"), TAINT_REPROGRAMMING))
        index++;
    return index;
}

struct node *node_from_json(const json_t *object)
{
    const json_t *taints = JSON_AT(object, "spec", "taints");
    AUTO_BUFFER struct buffer labels = { 0 };
    const char *key;
    const json_t *value;

    json_object_foreach (JSON_AT(object, "metadata", "labels"), key, value) {
        const char *text = json_text_or_empty(value);

        buffer_append(&labels, key, strlen(key) + 1);
        buffer_append(&labels, text, strlen(text) + 1);
    }

    struct node *node = xmalloc(sizeof *node + labels.length);
    node->tainted = node_find_taint(taints) < json_array_size(taints);
    node->down = node_is_down(object);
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

bool node_equal(const struct node *a, const struct node *b)
{
    return a->tainted == b->tainted && a->down == b->down && a->labels_size == b->labels_size &&
           memcmp(a->labels, b->labels, a->labels_size) == 0;
}
