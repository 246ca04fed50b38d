#include <kubefpga/frontend/pods.h>

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/broker/locality.h>
#include <kubefpga/objects/dra.h>

enum {
    /* Kubelet's checkpoint goes on naming pods that are gone, at most one for each device. */
    REMEMBERED_DEPARTURES = 256,
    REQUEST_TIMEOUT_MS = 2000,
    SETTLE_RETRY_MS = 5000,
};

struct pods {
    struct kube_client *client;
    char *node_selector;
    struct kube_informer *informer;
    void (*changed)(void *);
    void *context;

    pthread_mutex_t lock;
    char departed[REMEMBERED_DEPARTURES][sizeof((struct owner *)NULL)->uid];
    size_t departure_count;
    int64_t next_settle_ms;
};

/* What is read of a pod beside its identity and its demand. */

static const struct pick_field label_fields[] = { { PICK_KEY("app") },
                                                  { PICK_KEY("name") },
                                                  { 0 } };
static const struct pick_field annotation_fields[] = { { PICK_KEY(LOCALITY_NEAR_ANNOTATION) },
                                                       { 0 } };

static const struct pick_field metadata_fields[] = {
    { PICK_KEY("creationTimestamp") },
    { PICK_KEY("deletionTimestamp") },
    { PICK_KEY("labels"), .type = PICK_OBJECT, .fields = label_fields },
    { PICK_KEY("annotations"), .type = PICK_OBJECT, .fields = annotation_fields },
    { 0 },
};

static const struct pick_field host_path_fields[] = { { PICK_KEY("path"), .selects = true },
                                                      { 0 } };

static const struct pick_field volume_fields[] = {
    { PICK_KEY("hostPath"), .type = PICK_OBJECT, .fields = host_path_fields, .selects = true },
    { 0 },
};

static const struct pick_field spec_fields[] = {
    { PICK_KEY("volumes"), .type = PICK_LIST, .fields = volume_fields },
    { PICK_KEY("resourceClaims"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field status_fields[] = {
    { PICK_KEY("phase") },
    { PICK_KEY("startTime") },
    { PICK_KEY("resourceClaimStatuses"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field further_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = metadata_fields },
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = spec_fields },
    { PICK_KEY("status"), .type = PICK_OBJECT, .fields = status_fields },
    { 0 },
};

static struct owner read_identity(const json_t *pod)
{
    struct owner identity = { 0 };

    TEXT_COPY(identity.namespace, JSON_TEXT_AT(pod, "metadata", "namespace"));
    TEXT_COPY(identity.pod, JSON_TEXT_AT(pod, "metadata", "name"));
    TEXT_COPY(identity.uid, JSON_TEXT_AT(pod, "metadata", "uid"));
    return identity;
}

/* By the labels of the vendors' own manifests. */
static const char *plugin_by_label(const json_t *pod)
{
    const json_t *labels = JSON_AT(pod, "metadata", "labels");

    if (text_equal(JSON_TEXT_AT(labels, "app"), "intel-fpga-plugin"))
        return PLUGIN_OF_INTEL;
    return text_equal(JSON_TEXT_AT(labels, "name"), "device-plugin") ? PLUGIN_OF_AMD : NULL;
}

/* Anyone can set a label, but it takes privilege to mount kubelet's folder. */
static bool mounts_plugin_folder(const json_t *pod)
{
    const json_t *volumes = JSON_AT(pod, "spec", "volumes");

    for (size_t i = 0; i < json_array_size(volumes); i++) {
        if (strstr(JSON_TEXT_AT(json_array_get(volumes, i), "hostPath", "path"), "/device-plugins"))
            return true;
    }
    return false;
}

static void read_claims(const json_t *object, struct pod *pod)
{
    const json_t *entries = JSON_AT(object, "spec", "resourceClaims");

    /* Of a pod that cannot be read there is only the identity. */
    pod->has_unknown_claims = json_array_size(entries) > POD_MAX_CLAIMS || !JSON_AT(object, "spec");
    for (size_t i = 0; i < json_array_size(entries) && !pod->has_unknown_claims; i++) {
        const char *name =
            dra_pod_claim_name(object, JSON_TEXT_AT(json_array_get(entries, i), "name"));

        pod->lacks_claim_names |= !name[0];
        if (!name[0])
            continue;
        pod->claims = xreallocarray(pod->claims, pod->claim_count + 1, sizeof *pod->claims);
        pod->claims[pod->claim_count++] = xstrdup(name);
    }
}

bool pod_has_claims(const struct pod *pod)
{
    return pod->claim_count > 0 || pod->has_unknown_claims;
}

bool pod_names_claim(const struct pod *pod, const char *namespace, const char *name)
{
    return text_equal(pod->identity.namespace, namespace) &&
           text_is_among(name, (const char *const *)pod->claims, pod->claim_count);
}

static void *compact_pod(json_t *object, void *context)
{
    AUTO(pod_demand_free) struct pod_demand *demand = pod_demand_from_json(object);
    const char *phase = JSON_TEXT_AT(object, "status", "phase");
    struct pod *pod = xcalloc(1, sizeof *pod);

    (void)context;
    pod->identity = read_identity(object);
    pod->terminal = text_equal(phase, "Succeeded") || text_equal(phase, "Failed");
    pod->is_being_deleted = JSON_TEXT_AT(object, "metadata", "deletionTimestamp")[0];
    pod->asks_for_fpga = demand->container_count > 0 || demand->problem;
    for (size_t i = 0; i < demand->container_count; i++)
        pod->awaits_init_container |=
            demand->containers[i].kind == CONTAINER_INIT && text_equal(phase, "Pending");
    if (pod->asks_for_fpga && !pod->terminal && !JSON_AT(object, "status", "startTime"))
        pod->unadmitted = STEAL(demand);
    pod->plugin = !pod->terminal && mounts_plugin_folder(object) ? plugin_by_label(object) : NULL;
    TEXT_COPY(pod->created_at, JSON_TEXT_AT(object, "metadata", "creationTimestamp"));
    TEXT_COPY(pod->near, JSON_TEXT_AT(object, "metadata", "annotations", LOCALITY_NEAR_ANNOTATION));
    read_claims(object, pod);
    return pod;
}

static void free_pod(void *item)
{
    struct pod *pod = item;

    pod_demand_free(pod->unadmitted);
    for (size_t i = 0; i < pod->claim_count; i++)
        free(pod->claims[i]);
    free(pod->claims);
    free(pod);
}

static const char *uid_of(const void *pod)
{
    return ((const struct pod *)pod)->identity.uid;
}

/* An index whose value is "" has the pods of one kind. */
static const char *if_unadmitted(const void *pod)
{
    return ((const struct pod *)pod)->unadmitted ? "" : NULL;
}

static const char *if_awaiting_init(const void *pod)
{
    return ((const struct pod *)pod)->awaits_init_container ? "" : NULL;
}

static const char *plugin_of(const void *pod)
{
    return ((const struct pod *)pod)->plugin;
}

static bool may_hold_ports(const struct pod *pod)
{
    return pod && (pod->asks_for_fpga || pod_has_claims(pod));
}

static bool concerns_fpgas(const struct pod *pod)
{
    return may_hold_ports(pod) || (pod && pod->plugin);
}

static void remember_departure(struct pods *pods, const char *uid)
{
    LOCK_SCOPE(&pods->lock);
    TEXT_COPY(pods->departed[pods->departure_count % REMEMBERED_DEPARTURES], uid);
    pods->departure_count++;
}

static bool has_departed(struct pods *pods, const char *uid)
{
    LOCK_SCOPE(&pods->lock);
    for (size_t i = 0; i < REMEMBERED_DEPARTURES; i++) {
        if (text_equal(pods->departed[i], uid))
            return true;
    }
    return false;
}

static void on_change(const char *key, const void *old_item, const void *new_item, void *context)
{
    const struct pod *before = old_item;
    const struct pod *after = new_item;
    struct pods *pods = context;
    bool same_pod = before && after && text_equal(before->identity.uid, after->identity.uid);

    (void)key;
    if (same_pod && before->terminal == after->terminal &&
        before->is_being_deleted == after->is_being_deleted &&
        before->claim_count == after->claim_count)
        return;
    if (may_hold_ports(before) && !same_pod)
        remember_departure(pods, before->identity.uid);
    if (concerns_fpgas(before) || concerns_fpgas(after))
        pods->changed(pods->context);
}

struct pods *pods_start(struct kube_client *client, const char *node, void (*changed)(void *),
                        void *context)
{
    struct pods *pods = xcalloc(1, sizeof *pods);

    pods->client = client;
    pods->node_selector = xasprintf("spec.nodeName=%s", node);
    pods->changed = changed;
    pods->context = context;
    pthread_mutex_init(&pods->lock, NULL);

    /* Not by our label: a pod that bypassed the webhook has none, and can still hold a port. */
    const struct kube_informer_options options = {
        .target = { &kube_pods, .field_selector = pods->node_selector,
                    .fields = { demand_fields, further_fields },
                    /* Or it would seem to have ended. */
                    .keeps_unreadable = true },
        .compact = compact_pod,
        .free_item = free_pod,
        .indexes = { { "uid", uid_of },
                     { "unadmitted", if_unadmitted },
                     { "init", if_awaiting_init },
                     { "plugin", plugin_of } },
        .changed = on_change,
        .context = pods,
    };
    pods->informer = kube_informer_start(client, &options);
    return pods;
}

void pods_stop(struct pods *pods)
{
    if (!pods)
        return;
    kube_informer_stop(pods->informer);
    free(pods->node_selector);
    free(pods);
}

bool pods_are_known(struct pods *pods)
{
    return kube_informer_ready(pods->informer, &(struct error){ 0 }) == 0;
}

struct kube_items pods_find(struct pods *pods, const char *uid)
{
    return kube_informer_find(pods->informer, "uid", uid);
}

enum pod_state pods_state(struct pods *pods, const char *uid)
{
    AUTO_ITEMS struct kube_items found = pods_find(pods, uid);

    if (found.count > 0)
        return ((const struct pod *)found.items[0])->terminal ? POD_ENDED : POD_LIVE;
    return uid[0] && has_departed(pods, uid) ? POD_ENDED : POD_UNKNOWN;
}

struct search {
    const char *uid;
    bool exists;
};

static int match_listed_uid(json_t *object, void *context, struct error *err)
{
    struct search *search = context;

    (void)err;
    search->exists |= text_equal(JSON_TEXT_AT(object, "metadata", "uid"), search->uid);
    return 0;
}

void pods_settle(struct pods *pods, const char *uid)
{
    const struct kube_target target = {
        &kube_pods,
        .field_selector = pods->node_selector,
        .metadata_only = true,
        .fields = { kube_identity_fields },
        .keeps_unreadable = true,
    };
    const struct kube_limits limits = { .timeout_ms = REQUEST_TIMEOUT_MS };
    struct search search = { .uid = uid };
    struct error err = { 0 };

    if (!uid[0] || pods_state(pods, uid) != POD_UNKNOWN ||
        clock_monotonic_ms() < pods->next_settle_ms || !pods_are_known(pods))
        return;
    if (kube_list(pods->client, &target, match_listed_uid, &search, &limits, &err) < 0 ||
        search.exists) {
        pods->next_settle_ms = clock_monotonic_ms() + SETTLE_RETRY_MS;
        return;
    }
    remember_departure(pods, uid);
    pods->changed(pods->context);
}

bool pods_name_owner(struct pods *pods, struct owner *owner)
{
    AUTO_ITEMS struct kube_items found = pods_find(pods, owner->uid);

    if (found.count > 0)
        *owner = ((const struct pod *)found.items[0])->identity;
    return found.count > 0;
}

int pods_fetch_uid(struct pods *pods, struct owner *owner, struct error *err)
{
    const struct kube_target target = {
        &kube_pods,
        .namespace = owner->namespace,
        .name = owner->pod,
        .metadata_only = true,
        .fields = { kube_identity_fields },
    };
    const struct kube_limits limits = { .timeout_ms = REQUEST_TIMEOUT_MS };
    json_auto_t *object = kube_get(pods->client, &target, &limits, err);

    if (!object)
        return error_wrap(err, "look up the pod's UID");
    TEXT_COPY(owner->uid, JSON_TEXT_AT(object, "metadata", "uid"));
    return 0;
}

bool pods_await_init_container(struct pods *pods)
{
    bool may_miss_some = !pods_are_known(pods);
    AUTO_ITEMS struct kube_items waiting = kube_informer_find(pods->informer, "init", "");

    return may_miss_some || waiting.count > 0;
}

bool pods_find_plugin(struct pods *pods, const char *plugin, struct owner *found)
{
    AUTO_ITEMS struct kube_items plugins = kube_informer_find(pods->informer, "plugin", plugin);

    if (plugins.count > 0)
        *found = ((const struct pod *)plugins.items[0])->identity;
    return plugins.count > 0;
}

struct kube_items pods_unadmitted(struct pods *pods)
{
    return kube_informer_find(pods->informer, "unadmitted", "");
}
