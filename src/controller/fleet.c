#include "fleet.h"

#include "availability.h"
#include "jobs.h"

#include <kubefpga/base/text.h>

#define BY_NODE "node"

struct fleet {
    const struct controller *controller;
    struct kube_informer *nodes;
    struct kube_informer *devices;
    pthread_mutex_t builds_lock;
    struct builds builds;
    pthread_mutex_t survey_lock;
    struct survey survey;
};

static void *compact_node(json_t *object, void *context)
{
    (void)context;
    return node_from_json(object);
}

static void free_node(void *node)
{
    node_free(node);
}

static bool is_down(const struct node *node)
{
    return node && node->down;
}

static void on_node_change(const char *name, const void *before, const void *after, void *context)
{
    const struct fleet *fleet = context;

    if (!before || !after || !node_equal(before, after))
        jobs_notify(fleet->controller, CHANGED_NODE, name);
    if (is_down(before) != is_down(after))
        jobs_notify(fleet->controller, CHANGED_NODE_HEALTH, name);
}

static void *compact_device(json_t *object, void *context)
{
    (void)context;
    return device_from_json(object);
}

static void free_device(void *device)
{
    device_free(device);
}

static const char *node_of(const void *device)
{
    return ((const struct device *)device)->node;
}

static void on_device_change(const char *name, const void *before, const void *after, void *context)
{
    struct fleet *fleet = context;

    (void)name;
    pthread_mutex_lock(&fleet->builds_lock);
    bool rejections_changed = builds_update(&fleet->builds, before, after);
    pthread_mutex_unlock(&fleet->builds_lock);

    if (before)
        jobs_notify(fleet->controller, CHANGED_DEVICE, node_of(before));
    if (after)
        jobs_notify(fleet->controller, CHANGED_DEVICE, node_of(after));
    if (!before || !after || supply_differs(before, after))
        jobs_notify(fleet->controller, CHANGED_SUPPLY, NULL);
    if (!before || !after || survey_is_affected(before, after))
        jobs_notify(fleet->controller, CHANGED_STORE, NULL);
    /* Grants that stand on other nodes carry the list of rejected builds. */
    if (rejections_changed)
        jobs_notify(fleet->controller, CHANGED_REJECTIONS, NULL);
}

struct fleet *fleet_start(const struct controller *controller)
{
    struct fleet *fleet = xmalloc(sizeof *fleet);
    const struct kube_informer_options nodes = {
        .target = { &kube_nodes, .fields = { node_fields } },
        .compact = compact_node,
        .free_item = free_node,
        .changed = on_node_change,
        .context = fleet,
    };
    const struct kube_informer_options devices = {
        .target = { .resource = &kube_fpga_devices },
        .compact = compact_device,
        .free_item = free_device,
        .indexes = { { BY_NODE, node_of } },
        .changed = on_device_change,
        .context = fleet,
    };

    *fleet = (struct fleet){
        .controller = controller,
        .builds_lock = PTHREAD_MUTEX_INITIALIZER,
        .survey_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    fleet->nodes = kube_informer_start(controller->client, &nodes);
    fleet->devices = kube_informer_start(controller->client, &devices);
    return fleet;
}

void fleet_stop(struct fleet *fleet)
{
    /* Devices first: a change of theirs may read the nodes. */
    kube_informer_stop(fleet->devices);
    kube_informer_stop(fleet->nodes);
    builds_release(&fleet->builds);
    survey_release(&fleet->survey);
    free(fleet);
}

int fleet_ready(struct fleet *fleet, struct error *why_not)
{
    if (kube_informer_ready(fleet->devices, why_not) < 0)
        return -1;
    return kube_informer_ready(fleet->nodes, why_not);
}

static void add_node(struct fleet_view *view, struct fleet *fleet, const char *name,
                     const void **devices)
{
    struct kube_cached *cached = kube_informer_get(fleet->nodes, name);
    const struct node *node = cached ? cached->item : NULL;

    view->cached_nodes[view->count] = cached;
    view->nodes[view->count++] =
        (struct fleet_node){ name, node, is_down(node), (const struct device **)devices, 0 };
}

struct fleet_view fleet_view(struct fleet *fleet, const char *only)
{
    struct kube_items devices = kube_informer_find(fleet->devices, BY_NODE, only);
    struct fleet_view view = {
        .nodes = xreallocarray(NULL, devices.count + 1, sizeof *view.nodes),
        .cached_nodes = xreallocarray(NULL, devices.count + 1, sizeof(void *)),
        .devices = devices,
    };

    if (only)
        add_node(&view, fleet, only, devices.items);
    for (size_t i = 0; i < devices.count; i++) {
        const char *name = node_of(devices.items[i]);

        if (view.count == 0 || !text_equal(name, view.nodes[view.count - 1].name))
            add_node(&view, fleet, name, &devices.items[i]);
        view.nodes[view.count - 1].count++;
    }
    return view;
}

void fleet_view_release(struct fleet_view *view)
{
    for (size_t i = 0; i < view->count; i++)
        kube_cached_release(view->cached_nodes[i]);
    kube_items_release(&view->devices);
    free(view->cached_nodes);
    free(view->nodes);
}

/* Devices may outlast their Node, and our labels and taint the devices. */
void fleet_queue_every_node(struct fleet *fleet, struct kube_queue *queue)
{
    AUTO_FLEET_VIEW struct fleet_view view = fleet_view(fleet, NULL);
    AUTO_ITEMS struct kube_items nodes = kube_informer_list(fleet->nodes);

    for (size_t i = 0; i < view.count; i++)
        kube_queue_add(queue, view.nodes[i].name);
    for (size_t i = 0; i < nodes.count; i++)
        kube_queue_add(queue, nodes.cached[i]->key);
}

char *fleet_builds(struct fleet *fleet, const char *interface_id, const char *store_id,
                   enum build_verdict verdict)
{
    LOCK_SCOPE(&fleet->builds_lock);
    return builds_list(&fleet->builds, interface_id, store_id, verdict);
}

struct survey fleet_survey(struct fleet *fleet)
{
    LOCK_SCOPE(&fleet->survey_lock);
    return survey_copy(&fleet->survey);
}

void fleet_survey_again(struct fleet *fleet, const struct declarations *declared)
{
    AUTO_FLEET_VIEW struct fleet_view view = fleet_view(fleet, NULL);
    struct survey fresh = survey_of(declared, view.nodes, view.count);

    pthread_mutex_lock(&fleet->survey_lock);
    AUTO_SURVEY struct survey stale = fleet->survey;
    fleet->survey = fresh;
    pthread_mutex_unlock(&fleet->survey_lock);

    if (!survey_equal(&stale, &fresh))
        jobs_notify(fleet->controller, CHANGED_SURVEY, NULL);
}
