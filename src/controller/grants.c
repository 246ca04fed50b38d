/*
 * Answers the claims on one node's devices, and clears the answers to claims that have gone.
 *
 * Every write names the version that it was decided on, and a container's devices are written in
 * one order, up to the first failure. So whoever takes over after a crash or a conflict sees a
 * prefix of the grants, keeps it, and gives the remaining functions to the remaining devices.
 */
#include "assignment.h"
#include "fleet.h"
#include "pods.h"
#include "writes.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resolve.h>

/* Start from `{ 0 }`. The allowance borrows from the rest. */
struct claimant {
    struct allowance allowance;

    struct kube_cached *cached_pod;
    struct watched_pod *fetched_pod;
    struct pod_demand *claimed; /* what a ResourceClaim asks for */
    struct catalog_view *view;
    struct resolution resolution;
};

enum claimant_outcome {
    CLAIMANT_UNKNOWN = -1, /* the API server could not be asked: try again */
    CLAIMANT_ALLOWED,
    CLAIMANT_REFUSED,
};

static bool is_claimant(const struct watched_pod *pod, const struct device *device)
{
    return text_equal(pod->uid, device->claim.uid) && text_equal(pod->node, device->node);
}

/* The cache may lag, and lacks some pods, so only the API server can say no. */
static const struct watched_pod *find_pod(const struct controller *controller,
                                          const struct device *device, struct claimant *claimant,
                                          struct error *err)
{
    AUTO_FREE char *key = xasprintf("%s/%s", device->claim.namespace, device->claim.pod);

    claimant->cached_pod = kube_informer_get(controller->pods, key);
    if (claimant->cached_pod && is_claimant(claimant->cached_pod->item, device))
        return claimant->cached_pod->item;

    claimant->fetched_pod =
        watched_pod_fetch(controller, device->claim.namespace, device->claim.pod, err);
    if (!claimant->fetched_pod)
        return NULL;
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

/* A claim is for one resource name, and in mode af each function has its own. */
static bool is_claimed(const struct device *device, const struct mapping *mapping,
                       const struct mapping_build *build)
{
    if (mapping->mode == MAPPING_MODE_FUNCTION ||
        !text_equal(build->interface_id, device->interface_id))
        return false;
    if (node_mode_traits(device->node_mode).names_function)
        return mapping->mode == MAPPING_MODE_AF &&
               text_equal(build->afu_id, device->offered_function);
    return mapping->mode != MAPPING_MODE_AF;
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

        if (!is_claimed(device, mapping, build))
            continue;
        for (unsigned unit = 0; unit < container->functions[i].count; unit++) {
            allowance->units++;
            if (mapping->mode != MAPPING_MODE_REGIONDEVEL)
                allowance->functions[allowance->function_count++] =
                    (struct function){ mapping->name, build->afu_id, NULL };
        }
    }
}

/*
 * Judges the device's claim by the pod's spec, which cannot change, and by nothing that the pod's
 * author or the agent could have made up. Unless it is allowed, `err` says why.
 */
static enum claimant_outcome claimant_judge(const struct controller *controller,
                                            const struct device *device, struct claimant *claimant,
                                            struct error *err)
{
    const struct watched_pod *pod = find_pod(controller, device, claimant, err);

    if (!pod)
        return err->code == KUBE_NOT_FOUND || err->code == KUBE_UNREADABLE ? CLAIMANT_REFUSED
                                                                           : CLAIMANT_UNKNOWN;

    enum claimant_outcome outcome =
        resolve(controller, pod->demand, device->claim.namespace, claimant, err);
    if (outcome == CLAIMANT_ALLOWED)
        fill_allowance(device, claimant);
    return outcome;
}

static void claimant_release(struct claimant *claimant)
{
    resolution_release(&claimant->resolution);
    if (claimant->view)
        catalog_view_release(claimant->view);
    if (claimant->cached_pod)
        kube_cached_release(claimant->cached_pod);
    watched_pod_free(claimant->fetched_pod);
    pod_demand_free(claimant->claimed);
}
#define AUTO_CLAIMANT __attribute__((cleanup(claimant_release)))

static struct metric answers = {
    .name = "kubefpga_claims_total",
    .help = "Devices whose claim was answered, by result.",
    .type = METRIC_COUNTER,
    .labels = { "result" },
};

void grants_init(void)
{
    METRIC_SERIES(&answers, "granted");
    METRIC_SERIES(&answers, "refused");
}

/* Takes over the three parts of the spec; NULL removes one. */
static int write_spec(const struct controller *controller, const struct device *device,
                      json_t *function, json_t *grant, json_t *refusal, struct error *err)
{
    json_t *spec =
        json_pack("{s:o?, s:o?, s:o?}", "function", function, "grant", grant, "refusal", refusal);

    return write_device_spec(controller, device, spec, err);
}

static json_t *describe_function(const char *interface_id, const struct function *function,
                                 const char *rejected_digests)
{
    return json_pack("{s:s, s:s, s:s, s:s?, s:o?}", "name", function->name, "interfaceId",
                     interface_id, "afuId", function->afu_id, "bitstream", function->bitstream,
                     "rejectedDigests", device_list_to_json(rejected_digests));
}

static json_t *describe_claimant(const struct device *device)
{
    return json_pack("{s:s, s:s}", "uid", device->claim.uid, "container", device->claim.container);
}

static int grant(const struct controller *controller, const struct device *device,
                 const struct function *function, struct error *err)
{
    json_t *wanted = NULL;

    if (function) {
        AUTO_FREE char *rejected =
            fleet_builds(controller->fleet, device->interface_id, function->afu_id, BUILD_REJECTED);

        wanted = describe_function(device->interface_id, function, rejected);
    }
    if (write_spec(controller, device, wanted, describe_claimant(device), NULL, err) < 0)
        return -1;
    series_add(METRIC_SERIES(&answers, "granted"), 1);
    log_info("granted claim", LOG_TEXT("device", device->name),
             LOG_TEXT("namespace", device->claim.namespace), LOG_TEXT("pod", device->claim.pod),
             LOG_TEXT("container", device->claim.container),
             LOG_TEXT("function", function ? function->name : ""));
    return 0;
}

static int refuse(const struct controller *controller, const struct device *device,
                  const char *reason, struct error *err)
{
    json_t *refusal = describe_claimant(device);

    json_object_set_new(refusal, "claimedAt", json_string(device->claim.claimed_at));
    json_object_set_new(refusal, "reason", json_string_lossy(reason));
    if (write_spec(controller, device, NULL, NULL, refusal, err) < 0)
        return -1;
    series_add(METRIC_SERIES(&answers, "refused"), 1);
    log_warning("refused claim", LOG_TEXT("device", device->name),
                LOG_TEXT("namespace", device->claim.namespace), LOG_TEXT("pod", device->claim.pod),
                LOG_TEXT("container", device->claim.container), LOG_TEXT("reason", reason));
    return 0;
}

static bool wants_answer(const struct device *device)
{
    return device->claim.uid[0] && device->node_mode != NODE_MODE_NONE;
}

/* A port whose mode is not known keeps its answer until it is. */
static bool has_needless_answer(const struct device *device)
{
    if (device->claim.uid[0] && device->node_mode == NODE_MODE_NONE)
        return false;
    return !wants_answer(device) && (device->grant.uid[0] || device->refusal.uid[0]);
}

static bool awaits_answer(const struct device *device)
{
    return wants_answer(device) && !device_claim_is_granted(device) &&
           !device_refuses(device, device->claim.uid, device->claim.container,
                           device->claim.claimed_at);
}

static bool shares_claim(const struct device *a, const struct device *b)
{
    return text_equal(a->claim.uid, b->claim.uid) &&
           text_equal(a->claim.container, b->claim.container) &&
           text_equal(a->claim.resource_claim.uid, b->claim.resource_claim.uid) &&
           text_equal(a->claim.devices, b->claim.devices);
}

/* The devices that one claim lists, and the decision on them. */
struct decision {
    const struct device *devices[DEVICE_MAX_PER_CLAIM];
    const struct function *functions[DEVICE_MAX_PER_CLAIM];
    size_t count;
    struct error reason;
};

/* False until every device that the claim lists shows it. */
static bool gather_listed(const struct fleet_node *node, const struct device *claimed,
                          struct decision *decision)
{
    for (size_t i = 0; i < node->count && decision->count < DEVICE_MAX_PER_CLAIM; i++) {
        const struct device *device = node->devices[i];

        if (shares_claim(device, claimed) && device_list_has(claimed->claim.devices, device->id))
            decision->devices[decision->count++] = device;
    }
    return decision->count > 0 && decision->count == device_list_count(claimed->claim.devices);
}

/* The further ports of a whole card carry the claim without being listed, and are not loaded. */
static const struct function *function_for(const struct decision *decision,
                                           const struct device *device)
{
    for (size_t i = 0; i < decision->count; i++) {
        if (decision->devices[i] == device)
            return decision->functions[i];
    }
    return NULL;
}

static enum claimant_outcome decide_by_pod(const struct controller *controller,
                                           const struct device *claimed, struct claimant *claimant,
                                           struct decision *decision)
{
    enum claimant_outcome outcome =
        claimant_judge(controller, claimed, claimant, &decision->reason);

    if (outcome == CLAIMANT_ALLOWED &&
        assignment_decide(decision->devices, decision->count, &claimant->allowance,
                          decision->functions, &decision->reason) < 0)
        return CLAIMANT_REFUSED;
    return outcome;
}

/*
 * Goes by the allocation, which only the scheduler writes, by the names of its classes, and by the
 * namespace's mappings. The claim's selectors and config are its author's, and count for nothing.
 */
static enum claimant_outcome decide_by_claim(const struct controller *controller,
                                             const struct fleet_node *node,
                                             struct claimant *claimant, struct decision *decision)
{
    const struct device *first = decision->devices[0];
    const struct kube_target target = { &kube_resource_claims, first->claim.namespace,
                                        first->claim.resource_claim.name,
                                        .fields = { dra_claim_fields } };
    struct error *err = &decision->reason;
    json_auto_t *object = kube_get(controller->client, &target, &controller->limits, err);

    if (!object && err->code != KUBE_NOT_FOUND && err->code != KUBE_UNREADABLE)
        return CLAIMANT_UNKNOWN;

    const struct dra_claim claim = dra_claim_from_json(object);
    claimant->claimed = assignment_read_claim(decision->devices, decision->count, &claim, err);
    if (!claimant->claimed)
        return CLAIMANT_REFUSED;

    enum claimant_outcome outcome =
        resolve(controller, claimant->claimed, first->claim.namespace, claimant, err);
    for (size_t i = 0; i < decision->count && outcome == CLAIMANT_ALLOWED; i++) {
        struct function *function = &claimant->allowance.functions[i];

        if (assignment_by_claim(decision->devices, i, &claimant->resolution, node->devices,
                                node->count, function, err) < 0)
            return CLAIMANT_REFUSED;
        decision->functions[i] = function->name ? function : NULL;
    }
    return outcome;
}

static int answer_claim(const struct controller *controller, const struct fleet_node *node,
                        const struct device *claimed, struct error *err)
{
    AUTO_CLAIMANT struct claimant claimant = { 0 };
    struct decision decision = { 0 };

    if (!gather_listed(node, claimed, &decision))
        return 0;

    enum claimant_outcome outcome = claimed->claim.resource_claim.uid[0]
                                        ? decide_by_claim(controller, node, &claimant, &decision)
                                        : decide_by_pod(controller, claimed, &claimant, &decision);
    if (outcome == CLAIMANT_UNKNOWN) {
        *err = decision.reason;
        return -1;
    }

    for (size_t i = 0; i < node->count; i++) {
        const struct device *device = node->devices[i];

        if (!shares_claim(device, claimed) || !awaits_answer(device))
            continue;
        int result = outcome == CLAIMANT_REFUSED
                         ? refuse(controller, device, decision.reason.text, err)
                         : grant(controller, device, function_for(&decision, device), err);
        if (result < 0)
            return -1;
    }
    return 0;
}

static int refresh_rejections(const struct controller *controller, const struct device *device,
                              struct error *err)
{
    const struct function function = {
        device->function.name,
        device->function.afu_id,
        device->function.bitstream[0] ? device->function.bitstream : NULL,
    };
    const char *interface_id = device->function.interface_id;
    AUTO_FREE char *rejected =
        fleet_builds(controller->fleet, interface_id, function.afu_id, BUILD_REJECTED);

    if (text_equal(rejected, device->function.rejected_digests))
        return 0;
    return write_spec(controller, device, describe_function(interface_id, &function, rejected),
                      describe_claimant(device), NULL, err);
}

/* A claim is answered once, on all of its devices, when the first that waits is reached. */
static bool is_first_waiting(const struct fleet_node *node, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (shares_claim(node->devices[i], node->devices[index]) && awaits_answer(node->devices[i]))
            return false;
    }
    return awaits_answer(node->devices[index]);
}

static int reconcile_device(const struct controller *controller, const struct fleet_node *node,
                            size_t index, struct error *err)
{
    const struct device *device = node->devices[index];

    if (is_first_waiting(node, index))
        return answer_claim(controller, node, device, err);
    if (has_needless_answer(device))
        return write_spec(controller, device, NULL, NULL, NULL, err);
    if (device_claim_is_granted(device) && device->function.afu_id[0])
        return refresh_rejections(controller, device, err);
    return 0;
}

int grants_reconcile(const char *name, void *context, struct error *err)
{
    const struct controller *controller = context;
    AUTO_FLEET_VIEW struct fleet_view view = fleet_view(controller->fleet, name);
    const struct fleet_node *node = &view.nodes[0];
    int result = 0;

    /* One claim's trouble does not hold up the others. */
    for (size_t i = 0; i < node->count; i++) {
        struct error failure = { 0 };

        if (reconcile_device(controller, node, i, &failure) < 0) {
            *err = failure;
            result = -1;
        }
    }
    return result;
}
