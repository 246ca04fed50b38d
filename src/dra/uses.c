#include "parts.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/kubelet/processes.h>

enum {
    WORKERS = 2,
    LOOK_AGAIN_MS = 5000,
    /* Kubelet lets go of a claim some two seconds after its last process has ended. */
    UNPREPARE_PATIENCE_MS = 10000,
};

/* What is known of one pod that has claims. */
struct pod_record {
    struct claim_uses uses;
    struct error unsettled_because; /* no text once all of its claims are reserved for it */
    int64_t ended_ms;               /* when it was first found with no process, or 0 */
};

struct uses {
    const struct node *node;
    struct pods *pods;
    struct kube_queue *queue;

    pthread_mutex_t lock;
    struct map records; /* by the pod's UID */
};

static void add_use(struct claim_uses *list, const struct claim_use *use)
{
    list->items = xreallocarray(list->items, list->count + 1, sizeof *use);
    list->items[list->count++] = *use;
}

static void free_record(void *item)
{
    struct pod_record *record = item;

    free(record->uses.items);
    free(record);
}

/* Looking up. */

static struct claim_use describe_use(const struct dra_claim *claim, const struct owner *pod,
                                     const char *node_name)
{
    struct claim_use use = { *pod, .is_reserved = dra_claim_is_reserved_for(claim, pod->uid) };

    TEXT_COPY(use.user.resource_claim.name, claim->name);
    TEXT_COPY(use.user.resource_claim.uid, claim->uid);
    for (const struct dra_device *device = claim->devices;
         device < claim->devices + claim->device_count; device++) {
        if (!text_equal(device->pool, node_name))
            continue;
        use.has_admin_access |= device->admin_access;
        use.ports[use.port_count].request = device->request;
        TEXT_COPY(use.ports[use.port_count].device.text, device->name);
        use.port_count++;
    }
    return use;
}

/* Fails only where the API server has given no answer. */
static int read_claim(const struct node *node, const struct owner *pod, const char *name,
                      struct pod_record *record, struct error *err)
{
    const struct kube_target target = { &kube_resource_claims, pod->namespace, name,
                                        .fields = { dra_claim_fields } };
    const struct kube_limits limits = { REQUEST_TIMEOUT_MS, node->stop };
    json_auto_t *object = kube_get(node->client, &target, &limits, err);

    if (!object) {
        error_wrap(err, "read ResourceClaim %s/%s", pod->namespace, name);
        record->unsettled_because = *err;
        return err->code == KUBE_NOT_FOUND || err->code == KUBE_FORBIDDEN ||
                       err->code == KUBE_UNREADABLE
                   ? 0
                   : -1;
    }

    const struct dra_claim claim = dra_claim_from_json(object);
    const struct claim_use use = describe_use(&claim, pod, node->options.name);
    if (use.port_count > 0)
        add_use(&record->uses, &use);
    if (!use.is_reserved)
        error_set(&record->unsettled_because, "ResourceClaim %s is not reserved for pod %s", name,
                  pod->pod);
    return 0;
}

static bool is_settled(struct uses *uses, const char *pod_uid)
{
    LOCK_SCOPE(&uses->lock);
    const struct pod_record *record = map_get(&uses->records, pod_uid);

    return record && !record->unsettled_because.text[0];
}

static void keep_record(struct uses *uses, const char *pod_uid, struct pod_record *fresh)
{
    LOCK_SCOPE(&uses->lock);
    struct pod_record *old = map_get(&uses->records, pod_uid);

    /* Two threads may have looked at once. */
    if (old && !old->unsettled_because.text[0]) {
        free_record(fresh);
        return;
    }
    map_put(&uses->records, pod_uid, fresh);
    if (old)
        free_record(old);
}

/* Kubelet starts no pod while a claim is not reserved for it, so the first such one ends this. */
static int look_up(struct uses *uses, const struct pod *pod, struct error *err)
{
    const struct node *node = uses->node;

    if (is_settled(uses, pod->identity.uid))
        return 0;

    struct pod_record *record = xcalloc(1, sizeof *record);
    if (pod->has_unknown_claims)
        add_use(&record->uses, &(struct claim_use){ .user = pod->identity });
    for (size_t i = 0; i < pod->claim_count && !record->unsettled_because.text[0]; i++) {
        if (read_claim(node, &pod->identity, pod->claims[i], record, err) < 0) {
            free_record(record);
            return -1;
        }
    }
    if (!record->unsettled_because.text[0] && pod->lacks_claim_names)
        error_set(&record->unsettled_because, "pod %s still lacks a claim", pod->identity.pod);
    keep_record(uses, pod->identity.uid, record);
    node->survey_now(node->context);
    return 0;
}

static bool may_use_claims(const struct pod *pod)
{
    return !pod->terminal && pod_has_claims(pod);
}

static int reconcile(const char *pod_uid, void *context, struct error *err)
{
    struct uses *uses = context;
    AUTO_ITEMS struct kube_items found = pods_find(uses->pods, pod_uid);

    if (found.count == 0 || !may_use_claims(found.items[0]))
        return 0;
    if (look_up(uses, found.items[0], err) < 0)
        return -1;
    if (!is_settled(uses, pod_uid))
        kube_queue_add_after(uses->queue, pod_uid, LOOK_AGAIN_MS);
    return 0;
}

struct uses *uses_start(const struct node *node, struct pods *pods)
{
    struct uses *uses = xmalloc(sizeof *uses);

    *uses =
        (struct uses){ node, pods, kube_queue_new("claims"), .lock = PTHREAD_MUTEX_INITIALIZER };
    kube_queue_start(uses->queue, WORKERS, reconcile, uses);
    return uses;
}

void uses_stop(struct uses *uses)
{
    kube_queue_free(uses->queue);
    map_clear(&uses->records, free_record);
    free(uses);
}

/* Surveys. */

/* False if a pod has yet to be looked up. */
static bool queue_new_pods(struct uses *uses)
{
    bool is_complete = pods_are_known(uses->pods);
    AUTO_ITEMS struct kube_items all = pods_find(uses->pods, NULL);

    LOCK_SCOPE(&uses->lock);
    for (size_t i = 0; i < all.count; i++) {
        const struct pod *pod = all.items[i];

        if (may_use_claims(pod) && !map_get(&uses->records, pod->identity.uid)) {
            kube_queue_add(uses->queue, pod->identity.uid);
            is_complete = false;
        }
    }
    return is_complete;
}

static void copy_key(const char *key, void *value, void *keys)
{
    (void)value;
    map_put(keys, key, NULL);
}

static struct map list_recorded_pods(struct uses *uses)
{
    struct map uids = { 0 };

    LOCK_SCOPE(&uses->lock);
    map_each(&uses->records, copy_key, &uids);
    return uids;
}

static enum use_state find_state(struct pods *pods, const char *pod_uid)
{
    if (pods_state(pods, pod_uid) == POD_LIVE)
        return USE_LIVE;
    return kubelet_pod_has_processes(KUBELET_CGROUP_ROOT, pod_uid) ? USE_OUTSTAYING
                                                                   : USE_JUST_ENDED;
}

struct gathering {
    struct uses *uses;
    struct claim_uses found;
};

static void gather_pod(const char *pod_uid, void *value, void *context)
{
    struct gathering *gathering = context;
    struct uses *uses = gathering->uses;
    enum use_state state = find_state(uses->pods, pod_uid);
    int64_t now_ms = clock_monotonic_ms();

    (void)value;
    LOCK_SCOPE(&uses->lock);
    struct pod_record *record = map_get(&uses->records, pod_uid);
    if (state == USE_JUST_ENDED && !record->ended_ms)
        record->ended_ms = now_ms;
    for (size_t i = 0; i < record->uses.count; i++) {
        record->uses.items[i].state = state;
        add_use(&gathering->found, &record->uses.items[i]);
    }
    if (state == USE_JUST_ENDED &&
        (record->uses.count == 0 || now_ms - record->ended_ms >= UNPREPARE_PATIENCE_MS))
        free_record(map_remove(&uses->records, pod_uid));
}

struct claim_uses uses_survey(struct uses *uses)
{
    struct gathering gathering = { uses, .found.is_complete = queue_new_pods(uses) };
    struct map uids = list_recorded_pods(uses);

    map_each(&uids, gather_pod, &gathering);
    map_clear(&uids, NULL);
    return gathering.found;
}

/* For kubelet's calls. */

static int copy_use(struct uses *uses, const char *pod_uid, const struct kubelet_claim *claim,
                    struct claim_use *copy, struct error *err)
{
    LOCK_SCOPE(&uses->lock);
    const struct pod_record *record = map_get(&uses->records, pod_uid);

    for (size_t i = 0; record && i < record->uses.count; i++) {
        const struct claim_use *use = &record->uses.items[i];

        if (use->is_reserved && text_equal(use->user.resource_claim.uid, claim->uid)) {
            *copy = *use;
            return 0;
        }
    }
    if (record && record->unsettled_because.text[0])
        return error_set(err, "%s", record->unsettled_because.text);
    return error_set(err, "ResourceClaim %s with UID %s has no FPGA of this node", claim->name,
                     claim->uid);
}

int uses_find(struct uses *uses, const struct kubelet_claim *claim, const char *preferred_uid,
              struct claim_use *found, struct error *err)
{
    AUTO_ITEMS struct kube_items all = pods_find(uses->pods, NULL);
    bool is_found = false;

    error_set(err,
              "the kubefpga agent has heard of no pod with ResourceClaim %s; check that it can "
              "reach the API server, and that the pod has at most %d claims",
              claim->name, POD_MAX_CLAIMS);
    for (size_t i = 0; i < all.count; i++) {
        const struct pod *pod = all.items[i];

        if (pod->terminal || !pod_names_claim(pod, claim->namespace, claim->name) ||
            (is_found && !text_equal(pod->identity.uid, preferred_uid)))
            continue;
        is_found |= look_up(uses, pod, err) == 0 &&
                    copy_use(uses, pod->identity.uid, claim, found, err) == 0;
    }
    return is_found ? 0 : -1;
}

void uses_note_failure(struct uses *uses, const struct owner *user, enum reason reason)
{
    LOCK_SCOPE(&uses->lock);
    const struct pod_record *record = map_get(&uses->records, user->uid);

    for (size_t i = 0; record && i < record->uses.count; i++) {
        struct claim_use *use = &record->uses.items[i];

        if (text_equal(use->user.resource_claim.uid, user->resource_claim.uid))
            use->last_failure = reason;
    }
}
