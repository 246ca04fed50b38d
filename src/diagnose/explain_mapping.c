/* What the pod asks for, and whether its namespace still allows that. */
#include "advice.h"
#include "explain_steps.h"

#include <kubefpga/mapping/patch.h>

#include <sys/param.h>

/* By container, the functions that the annotation records. The caller owns it; may be NULL. */
static json_t *read_annotation(const json_t *pod)
{
    return json_loads(JSON_TEXT_AT(pod, "metadata", "annotations", DEMAND_ANNOTATION), 0, NULL);
}

/* The annotation that the webhook would write now, or NULL and its denial. */
static json_t *admit_again(const json_t *pod, const struct catalog_view *view, struct error *denial)
{
    json_auto_t *copy = json_deep_copy(pod);
    AUTO_PATCH struct patch patch = { 0 };

    if (patch_pod(copy, view, &(struct patch_options){ 0 }, &patch, denial) < 0 ||
        patch_apply(&patch, copy, denial) < 0)
        return NULL;
    return read_annotation(copy);
}

/* An entry of the annotation has the fields of a mapping's spec, and so one build. */
static struct mapping *mapping_of_entry(json_t *entry)
{
    bool is_region =
        text_equal(JSON_TEXT_AT(entry, "mode"), mapping_mode_name(MAPPING_MODE_REGIONDEVEL));
    json_auto_t *object =
        json_pack("{s:{s:s}, s:O}", "metadata", "name", JSON_TEXT_AT(entry, "name"), "spec", entry);

    return mapping_from_json(is_region ? MAPPING_FPGA_REGION : MAPPING_ACCELERATOR_FUNCTION,
                             object);
}

struct need *explain_ensure_need(struct explanation *work, struct mapping *mapping,
                                 const struct catalog_view *view)
{
    const struct mapping_build *build = &mapping->builds[0];

    for (struct need *need = work->needs; need < work->needs + work->need_count; need++) {
        if (work->by_claims ? text_equal(need->mapping->name, mapping->name)
                            : mapping_has_resource(need->mapping, build->resource.text))
            return need;
    }
    work->needs = xreallocarray(work->needs, work->need_count + 1, sizeof *work->needs);
    work->needs[work->need_count] = (struct need){
        .mapping = mapping_retain(mapping),
        .whole_cards = !work->by_claims && catalog_view_has_region(view, build->interface_id),
    };
    return &work->needs[work->need_count++];
}

/* As the scheduler counts: a plain init container has ended before the next one starts. */
void explain_close_container(struct explanation *work, enum container_kind kind)
{
    for (size_t i = 0; i < work->need_count; i++) {
        struct need *need = &work->needs[i];

        need->count = MAX(need->count, need->lasting + need->now);
        if (kind != CONTAINER_INIT)
            need->lasting += need->now;
        need->now = 0;
    }
}

/* Fills the needs, and returns every entry of the annotation that makes sense. */
static json_t *gather_needs(struct explanation *work, const struct pod_demand *demand,
                            const json_t *functions, const struct catalog_view *view)
{
    json_t *entries = json_array();

    for (size_t i = 0; i < demand->container_count; i++) {
        JSON_EACH (entry, json_object_get(functions, demand->containers[i].name)) {
            AUTO(mapping_release) struct mapping *mapping = mapping_of_entry(entry);

            if (mapping->problem)
                continue;
            json_array_append(entries, entry);
            explain_ensure_need(work, mapping, view)->now +=
                (unsigned)json_integer_value(JSON_AT(entry, "count"));
        }
        explain_close_container(work, demand->containers[i].kind);
    }
    return entries;
}

void explain_list_function(struct listing *listing, const struct mapping *mapping)
{
    const struct mapping_build *build = &mapping->builds[0];
    AUTO_LISTING struct listing builds = { 0 };

    for (char **name = mapping->bitstreams; name && *name; name++)
        listing_add(&builds, "%s", *name);
    if (mapping->kind == MAPPING_FPGA_FUNCTION)
        listing_add(listing, "%s (from Bitstream %s)", mapping->name, listing_text(&builds));
    else if (mapping->kind == MAPPING_SHELL)
        listing_add(listing, "%s (a whole Alveo card with that shell)", mapping->name);
    else
        listing_add(listing, "%s (mode %s, interface %s%s%s)", mapping->name,
                    mapping_mode_name(mapping->mode), build->interface_id,
                    build->afu_id[0] ? ", AFU " : "", build->afu_id);
}

bool explain_is_granted(const struct explanation *work)
{
    bool granted = false;

    INVENTORY_EACH (port, work->inventory) {
        if (!explain_pod_holds(work, port))
            continue;
        granted = text_equal(port->device->grant.uid, JSON_TEXT_AT(work->pod, "metadata", "uid"));
        if (!granted)
            break;
    }
    return granted;
}

/* False if the mapping is as it was. */
static bool report_change(struct explanation *work, enum finding_status status, json_t *entry,
                          const struct catalog_view *view)
{
    AUTO(mapping_release) struct mapping *then = mapping_of_entry(entry);
    const struct mapping *now = catalog_view_find(view, then->kind, then->name);
    AUTO_LISTING struct listing before = { 0 };
    AUTO_LISTING struct listing after = { 0 };

    if (catalog_view_match(view, then->mode, then->builds[0].interface_id,
                           then->builds[0].afu_id) ||
        (now && !catalog_view_is_usable(view, now)))
        return false;
    explain_list_function(&before, then);
    if (now) {
        explain_list_function(&after, now);
        report_add(work->report, status,
                   "the mapping was edited since the pod was admitted: it was %s, and is now %s",
                   listing_text(&before), listing_text(&after));
    } else {
        report_add(work->report, status, "%s %s was deleted since the pod was admitted",
                   mapping_kind_name(then->kind), listing_text(&before));
    }
    return true;
}

/* Only a claim that has yet to be granted is judged by today's mappings. */
static void report_denial(struct explanation *work, const json_t *entries,
                          const struct catalog_view *view, const struct error *denial)
{
    bool unaffected = work->started || explain_is_granted(work);
    enum finding_status status = unaffected ? FINDING_WARNING : FINDING_FAILED;
    bool changed = false;

    JSON_EACH (entry, entries)
        changed = changed || report_change(work, status, entry, view);
    if (!changed)
        report_add(work->report, status, "%s", denial->text);

    if (unaffected)
        report_fix(work->report, "nothing for this pod, which keeps what it was admitted for");
    else if (changed)
        report_fix(work->report, "restore the mapping, and the pod starts by itself; or create "
                                 "the pod again for the mappings as they are now");
    else
        report_fix(work->report, "correct the pod, or the mappings of namespace %s",
                   work->namespace);
}

static void judge_resources(struct explanation *work, const struct pod_demand *demand,
                            const struct catalog_view *view)
{
    const struct seen *mappings = &work->snapshot->mappings;
    struct error denial = { 0 };
    json_auto_t *current = mappings->value ? admit_again(work->pod, view, &denial) : NULL;
    json_auto_t *recorded = work->is_template ? NULL : read_annotation(work->pod);
    json_t *entries = gather_needs(work, demand, current ?: recorded, view);
    AUTO_LISTING struct listing functions = { 0 };

    work->functions = entries;
    JSON_EACH (entry, entries) {
        AUTO(mapping_release) struct mapping *mapping = mapping_of_entry(entry);

        explain_list_function(&functions, mapping);
    }
    if (current)
        report_add(work->report, FINDING_OK, "%s", listing_text(&functions));
    else if (mappings->value)
        report_denial(work, entries, view, &denial);
    else
        report_add(work->report, FINDING_UNKNOWN, "cannot read the namespace's mappings (%s)%s%s",
                   seen_why_not(mappings), work->need_count > 0 ? "; it was admitted for " : "",
                   listing_text(&functions));
}

static const char *find_untranslated(const struct pod_demand *demand)
{
    struct resource_ids ids;

    for (size_t i = 0; i < demand->container_count; i++) {
        for (unsigned n = 0; n < demand->containers[i].request_count; n++) {
            const struct demand_item *request = &demand->containers[i].requests[n];

            if (!request->is_claim && !resource_parse(request->name, &ids))
                return request->name;
        }
    }
    return NULL;
}

static void judge(struct explanation *work, const struct pod_demand *demand, json_t *own)
{
    const struct explain_snapshot *snapshot = work->snapshot;

    work->by_claims = !demand->problem && (demand->as_claims || demand->container_count == 0);

    /* Only a namespace that may have shells gets a claim for one. */
    AUTO(catalog_free)
    struct catalog *catalog =
        reading_catalog(snapshot->mappings.value, snapshot->bitstreams.value, work->by_claims);
    AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, work->namespace);

    if (work->by_claims)
        explain_claimed_mappings(work, demand, own, view);
    else
        judge_resources(work, demand, view);
    troubles_report_tunings(snapshot->tunings.value, work->report);
}

/* Returns whether the pod still has a resource of AMD's plugin. */
static bool report_amds_name(const struct explanation *work)
{
    AUTO(pod_demand_free) struct pod_demand *demand = pod_demand_with_shells(work->pod);
    const char *name = find_untranslated(demand);

    if (!name)
        return false;
    if (work->node[0] || work->is_template) {
        report_add(work->report, FINDING_SKIPPED, "it asks for %s, which %s", name,
                   work->node[0] ? "it has from " DEVICE_AMDS_PLUGIN
                                 : "is kubefpga's only with the chart's amd.pluginNames");
        return true;
    }
    report_add(work->report, FINDING_WARNING,
               "it was admitted with %s, which only " DEVICE_AMDS_PLUGIN " offers", name);
    report_fix(work->report, "to have kubefpga give it a card, set the chart's "
                             "amd.pluginNames=true, and then create the pod again");
    return true;
}

void explain_mapping(struct explanation *work)
{
    AUTO(pod_demand_free) struct pod_demand *demand = pod_demand_from_json(work->pod);
    const char *untranslated = work->is_template ? NULL : find_untranslated(demand);
    json_auto_t *own = explain_own_claims(work);

    if (!JSON_AT(work->pod, "spec")) {
        report_add(work->report, FINDING_FAILED, "the pod is too large for kubefpga to read");
        report_fix(work->report, "shorten its spec");
    } else if (untranslated) {
        report_add(work->report, FINDING_FAILED,
                   "the pod did not pass the kubefpga webhook, so it still asks for %s, which no "
                   "node offers",
                   untranslated);
        report_fix(work->report, "create the pod again once this passes: kubectl fpga check -n %s",
                   work->namespace);
    } else if (demand->container_count > 0 || demand->problem || json_object_size(own) > 0) {
        judge(work, demand, own);
    } else if (JSON_AT(work->pod, "spec", "resourceClaims") && !work->snapshot->claims.value) {
        reading_was_read(work->report, &work->snapshot->claims, "its ResourceClaims");
    } else if (!explain_claims_hold_back(work) && !report_amds_name(work)) {
        report_add(work->report, FINDING_SKIPPED,
                   "no container asks for a resource named " RESOURCE_FUNCTION_PREFIX
                   "NAME or " RESOURCE_PREFIX "NAME, or has a claim for an FPGA");
    }
}
