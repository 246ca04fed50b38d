/*
 * A claim's spec cannot change, so an outdated one gets a successor, and is then deleted, by a
 * version at which it had no ports. Kubernetes gives a pod that has lost its claim any other that
 * the pod owns for the same entry. Deleting alone would strand the pod: 1.34 takes a claim for
 * present as long as it is among the last hundred that it has made.
 *
 * The successor's name follows from the old claim, so whoever takes over finds it. One that was too
 * late goes once the pod has a node.
 */
#include "renewal.h"

#include "class_plan.h"
#include "pods.h"
#include "writes.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resolve.h>
#include <kubefpga/mapping/resource_claim.h>
#include <kubefpga/objects/dra.h>

#define BY_NAMESPACE "namespace"

struct waiting_claim {
    char *namespace;
    char *name;
    char *uid;
    char *pod;
    char *pod_uid;
    char *entry; /* of the pod's resourceClaims */
    struct claim_digest revision;
    uint32_t sizes;
    int64_t seen_ms;
};

static const struct pick_field annotation_fields[] = { { PICK_KEY(CLAIM_ENTRY_ANNOTATION) },
                                                       { 0 } };

static const struct pick_field owner_fields[] = {
    { PICK_KEY("name"), .selects = true },
    { PICK_KEY("uid") },
    { 0 },
};

static const struct pick_field metadata_fields[] = {
    { PICK_KEY("annotations"), .type = PICK_OBJECT, .fields = annotation_fields },
    { PICK_KEY("ownerReferences"), .type = PICK_LIST, .fields = owner_fields },
    { PICK_KEY("deletionTimestamp") },
    { 0 },
};

static const struct pick_field ownership_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = metadata_fields },
    { 0 },
};

static void *compact(json_t *object, void *context)
{
    const json_t *metadata = JSON_AT(object, "metadata");
    const json_t *owner = json_array_get(JSON_AT(metadata, "ownerReferences"), 0);
    const char *entry = JSON_TEXT_AT(metadata, "annotations", CLAIM_ENTRY_ANNOTATION);

    (void)context;
    if (JSON_AT(object, "status", "allocation") || JSON_AT(metadata, "deletionTimestamp") ||
        !claim_name_is_ours(entry))
        return NULL;

    struct waiting_claim *claim = xmalloc(sizeof *claim);
    *claim = (struct waiting_claim){
        .namespace = xstrdup(JSON_TEXT_AT(metadata, "namespace")),
        .name = xstrdup(JSON_TEXT_AT(metadata, "name")),
        .uid = xstrdup(JSON_TEXT_AT(metadata, "uid")),
        .pod = xstrndup(JSON_TEXT_AT(owner, "name"), sizeof(struct object_name)),
        .pod_uid = xstrndup(JSON_TEXT_AT(owner, "uid"), sizeof(struct object_name)),
        .entry = xstrndup(entry, sizeof(struct object_name)),
        .sizes = class_plan_sizes_of_claim(object),
        .seen_ms = clock_monotonic_ms(),
    };
    TEXT_COPY(claim->revision.text,
              JSON_TEXT_AT(metadata, "annotations", CLAIM_REVISION_ANNOTATION));
    return claim;
}

static void free_item(void *item)
{
    struct waiting_claim *claim = item;

    free(claim->namespace);
    free(claim->name);
    free(claim->uid);
    free(claim->pod);
    free(claim->pod_uid);
    free(claim->entry);
    free(claim);
}

static const char *namespace_of(const void *claim)
{
    return ((const struct waiting_claim *)claim)->namespace;
}

static void on_change(const char *key, const void *before, const void *after, void *controller)
{
    (void)key, (void)before;
    if (after)
        jobs_run_again(controller, JOB_TEMPLATES, namespace_of(after), RENEWAL_SETTLE_MS);
}

struct kube_informer *renewal_watch(struct controller *controller)
{
    const struct kube_informer_options options = {
        .target = { &kube_resource_claims, .label_selector = DEMAND_LABEL "=true",
                    .fields = { claim_admission_fields, ownership_fields } },
        .compact = compact,
        .free_item = free_item,
        .indexes = { { BY_NAMESPACE, namespace_of } },
        .changed = on_change,
        .context = controller,
    };

    return kube_informer_start(controller->client, &options);
}

/* The work on one namespace. */
struct renewal {
    const struct controller *controller;
    struct kube_informer *claims;
    const struct catalog_view *view;
    const json_t *cards;
};

/* Until it has, the webhook may know of a newer mapping than we do. The job is then run again. */
static bool has_settled(const struct renewal *work, const struct waiting_claim *claim)
{
    int64_t wait_ms = claim->seen_ms + RENEWAL_SETTLE_MS - clock_monotonic_ms();

    if (wait_ms > 0)
        jobs_run_again(work->controller, JOB_TEMPLATES, claim->namespace, wait_ms);
    return wait_ms <= 0;
}

static bool is_outdated(const struct renewal *work, const struct waiting_claim *claim,
                        const struct mapping *mapping)
{
    /* Without a revision it was made while no webhook was asked, as the next one would be. */
    return mapping && claim->revision.text[0] &&
           (!text_equal(claim->revision.text, claim_revision(mapping).text) ||
            claim->sizes != class_plan_sizes(mapping, work->cards));
}

static int ensure_successor(const struct renewal *work, const struct waiting_claim *claim,
                            const struct demand_claim *entry, const struct mapping *mapping,
                            struct error *err)
{
    const struct controller *controller = work->controller;
    const struct kube_target target = { &kube_resource_claims, .namespace = claim->namespace };
    const struct kube_subject pod = { "v1", "Pod", claim->namespace, claim->pod, claim->pod_uid };
    AUTO_FREE char *name = xasprintf("%s-%s", claim->entry, claim->uid);
    AUTO_FREE char *key = xasprintf("%s/%s", claim->namespace, name);
    AUTO(kube_cached_release) struct kube_cached *present = kube_informer_get(work->claims, key);

    if (present)
        return 0;

    json_auto_t *wanted = class_plan_claim(name, claim->pod, claim->pod_uid, entry,
                                           class_plan_sizes(mapping, work->cards));
    json_auto_t *made = kube_create(controller->client, &target, wanted, &controller->limits, err);
    if (made)
        log_info("renewed a waiting pod's claim", LOG_TEXT("namespace", claim->namespace),
                 LOG_TEXT("pod", claim->pod), LOG_TEXT("function", mapping->name));
    else if (err->code == KUBE_FORBIDDEN)
        kube_events_record(controller->events, &pod, KUBE_EVENT_WARNING, "ClaimOutdated",
                           "the pod waits for the cards that %s was for when it was created; "
                           "create it again, since it cannot have a second claim: %s",
                           mapping->name, err->text);
    return made ? 0 : -1;
}

static bool is_successor(const struct waiting_claim *claim)
{
    return text_starts_with(claim->name, claim->entry);
}

static int reconcile_claim(const struct renewal *work, const struct kube_cached *cached,
                           struct error *err)
{
    const struct waiting_claim *claim = cached->item;
    const struct kube_target target = { &kube_resource_claims, claim->namespace,
                                        .name = claim->name };
    AUTO_FREE char *key = xasprintf("%s/%s", claim->namespace, claim->pod);
    AUTO(kube_cached_release)
    struct kube_cached *owner = kube_informer_get(work->controller->pods, key);
    AUTO(watched_pod_free) struct watched_pod *fetched = NULL;

    /* The pod of one that was too late may have started, and so left the cache. */
    if (!owner && is_successor(claim)) {
        fetched = watched_pod_fetch(work->controller, claim->namespace, claim->pod, err);
        if (!fetched)
            return -1;
    }

    const struct watched_pod *pod = owner ? owner->item : fetched;
    if (!pod || !text_equal(pod->uid, claim->pod_uid))
        return 0;

    const struct demand_claim *entry = demand_find_claim(pod->demand, claim->entry);
    if (!entry)
        return 0;

    const char *in_use = pod->claim_names[entry - pod->demand->claims];
    bool is_in_use = text_equal(in_use, claim->name);
    if (pod->node[0])
        return in_use[0] && !is_in_use
                   ? write_deletion(work->controller, &target, cached->version, err)
                   : 0;

    const struct mapping *mapping = resolve_name(work->view, entry->mapping);
    if (!is_in_use || !is_outdated(work, claim, mapping) || !has_settled(work, claim))
        return 0;
    if (ensure_successor(work, claim, entry, mapping, err) < 0)
        return -1;
    return write_deletion(work->controller, &target, cached->version, err);
}

int renewal_reconcile(const struct controller *controller, struct kube_informer *claims,
                      const struct catalog_view *view, const json_t *cards, struct error *err)
{
    const struct renewal work = { controller, claims, view, cards };
    AUTO_ITEMS struct kube_items waiting =
        kube_informer_find(claims, BY_NAMESPACE, view->namespace);

    for (size_t i = 0; i < waiting.count; i++) {
        struct error failure = { 0 };

        write_note_result(reconcile_claim(&work, waiting.cached[i], &failure), &failure, err);
    }
    return err->text[0] ? -1 : 0;
}
