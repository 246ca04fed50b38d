/*
 * A pod that has a node concerns only that one. For a pod without, the API server is asked for the
 * devices that fit it, and then for those of them that may be free, and a few of their nodes are
 * read whole. Each question takes in more than the rules let pass, never less. So where an answer
 * is short enough for all of its nodes to be read, the steps know as much as from the whole
 * cluster, and where it is not, they are told.
 */
#include "explain_sample.h"

#include "explain_search.h"

#include <kubefpga/objects/labels.h>

#define IDLE ",status.healthy=true,status.holder.uid="

enum {
    /* A cluster of no more than this is read whole. */
    SMALL_NODES = 100,
    SMALL_DEVICES = 400,

    /* Of the answer to one question. */
    MOST_OBJECTS = 64,
    MOST_NODES = 16,
    NODES_OF_LONGER_ANSWER = 4,

    AFU_ID_DIGITS = 32,
};

/* From worst to best. */
enum answer_kind {
    ANSWER_PARTIAL,  /* some of its nodes were left out, or it could not be had */
    ANSWER_COMPLETE, /* all of its nodes were taken */
    ANSWER_EMPTY,
};

struct sampling {
    struct kube_client *client;
    struct explain_sample *sample;
    json_t *nodes;                /* its keys are those that were taken */
    json_t *answers;              /* by selector, since a workload's pods ask the same */
    struct error devices_failure; /* of any request for them */
};

static const struct pick_field node_name_field[] = { { PICK_KEY("nodeName") }, { 0 } };
static const struct pick_field device_node_fields[] = {
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = node_name_field },
    { 0 },
};

/* By node, how many of these devices or Nodes are its. */
static json_t *count_by_node(const json_t *objects)
{
    json_t *counts = json_object();

    JSON_EACH (object, objects) {
        const char *node =
            json_string_value(JSON_AT(object, "spec", "nodeName")) ?: OBJECT_NAME(object);

        json_object_set_new(counts, node,
                            json_integer(json_integer_value(json_object_get(counts, node)) + 1));
    }
    return counts;
}

/* Those with the most devices first, since all of a pod's must be on one. */
static void take_best(json_t *nodes, json_t *counts, size_t wanted)
{
    for (; wanted > 0 && json_object_size(counts) > 0; wanted--) {
        const char *best = NULL;
        json_int_t most = 0;
        const char *node;
        const json_t *count;

        json_object_foreach (counts, node, count) {
            if (json_integer_value(count) > most) {
                most = json_integer_value(count);
                best = node;
            }
        }
        json_object_set_new(nodes, best, json_true());
        json_object_del(counts, best);
    }
}

static enum answer_kind ask(struct sampling *sampling, const struct kube_target *target)
{
    const char *selector = target->label_selector ?: target->field_selector;
    const json_t *known = json_object_get(sampling->answers, selector);
    AUTO_SEEN struct seen found = { 0 };
    enum answer_kind answer = ANSWER_PARTIAL;

    if (known)
        return (enum answer_kind)json_integer_value(known);

    unsigned limit = target->resource == &kube_nodes ? MOST_NODES : MOST_OBJECTS;
    bool has_all = seen_list_first(&found, sampling->client, target, limit) == 0;
    json_auto_t *counts = count_by_node(found.value);

    if (!found.value && target->resource == &kube_fpga_devices)
        sampling->devices_failure = found.failure;
    if (has_all && json_object_size(counts) <= MOST_NODES)
        answer = json_object_size(counts) > 0 ? ANSWER_COMPLETE : ANSWER_EMPTY;
    take_best(sampling->nodes, counts,
              answer == ANSWER_PARTIAL ? NODES_OF_LONGER_ANSWER : MOST_NODES);
    json_object_set_new(sampling->answers, selector, json_integer(answer));
    return answer;
}

/* The selector is both parts joined, each of whose terms begins with a comma. */
static enum answer_kind ask_for_devices(struct sampling *sampling, const char *terms,
                                        const char *more_terms)
{
    AUTO_FREE char *selector = xasprintf("%s%s", terms, more_terms);
    const struct kube_target target = {
        &kube_fpga_devices,
        .field_selector = selector + (selector[0] == ','),
        .may_lag = true,
        .fields = { device_node_fields },
    };

    return ask(sampling, &target);
}

/* Whether every node that the pod's nodeSelector lets it have was taken. */
static bool take_selected_nodes(struct sampling *sampling, const json_t *pod)
{
    AUTO_BUFFER struct buffer selector = { 0 };
    json_t *labels = JSON_AT(pod, "spec", "nodeSelector");
    struct kube_target target = { &kube_nodes, .metadata_only = true, .may_lag = true };
    const char *key;
    const json_t *value;

    json_object_foreach (labels, key, value)
        buffer_printf(&selector, "%s%s=%s", selector.length > 0 ? "," : "", key,
                      json_text_or_empty(value));
    if (selector.length == 0)
        return false;
    target.label_selector = buffer_text(&selector);
    if (ask(sampling, &target) != ANSWER_PARTIAL)
        return true;

    /* Many of those may have no card. A node that lacks this label may have one all the same. */
    buffer_append_text(&selector, "," LABEL_NODE_MODE);
    target.label_selector = buffer_text(&selector);
    ask(sampling, &target);
    return false;
}

/* Selectors for the devices that could serve one build, each narrower than the one before. */
struct terms {
    struct buffer interface;
    struct buffer mode;
    struct buffer function;
};

static void terms_release(struct terms *terms)
{
    buffer_release(&terms->interface);
    buffer_release(&terms->mode);
    buffer_release(&terms->function);
}

static struct terms terms_of(const struct explanation *work, const struct need *need,
                             const struct mapping_build *build)
{
    struct terms terms = { 0 };

    if (build->interface_id[0])
        buffer_printf(&terms.interface, ",status.interfaceId=%s", build->interface_id);
    /* A selector cannot say "or", so it rules the other modes out. */
    buffer_append_text(&terms.mode, buffer_text(&terms.interface));
    for (enum node_mode mode = NODE_MODE_NONE + 1; node_mode_name(mode)[0]; mode++) {
        if (!search_mode_fits(work, need, mode))
            buffer_printf(&terms.mode, ",status.mode!=%s", node_mode_name(mode));
    }
    buffer_append_text(&terms.function, buffer_text(&terms.mode));
    /* A port that holds an AOCX does not show that one's hash as its AFU ID. */
    if (need->mapping->mode == MAPPING_MODE_AF && strlen(build->afu_id) <= AFU_ID_DIGITS)
        buffer_printf(&terms.function, ",status.afuId=%s", build->afu_id);
    return terms;
}

/* Whether every node was taken on which one of these devices may be free for the namespace. */
static bool take_free(struct sampling *sampling, const char *fitting, const char *namespace)
{
    AUTO_FREE char *idle_and_own = xasprintf(IDLE ",status.reservedFor=%s", namespace);
    bool has_open =
        ask_for_devices(sampling, fitting, IDLE ",status.reservedFor=") != ANSWER_PARTIAL;
    bool has_own = ask_for_devices(sampling, fitting, idle_and_own) != ANSWER_PARTIAL;

    if (!has_open || !has_own)
        return false;
    /* Cards are short, so those that could be freed or mended are worth naming. */
    ask_for_devices(sampling, fitting, IDLE ",status.reservedFor!=");
    ask_for_devices(sampling, fitting, ",status.healthy=false");
    return true;
}

static void take_for_build(struct sampling *sampling, const struct explanation *work,
                           const struct terms *terms, bool has_selected)
{
    const char *fitting = buffer_text(&terms->function);
    const char *const nearest[] = { buffer_text(&terms->mode), buffer_text(&terms->interface), "" };
    enum answer_kind answer = ask_for_devices(sampling, fitting, "");

    if (answer == ANSWER_PARTIAL && !has_selected) {
        sampling->sample->lacks_fitting = true;
        sampling->sample->lacks_free |= !take_free(sampling, fitting, work->namespace);
    }
    /* A faulty port still offers its function, but shows another AFU ID. */
    if (answer != ANSWER_PARTIAL && !has_selected && terms->function.length > terms->mode.length)
        sampling->sample->lacks_fitting |=
            ask_for_devices(sampling, nearest[0], ",status.healthy=false") == ANSWER_PARTIAL;
    /* Where none fits, some of those that come nearest show why. */
    for (size_t i = 0; answer == ANSWER_EMPTY && i < ARRAY_SIZE(nearest); i++)
        answer = ask_for_devices(sampling, nearest[i], "");
}

static void take_for_need(const struct explanation *work, const struct need *need, void *context)
{
    struct sampling *sampling = context;
    bool has_selected = take_selected_nodes(sampling, work->pod);

    for (size_t i = 0; i < need->mapping->build_count; i++) {
        __attribute__((cleanup(terms_release))) struct terms terms =
            terms_of(work, need, &need->mapping->builds[i]);

        take_for_build(sampling, work, &terms, has_selected);
    }
}

static bool are_more_than(int64_t few, const struct kube_resource *resource,
                          struct kube_client *client, struct error *failure)
{
    const struct kube_target target = { resource, .metadata_only = true };
    AUTO_SEEN struct seen first = { 0 };
    int64_t others = seen_list_first(&first, client, &target, 1);

    *failure = first.failure;
    return others >= few;
}

static void fetch_nodes(struct explain_snapshot *snapshot, struct kube_client *client,
                        json_t *nodes)
{
    inventory_fetch_in_full(&snapshot->inventory, client, nodes, snapshot->sample.is_taken);
    install_fetch_on(&snapshot->install, client, nodes, snapshot->sample.is_taken);
}

/* A list of no nodes takes no request, and so does not show that it would have been refused. */
static void copy_failure(struct seen *seen, const struct error *failure)
{
    if (!failure->text[0] || json_array_size(seen->value) > 0)
        return;
    seen_release(seen);
    seen->failure = *failure;
}

static void take_for_pods(struct sampling *sampling, const struct explain_snapshot *snapshot)
{
    JSON_EACH (pod, snapshot->pods.value) {
        if (!JSON_AT(pod, "spec", "nodeName"))
            explain_each_need(snapshot, pod, take_for_need, sampling);
    }
    if (json_array_size(snapshot->pods.value) == 0)
        explain_each_need(snapshot, NULL, take_for_need, sampling);
}

/* False if a pod has none yet, or there is only a template. */
static bool take_own_nodes(json_t *nodes, const json_t *pods)
{
    bool all_have_one = json_array_size(pods) > 0;

    JSON_EACH (pod, pods) {
        const char *node = JSON_TEXT_AT(pod, "spec", "nodeName");

        all_have_one &= node[0] != '\0';
        if (node[0])
            json_object_set_new(nodes, node, json_true());
    }
    return all_have_one;
}

void sample_fetch_nodes(struct explain_snapshot *snapshot, struct kube_client *client,
                        bool every_node)
{
    json_auto_t *nodes = json_object();
    json_auto_t *answers = json_object();
    struct sampling sampling = { client, &snapshot->sample, nodes, .answers = answers };
    struct error nodes_failure = { 0 };
    bool many_devices =
        are_more_than(SMALL_DEVICES, &kube_fpga_devices, client, &sampling.devices_failure);
    bool many_nodes = are_more_than(SMALL_NODES, &kube_nodes, client, &nodes_failure);
    bool needs_one = take_own_nodes(nodes, snapshot->pods.value) && json_object_size(nodes) == 1;

    /* Each node takes three requests, so for a wide workload too a list of all is cheaper. */
    if (every_node || !(many_devices || many_nodes) || json_object_size(nodes) > MOST_NODES) {
        fetch_nodes(snapshot, client, needs_one ? nodes : NULL);
        return;
    }
    if (!sampling.devices_failure.text[0])
        take_for_pods(&sampling, snapshot);
    snapshot->sample.is_taken = true;
    snapshot->sample.node_count = json_object_size(nodes);
    fetch_nodes(snapshot, client, nodes);
    copy_failure(&snapshot->inventory.devices, &sampling.devices_failure);
    copy_failure(&snapshot->inventory.nodes, &nodes_failure);
}
