/* Kubelet deletes the node's slices whenever it starts, so this one is watched and made again. */
#include "parts.h"

#include <kubefpga/base/text.h>
#include <kubefpga/kube/queue.h>

enum {
    INFORMER_POLL_MS = 100
};

struct slice {
    const struct node *node;
    char *name;
    char *selector;
    struct kube_queue *queue;
    struct kube_informer *_Atomic informer; /* from the first slice_publish() on */

    pthread_mutex_t lock;
    json_t *wanted;       /* NULL for no slice */
    struct error failure; /* of the last write */
};

static json_t *describe(const struct slice *slice, const json_t *devices, const char *node_uid)
{
    const char *node_name = slice->node->options.name;

    if (!devices)
        return NULL;

    json_t *owner = json_pack("{s:s, s:s, s:s, s:s, s:b}", "apiVersion", "v1", "kind", "Node",
                              "name", node_name, "uid", node_uid, "controller", true);
    json_t *spec = json_pack("{s:s, s:s, s:{s:s, s:i, s:i}, s:o}", "driver", DRA_DRIVER, "nodeName",
                             node_name, "pool", "name", node_name, "generation", 1,
                             "resourceSliceCount", 1, "devices", json_deep_copy(devices));
    return json_pack("{s:s, s:s, s:{s:s, s:[o]}, s:o}", "apiVersion", DRA_API_VERSION, "kind",
                     "ResourceSlice", "metadata", "name", slice->name, "ownerReferences", owner,
                     "spec", spec);
}

static json_t *copy_wanted(struct slice *slice)
{
    LOCK_SCOPE(&slice->lock);
    return json_deep_copy(slice->wanted);
}

static bool is_current(const json_t *stored, const json_t *wanted)
{
    const json_t *has = JSON_AT(stored, "spec", "devices");
    const json_t *wants = JSON_AT(wanted, "spec", "devices");

    /* The API server leaves out an empty list. */
    return json_equal(JSON_AT(stored, "metadata", "ownerReferences"),
                      JSON_AT(wanted, "metadata", "ownerReferences")) &&
           (json_equal(has, wants) || json_array_size(has) + json_array_size(wants) == 0);
}

static int write_slice(struct slice *slice, struct error *err)
{
    const struct node *node = slice->node;
    const struct kube_target target = { &kube_resource_slices, .name = slice->name };
    const struct kube_limits limits = { REQUEST_TIMEOUT_MS, node->stop };
    AUTO(kube_cached_release)
    struct kube_cached *stored = kube_informer_get(slice->informer, slice->name);
    json_auto_t *wanted = copy_wanted(slice);
    json_auto_t *written = NULL;

    if (!wanted)
        return stored ? kube_delete(node->client, &target, NULL, &limits, err) : 0;
    if (!stored) {
        written = kube_create(node->client, &target, wanted, &limits, err);
        return written ? 0 : -1;
    }
    if (is_current(stored->item, wanted))
        return 0;
    json_object_set_new(JSON_AT(wanted, "metadata"), "resourceVersion",
                        json_string(stored->version));
    written = kube_update(node->client, &target, wanted, &limits, err);
    return written ? 0 : -1;
}

static int reconcile(const char *key, void *context, struct error *err)
{
    struct slice *slice = context;

    if (!slice->informer || kube_informer_ready(slice->informer, err) < 0) {
        kube_queue_add_after(slice->queue, key, INFORMER_POLL_MS);
        return 0;
    }

    /* Where the cache was behind, the watch brings the news and with it another try. */
    bool failed =
        write_slice(slice, err) < 0 && err->code != KUBE_CONFLICT && err->code != KUBE_NOT_FOUND;
    if (failed)
        error_wrap(err, "write ResourceSlice %s", slice->name);

    LOCK_SCOPE(&slice->lock);
    slice->failure = failed ? *err : (struct error){ 0 };
    return failed ? -1 : 0;
}

static void on_change(const char *key, const void *before, const void *after, void *context)
{
    const struct slice *slice = context;

    (void)key, (void)before, (void)after;
    kube_queue_add(slice->queue, slice->name);
}

struct slice *slice_new(const struct node *node)
{
    struct slice *slice = xmalloc(sizeof *slice);

    *slice = (struct slice){
        .node = node,
        .name = device_object_name(node->options.name, DRA_DRIVER),
        .selector = xasprintf("spec.nodeName=%s,spec.driver=" DRA_DRIVER, node->options.name),
        .queue = kube_queue_new("slice"),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    kube_queue_start(slice->queue, 1, reconcile, slice);
    return slice;
}

void slice_free(struct slice *slice)
{
    kube_queue_stop(slice->queue);
    if (slice->informer)
        kube_informer_stop(slice->informer);
    kube_queue_free(slice->queue);
    json_decref(slice->wanted);
    free(slice->selector);
    free(slice->name);
    free(slice);
}

/* Takes it over. False if it is no news. */
static bool set_wanted(struct slice *slice, json_t *wanted)
{
    LOCK_SCOPE(&slice->lock);
    bool is_news = wanted != slice->wanted && !json_equal(wanted, slice->wanted);

    json_decref(slice->wanted);
    slice->wanted = wanted;
    return is_news;
}

void slice_publish(struct slice *slice, const json_t *devices, const char *node_uid)
{
    const struct kube_informer_options options = {
        .target = { &kube_resource_slices, .field_selector = slice->selector },
        .changed = on_change,
        .context = slice,
    };

    if (set_wanted(slice, describe(slice, devices, node_uid)))
        kube_queue_add(slice->queue, slice->name);
    if (!slice->informer)
        slice->informer = kube_informer_start(slice->node->client, &options);
}

size_t slice_device_count(struct slice *slice)
{
    AUTO(kube_cached_release)
    struct kube_cached *stored =
        slice->informer ? kube_informer_get(slice->informer, slice->name) : NULL;

    return stored ? json_array_size(JSON_AT(stored->item, "spec", "devices")) : 0;
}

int slice_check(struct slice *slice, struct error *why_not)
{
    if (!slice->informer)
        return error_set(why_not, "the node's ResourceSlice has yet to be written");
    if (kube_informer_ready(slice->informer, why_not) < 0)
        return -1;

    LOCK_SCOPE(&slice->lock);
    return slice->failure.text[0] ? error_set(why_not, "%s", slice->failure.text) : 0;
}
