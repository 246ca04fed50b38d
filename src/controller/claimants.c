#include "claimants.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/mapping_watch.h>

struct claimant_pod {
    char *uid;
    char *node;
    struct pod_demand *demand;
};

static void *compact_pod(json_t *object, void *context)
{
    struct claimant_pod *pod = xmalloc(sizeof *pod);

    (void)context;
    *pod = (struct claimant_pod){
        .uid = xstrdup(JSON_TEXT_AT(object, "metadata", "uid")),
        .node = xstrdup(JSON_TEXT_AT(object, "spec", "nodeName")),
        .demand = pod_demand_from_json(object),
    };
    return pod;
}

static void free_pod(void *item)
{
    struct claimant_pod *pod = item;

    if (!pod)
        return;
    pod_demand_free(pod->demand);
    free(pod->node);
    free(pod->uid);
    free(pod);
}

struct kube_informer *claimants_watch(struct kube_client *client)
{
    const struct kube_informer_options options = {
        .target = { &kube_pods, .label_selector = DEMAND_LABEL "=true" },
        .compact = compact_pod,
        .free_item = free_pod,
    };

    return kube_informer_start(client, &options);
}

static bool is_claimant(const struct claimant_pod *pod, const struct device *device)
{
    return text_equal(pod->uid, device->claim.uid) && text_equal(pod->node, device->node);
}

/* The cache may lag, and lacks pods without our label, so only the API server can say no. */
static const struct claimant_pod *find_pod(const struct controller *controller,
                                           const struct device *device, struct claimant *claimant,
                                           struct error *err)
{
    AUTO_FREE char *key = xasprintf("%s/%s", device->claim.namespace, device->claim.pod);
    const struct kube_target target = {
        &kube_pods,
        .namespace = device->claim.namespace,
        .name = device->claim.pod,
    };

    claimant->cached_pod = kube_informer_get(controller->pods, key);
    if (claimant->cached_pod && is_claimant(claimant->cached_pod->item, device))
        return claimant->cached_pod->item;

    json_auto_t *object = kube_get(controller->client, &target, &controller->limits, err);
    if (!object && err->code != KUBE_NOT_FOUND)
        return NULL;
    claimant->fetched_pod = compact_pod(object, NULL);
    if (is_claimant(claimant->fetched_pod, device))
        return claimant->fetched_pod;
    error_set_code(err, KUBE_NOT_FOUND, "no pod %s with UID %s is on node %s", key,
                   device->claim.uid, device->node);
    return NULL;
}

static enum claimant_outcome resolve(const struct controller *controller,
                                     const struct pod_demand *demand, const char *namespace,
                                     struct claimant *claimant, struct error *err)
{
    bool conclusive = true;

    claimant->view = catalog_view(controller->catalog, namespace);
    if (resolve_pod(demand, claimant->view, &claimant->resolution, err) == 0)
        return CLAIMANT_ALLOWED;
    if (err->code != RESOLVE_UNMAPPED)
        return CLAIMANT_REFUSED;

    /* The webhook may have admitted it by a mapping that our watch has yet to show. */
    resolution_release(&claimant->resolution);
    catalog_view_release(claimant->view);
    claimant->view =
        mapping_watch_recheck_wait(controller->mappings, namespace, demand, &conclusive);
    if (resolve_pod(demand, claimant->view, &claimant->resolution, err) == 0)
        return CLAIMANT_ALLOWED;
    if (conclusive)
        return CLAIMANT_REFUSED;
    error_set(err, "cannot read the mappings of namespace %s", namespace);
    return CLAIMANT_UNKNOWN;
}

static void fill_allowance(const struct device *device, struct claimant *claimant)
{
    const struct resolved_container *container =
        resolution_find(&claimant->resolution, device->claim.container);
    struct allowance *allowance = &claimant->allowance;

    allowance->namespace_has_region = catalog_view_has_region(claimant->view, device->interface_id);
    for (size_t i = 0; container && i < container->function_count; i++) {
        const struct mapping *mapping = container->functions[i].mapping;
        const struct mapping_build *build = container->functions[i].build;

        if (mapping->mode == MAPPING_MODE_AF ||
            !text_equal(build->interface_id, device->interface_id))
            continue;
        for (unsigned unit = 0; unit < container->functions[i].count; unit++) {
            allowance->units++;
            if (mapping->mode == MAPPING_MODE_REGION)
                allowance->functions[allowance->function_count++] =
                    (struct function){ mapping->name, build->afu_id };
        }
    }
}

enum claimant_outcome claimant_judge(const struct controller *controller,
                                     const struct device *device, struct claimant *claimant,
                                     struct error *err)
{
    const struct claimant_pod *pod = find_pod(controller, device, claimant, err);

    if (!pod)
        return err->code == KUBE_NOT_FOUND ? CLAIMANT_REFUSED : CLAIMANT_UNKNOWN;

    enum claimant_outcome outcome =
        resolve(controller, pod->demand, device->claim.namespace, claimant, err);
    if (outcome == CLAIMANT_ALLOWED)
        fill_allowance(device, claimant);
    return outcome;
}

void claimant_release(struct claimant *claimant)
{
    resolution_release(&claimant->resolution);
    if (claimant->view)
        catalog_view_release(claimant->view);
    if (claimant->cached_pod)
        kube_cached_release(claimant->cached_pod);
    free_pod(claimant->fetched_pod);
}
