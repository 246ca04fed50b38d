#include "fleet.h"

#include "availability.h"
#include "jobs.h"
#include "pool_plan.h"

#include <kubefpga/base/text.h>

#define BY_NODE "node"

struct fleet {
    struct controller *controller;
    struct kube_informer *nodes;
    struct kube_informer *devices;
    pthread_mutex_t builds_lock;
    struct builds builds;
    pthread_mutex_t survey_lock;
    struct survey survey;
    bool is_surveying; /* so `survey` may be about to change */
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
    unsigned changes = is_down(before) != is_down(after) ? CHANGED_NODE_HEALTH : 0;

    if (!before || !after || !node_same_steady_labels(before, after))
        changes |= CHANGED_NODE | CHANGED_SELECTION;
    else if (!node_equal(before, after))
        changes |= CHANGED_NODE | CHANGED_PASSING_LABEL;
    jobs_notify(fleet->controller, changes, name);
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

static unsigned update_builds(struct fleet *fleet, const struct device *before,
                              const struct device *after)
{
    LOCK_SCOPE(&fleet->builds_lock);
    const struct builds_news news = builds_update(&fleet->builds, before, after);

    return (news.rejected ? CHANGED_REJECTIONS : 0) | (news.proven ? CHANGED_PROOFS : 0);
}

static bool changes_survey_by_load(struct fleet *fleet, const struct device *before,
                                   const struct device *after)
{
    static const struct survey unknown;

    LOCK_SCOPE(&fleet->survey_lock);
    return survey_minds_load(fleet->is_surveying ? &unknown : &fleet->survey, before, after);
}

static unsigned changes_between(struct fleet *fleet, const struct device *before,
                                const struct device *after)
{
    if (!before || !after)
        return CHANGED_DEVICE | CHANGED_SUPPLY | CHANGED_STORE;

    enum device_difference difference = device_compare(before, after);
    if (difference == DEVICE_SAME)
        return 0;
    return (difference == DEVICE_DIFFERS_IN_USE ? CHANGED_USE : CHANGED_DEVICE) |
           (supply_differs(before, after) ? CHANGED_SUPPLY : 0) |
           (survey_is_affected(before, after) ? CHANGED_STORE : 0) |
           (changes_survey_by_load(fleet, before, after) ? CHANGED_LOADED : 0) |
           (pool_minds_use(before, after) ? CHANGED_MEMBER : 0) |
           (text_equal(before->reserved_for, after->reserved_for) ? 0 : CHANGED_RESERVATION);
}

static void on_device_change(const char *name, const void *before, const void *after, void *context)
{
    struct fleet *fleet = context;
    unsigned changes = changes_between(fleet, before, after);

    (void)name;
    if (!changes)
        return;
    fleet->controller->device_count += !before - !after;

    /* Grants that stand on other nodes carry the list of rejected builds. */
    jobs_notify(fleet->controller, update_builds(fleet, before, after), NULL);
    if (after)
        jobs_notify(fleet->controller, changes, node_of(after));
    if (before && !(after && text_equal(node_of(before), node_of(after))))
        jobs_notify(fleet->controller, changes, node_of(before));
}

struct fleet *fleet_start(struct controller *controller)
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
    pthread_mutex_lock(&fleet->survey_lock);
    fleet->is_surveying = true;
    pthread_mutex_unlock(&fleet->survey_lock);

    AUTO_FLEET_VIEW struct fleet_view view = fleet_view(fleet, NULL);
    struct survey fresh = survey_of(declared, view.nodes, view.count);

    pthread_mutex_lock(&fleet->survey_lock);
    AUTO_SURVEY struct survey stale = fleet->survey;
    fleet->survey = fresh;
    fleet->is_surveying = false;
    pthread_mutex_unlock(&fleet->survey_lock);

    if (!survey_equal(&stale, &fresh))
        jobs_notify(fleet->controller, CHANGED_SURVEY, NULL);
}
