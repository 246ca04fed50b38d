/* A pod that gets its ports by ResourceClaims: what it asks for, and whether they were made. */
#include "advice.h"
#include "explain_steps.h"

#include <kubefpga/objects/dra.h>

static const json_t *find_named(const struct seen *objects, const char *name)
{
    JSON_EACH (object, objects->value) {
        if (text_equal(OBJECT_NAME(object), name))
            return object;
    }
    return NULL;
}

static void add_class(json_t *asked, const char *class_name, json_int_t count)
{
    struct object_name mapping = claim_class_mapping(class_name);
    json_int_t before = json_integer_value(json_object_get(asked, mapping.text));

    if (mapping.text[0])
        json_object_set_new(asked, mapping.text, json_integer(before + count));
}

/* Of alternatives, the one that was allocated counts; until then, the first speaks for all. */
static void add_own_claim(json_t *asked, const struct explanation *work, const json_t *entry)
{
    const json_t *claim = find_named(&work->snapshot->claims,
                                     dra_pod_claim_name(work->pod, JSON_TEXT_AT(entry, "name")));
    const json_t *template = find_named(&work->snapshot->claim_templates,
                                        JSON_TEXT_AT(entry, "resourceClaimTemplateName"));
    struct dra_claim allocation = dra_claim_from_json(claim);

    for (size_t i = 0; i < allocation.device_count; i++)
        add_class(asked, allocation.devices[i].class_name, 1);
    if (allocation.is_allocated)
        return;
    JSON_EACH (request,
               JSON_AT(claim ?: JSON_AT(template, "spec"), "spec", "devices", "requests")) {
        const json_t *way =
            JSON_AT(request, "exactly") ?: json_array_get(JSON_AT(request, "firstAvailable"), 0);

        add_class(asked, JSON_TEXT_AT(way, "deviceClassName"),
                  json_integer_value(JSON_AT(way, "count")) ?: 1);
    }
}

json_t *explain_own_claims(const struct explanation *work)
{
    json_t *asked = json_object();

    JSON_EACH (entry, JSON_AT(work->pod, "spec", "resourceClaims")) {
        if (!claim_name_is_ours(JSON_TEXT_AT(entry, "name")))
            add_own_claim(asked, work, entry);
    }
    return asked;
}

/* A claim names a mapping and nothing more, so one that is not there has no builds. */
static struct need *need_by_name(struct explanation *work, const char *name,
                                 const struct catalog_view *view)
{
    json_auto_t *object = json_pack("{s:{s:s}}", "metadata", "name", name);
    AUTO(mapping_release)
    struct mapping *mapping =
        catalog_view_get(view, name) ?: mapping_from_json(MAPPING_FPGA_FUNCTION, object);

    return explain_ensure_need(work, mapping, view);
}

static void gather_claimed(struct explanation *work, const struct pod_demand *demand, json_t *own,
                           const struct catalog_view *view)
{
    const char *name;
    json_t *count;

    json_object_foreach (own, name, count)
        need_by_name(work, name, view)->now += (unsigned)json_integer_value(count);
    explain_close_container(work, CONTAINER_APP);
    for (size_t i = 0; i < demand->container_count; i++) {
        const struct container_demand *container = &demand->containers[i];

        for (size_t j = 0; j < container->request_count; j++)
            need_by_name(work, demand_item_name(&container->requests[j]), view)->now +=
                container->requests[j].count;
        explain_close_container(work, container->kind);
    }
}

/* Why a pod cannot get it, or NULL. Teams may not read Bitstreams, but have the status. */
static const char *find_flaw(const struct explanation *work, const struct mapping *mapping,
                             const struct catalog_view *view)
{
    const json_t *unavailable =
        condition_if(explain_find_mapping(work, mapping->name), "Available", "False");

    if (mapping->kind == MAPPING_SHELL)
        return NULL;
    if (!catalog_view_find_name(view, mapping->name))
        return "the namespace has no mapping of that name";
    if (catalog_view_namesake(view, mapping))
        return "two mappings of different kinds have that name";
    if (mapping->kind != MAPPING_FPGA_FUNCTION || work->snapshot->bitstreams.value)
        return mapping->problem;
    if (TEXT_IS_ONE_OF(JSON_TEXT_AT(unavailable, "reason"), "MissingBitstream", "InterfaceClash",
                       "Invalid"))
        return JSON_TEXT_AT(unavailable, "message");
    return NULL;
}

static void judge_claimed(struct explanation *work, const struct mapping *mapping,
                          const struct catalog_view *view)
{
    const struct seen *mappings = &work->snapshot->mappings;
    const char *flaw = find_flaw(work, mapping, view);
    bool unaffected = work->started || explain_is_granted(work);
    AUTO_LISTING struct listing function = { 0 };

    if (mappings->failure.text[0] && mapping->kind != MAPPING_SHELL &&
        !catalog_view_find_name(view, mapping->name)) {
        report_add(work->report, FINDING_UNKNOWN,
                   "cannot read the namespace's mappings (%s); it asks for %s",
                   seen_why_not(mappings), mapping->name);
    } else if (flaw) {
        report_add(work->report, unaffected ? FINDING_WARNING : FINDING_FAILED,
                   "it asks for %s, but %s", mapping->name, flaw);
        if (unaffected)
            report_fix(work->report, "nothing for this pod, which keeps what it was granted");
        else
            report_fix(work->report, "correct the pod, or the mappings of namespace %s",
                       work->namespace);
    } else {
        explain_list_function(&function, mapping);
        report_add(work->report, FINDING_OK, "%s", listing_text(&function));
    }
}

static void add_builds(json_t *functions, const struct mapping *mapping)
{
    for (size_t i = 0; i < mapping->build_count; i++) {
        const struct mapping_build *build = &mapping->builds[i];

        json_array_append_new(functions, json_pack("{s:s, s:s, s:s, s:s*}", "name", mapping->name,
                                                   "interfaceId", build->interface_id, "afuId",
                                                   build->afu_id, "bitstream", build->bitstream));
    }
    if (mapping->build_count == 0)
        json_array_append_new(functions, json_pack("{s:s}", "name", mapping->name));
}

void explain_claimed_mappings(struct explanation *work, const struct pod_demand *demand,
                              json_t *own, const struct catalog_view *view)
{
    work->functions = json_array();
    gather_claimed(work, demand, own, view);
    for (size_t i = 0; i < work->need_count; i++) {
        judge_claimed(work, work->needs[i].mapping, view);
        add_builds(work->functions, work->needs[i].mapping);
    }
}

static void report_creation_failure(const struct explanation *work, const json_t *entry,
                                    const char *message)
{
    const char *template = JSON_TEXT_AT(entry, "resourceClaimTemplateName");
    struct report *report = work->report;

    if (strstr(message, "exceeded quota")) {
        report_add(report, FINDING_FAILED, "a quota holds it back: %s", message);
        report_fix(report, "wait for another pod of the namespace to end, or have an administrator "
                           "raise the quota; Kubernetes tries again after a pause that grows");
        return;
    }
    report_add(report, FINDING_FAILED, "its claim cannot be made: %s", message);
    if (claim_template_mapping(template, NULL).text[0] && strstr(message, "not found"))
        report_fix(report, "the controller makes that template; if this lasts, have an "
                           "administrator run: kubectl fpga check");
    else
        report_fix(report, "follow that message");
}

/* Returns whether it has. Such a claim holds the pod back even if it is not for an FPGA. */
static bool report_missing_claim(const struct explanation *work, const json_t *entry)
{
    const struct seen *claims = &work->snapshot->claims;
    const char *name = dra_pod_claim_name(work->pod, JSON_TEXT_AT(entry, "name"));
    const json_t *failure = explain_pod_event(work, "FailedResourceClaimCreation");

    if (name[0] && (!claims->value || find_named(claims, name)))
        return false;
    if (JSON_AT(entry, "resourceClaimName")) {
        report_add(work->report, FINDING_FAILED, "there is no ResourceClaim %s", name);
        report_fix(work->report, "create it in namespace %s", work->namespace);
    } else if (failure) {
        report_creation_failure(work, entry, JSON_TEXT_AT(failure, "message"));
    } else {
        report_add(work->report, FINDING_WAITING, "Kubernetes has yet to make its claim %s",
                   JSON_TEXT_AT(entry, "name"));
    }
    return true;
}

/* Returns whether it has. The scheduler allocates before it gives a pod its node. */
static bool report_bypassed_scheduler(const struct explanation *work, const json_t *entry)
{
    const json_t *claim = find_named(&work->snapshot->claims,
                                     dra_pod_claim_name(work->pod, JSON_TEXT_AT(entry, "name")));

    if (!work->node[0] || !claim || dra_claim_from_json(claim).is_allocated)
        return false;
    report_add(work->report, FINDING_FAILED,
               "the pod was created with spec.nodeName, so no scheduler allocates its claim %s",
               OBJECT_NAME(claim));
    report_fix(work->report, "create it again with the nodeSelector kubernetes.io/hostname");
    return true;
}

bool explain_claims_hold_back(const struct explanation *work)
{
    if (work->is_template || work->started || reading_pod_has_ended(work->pod))
        return false;
    JSON_EACH (entry, JSON_AT(work->pod, "spec", "resourceClaims")) {
        if (report_missing_claim(work, entry) || report_bypassed_scheduler(work, entry))
            return true;
    }
    return false;
}
