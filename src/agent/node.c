#include "parts.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

static void *compact_node(json_t *object, void *context)
{
    struct own_node *node = xcalloc(1, sizeof *node);

    (void)context;
    TEXT_COPY(node->uid, JSON_TEXT_AT(object, "metadata", "uid"));
    TEXT_COPY(node->annotated_mode,
              JSON_TEXT_AT(object, "metadata", "annotations", ANNOTATION_NODE_MODE));
    node->allocatable = json_incref(JSON_AT(object, "status", "allocatable"));
    return node;
}

static void free_node(void *item)
{
    struct own_node *node = item;

    json_decref(node->allocatable);
    free(node);
}

/* False if the broker has a mode already. */
static bool propose_default(const struct wiring *wiring)
{
    const struct port_event event = { PORT_MODE_PROPOSED, .mode = wiring->default_mode };

    return broker_step(wiring->broker, event, &(struct error){ 0 }) == 0;
}

static void report_bad_mode(const struct wiring *wiring, const struct own_node *node)
{
    const struct kube_subject subject = { "v1", "Node", NULL, wiring->node_name, node->uid };

    log_warning("ignoring the node's mode annotation", LOG_TEXT("value", node->annotated_mode));
    kube_events_record(wiring->links.events, &subject, KUBE_EVENT_WARNING, "InvalidFpgaMode",
                       "Ignoring " ANNOTATION_NODE_MODE "=%s: use af, region or regiondevel",
                       node->annotated_mode);
}

static void on_change(const char *key, const void *old_item, const void *new_item, void *context)
{
    const struct own_node *before = old_item;
    const struct own_node *node = new_item;
    const struct wiring *wiring = context;

    (void)key;
    if (node && (!before || !text_equal(before->annotated_mode, node->annotated_mode))) {
        enum node_mode mode =
            node->annotated_mode[0] ? node_mode_parse(node->annotated_mode) : wiring->default_mode;

        if (mode == NODE_MODE_NONE) {
            /* A typing mistake must not move every idle card to another name, so the mode stays. */
            report_bad_mode(wiring, node);
            propose_default(wiring);
        } else {
            log_info("mode set", LOG_TEXT("mode", node_mode_name(mode)));
            broker_step(wiring->broker, (struct port_event){ PORT_MODE_SET, .mode = mode },
                        &(struct error){ 0 });
        }
    }
    wiring->links.survey_now(wiring->links.context);
}

void node_fall_back_on_flag(const struct wiring *wiring)
{
    if (propose_default(wiring))
        log_warning("cannot read the node's mode annotation yet",
                    LOG_TEXT("mode", node_mode_name(wiring->default_mode)));
}

struct kube_informer *node_watch(struct wiring *wiring)
{
    AUTO_FREE char *selector = xasprintf("metadata.name=%s", wiring->node_name);
    const struct kube_informer_options options = {
        .target = { &kube_nodes, .field_selector = selector },
        .compact = compact_node,
        .free_item = free_node,
        .changed = on_change,
        .context = wiring,
    };

    return kube_informer_start(wiring->client, &options);
}
