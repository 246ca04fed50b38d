#include "node.h"

#include <kubefpga/base/shared_text.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>
#include <kubefpga/objects/serving.h>

static const struct pick_field metadata_fields[] = {
    { PICK_KEY("labels"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field spec_fields[] = { { PICK_KEY("taints"), .type = PICK_ANY }, { 0 } };

static const struct pick_field status_fields[] = {
    { PICK_KEY("conditions"), .type = PICK_ANY },
    { 0 },
};

const struct pick_field node_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = metadata_fields },
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = spec_fields },
    { PICK_KEY("status"), .type = PICK_OBJECT, .fields = status_fields },
    { 0 },
};

size_t node_find_taint(const json_t *taints)
{
    size_t index = 0;

    while (index < json_array_size(taints) &&
           !text_equal(JSON_TEXT_AT(json_array_get(taints, index), "key"), TAINT_REPROGRAMMING))
        index++;
    return index;
}

bool label_passes(const char *key)
{
    return label_is_ours(key) && !text_equal(key, LABEL_NODE_MODE);
}

static void add_labels(struct node *node, json_t *labels, bool passing)
{
    const char *key;
    const json_t *value;

    json_object_foreach (labels, key, value) {
        if (label_passes(key) != passing)
            continue;

        AUTO_FREE char *label = xasprintf("%s=%s", key, json_text_or_empty(value));
        node->labels[node->label_count++] = text_share(label);
    }
}

struct node *node_from_json(const json_t *object)
{
    const json_t *taints = JSON_AT(object, "spec", "taints");
    json_t *labels = JSON_AT(object, "metadata", "labels");
    struct node *node = xcalloc(1, sizeof *node + json_object_size(labels) * sizeof *node->labels);

    node->tainted = node_find_taint(taints) < json_array_size(taints);
    node->down = node_is_down(object);
    add_labels(node, labels, false);
    node->steady_count = node->label_count;
    add_labels(node, labels, true);
    return node;
}

void node_free(struct node *node)
{
    for (size_t i = 0; i < node->label_count; i++)
        text_unshare(node->labels[i]);
    free(node);
}

bool node_equal(const struct node *a, const struct node *b)
{
    return a->tainted == b->tainted && a->down == b->down && a->label_count == b->label_count &&
           memcmp(a->labels, b->labels, a->label_count * sizeof *a->labels) == 0;
}

bool node_same_steady_labels(const struct node *a, const struct node *b)
{
    return a->steady_count == b->steady_count &&
           memcmp(a->labels, b->labels, a->steady_count * sizeof *a->labels) == 0;
}

const char *node_label(const struct node *node, const char *key)
{
    size_t length = strlen(key);

    for (size_t i = 0; i < node->label_count; i++) {
        if (strncmp(node->labels[i], key, length) == 0 && node->labels[i][length] == '=')
            return node->labels[i] + length + 1;
    }
    return NULL;
}

json_t *node_own_labels(const struct node *node)
{
    json_t *own = json_object();

    for (size_t i = 0; i < node->label_count; i++) {
        size_t length = strcspn(node->labels[i], "=");
        AUTO_FREE char *key = xstrndup(node->labels[i], length);

        if (label_is_ours(key))
            json_object_set_new(own, key, json_string(node->labels[i] + length + 1));
    }
    return own;
}
