#include "pods.h"

#include "class_plan.h"
#include "renewal.h"

#include <kubefpga/base/shared_text.h>
#include <kubefpga/base/text.h>

#define UNPLACED "unplaced"

static const struct pick_field node_name_fields[] = { { PICK_KEY("nodeName") }, { 0 } };

static const struct pick_field made_claim_fields[] = {
    { PICK_KEY("name"), .selects = true, .value_prefixes = { CLAIM_NAME_PREFIX } },
    { PICK_KEY("resourceClaimName") },
    { 0 },
};

static const struct pick_field status_fields[] = {
    { PICK_KEY("resourceClaimStatuses"), .type = PICK_LIST, .fields = made_claim_fields },
    { 0 },
};

/* With demand_fields, all that is read of a pod. */
static const struct pick_field binding_fields[] = {
    { PICK_KEY("status"), .type = PICK_OBJECT, .fields = status_fields },
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = node_name_fields },
    { 0 },
};

static const char *made_claim(const json_t *pod, const char *entry)
{
    const json_t *made;
    size_t i;

    json_array_foreach (JSON_AT(pod, "status", "resourceClaimStatuses"), i, made) {
        if (text_equal(JSON_TEXT_AT(made, "name"), entry))
            return JSON_TEXT_AT(made, "resourceClaimName");
    }
    return "";
}

static struct watched_pod *watched_pod_from_json(const json_t *object)
{
    struct watched_pod *pod = xmalloc(sizeof *pod);

    *pod = (struct watched_pod){
        .namespace = text_share(JSON_TEXT_AT(object, "metadata", "namespace")),
        .uid = xstrdup(JSON_TEXT_AT(object, "metadata", "uid")),
        .node = text_share(JSON_TEXT_AT(object, "spec", "nodeName")),
        .demand = pod_demand_from_json(object),
    };
    pod->claim_names = xcalloc(pod->demand->claim_count, sizeof *pod->claim_names);
    for (size_t i = 0; i < pod->demand->claim_count; i++)
        pod->claim_names[i] = xstrdup(made_claim(object, pod->demand->claims[i].name));
    return pod;
}

struct watched_pod *watched_pod_fetch(const struct controller *controller, const char *namespace,
                                      const char *name, struct error *err)
{
    const struct kube_target target = { &kube_pods, namespace, name,
                                        .fields = { demand_fields, binding_fields } };
    json_auto_t *object = kube_get(controller->client, &target, &controller->limits, err);

    return object || err->code == KUBE_NOT_FOUND ? watched_pod_from_json(object) : NULL;
}

void watched_pod_free(struct watched_pod *pod)
{
    if (!pod)
        return;
    for (size_t i = 0; i < pod->demand->claim_count; i++)
        free(pod->claim_names[i]);
    free(pod->claim_names);
    pod_demand_free(pod->demand);
    text_unshare(pod->node);
    free(pod->uid);
    text_unshare(pod->namespace);
    free(pod);
}

static void *compact(json_t *object, void *context)
{
    (void)context;
    return watched_pod_from_json(object);
}

static void free_item(void *pod)
{
    watched_pod_free(pod);
}

static const char *namespace_if_unplaced(const void *item)
{
    const struct watched_pod *pod = item;

    return pod && !pod->node[0] && pod->demand->claim_count > 0 ? pod->namespace : NULL;
}

/* The template for one port is there without the pod, so only another is urgent. */
static void queue_templates(const struct controller *controller, const struct watched_pod *pod)
{
    if (!controller->leading || !namespace_if_unplaced(pod))
        return;

    AUTO(catalog_view_release)
    struct catalog_view *view = catalog_view(controller->catalog, pod->namespace);
    for (size_t i = 0; i < pod->demand->claim_count; i++) {
        const struct demand_claim *claim = &pod->demand->claims[i];
        const struct mapping *mapping = catalog_view_find_name(view, claim->mapping);
        bool is_kept =
            claim->units == 1 && mapping && class_plan_covers(mapping, controller->options->claims);

        jobs_run_again(controller, JOB_TEMPLATES, pod->namespace, is_kept ? RENEWAL_SETTLE_MS : 0);
    }
}

static void on_change(const char *key, const void *before, const void *after, void *controller)
{
    (void)key;
    queue_templates(controller, before);
    queue_templates(controller, after);
}

struct kube_informer *pods_watch(struct controller *controller)
{
    const struct kube_informer_options options = {
        .target = { &kube_pods, .label_selector = DEMAND_LABEL "=true",
                    .field_selector = "status.phase=Pending",
                    .fields = { demand_fields, binding_fields } },
        .compact = compact,
        .free_item = free_item,
        .indexes = { { UNPLACED, namespace_if_unplaced } },
        .changed = on_change,
        .context = controller,
    };

    return kube_informer_start(controller->client, &options);
}

struct kube_items pods_unplaced(struct kube_informer *pods, const char *namespace)
{
    return kube_informer_find(pods, UNPLACED, namespace);
}
