/* Whether what users have declared takes effect. The controller's statuses tell most of it. */
#include "advice.h"
#include "check_steps.h"

#include <kubefpga/mapping/quota.h>

/* A collection of mappings is usually for more kinds of card than a cluster has. */
static bool lacks_only_a_card(const char *reason)
{
    return TEXT_IS_ONE_OF(reason, "NoSuchInterface", "WrongMode", "NotLoaded", "Unhealthy");
}

void check_mappings(const struct checking *work)
{
    const struct seen *mappings = &work->snapshot->mappings;
    AUTO_TROUBLES struct troubles troubles = { 0 };
    size_t available = 0;

    if (!check_could_list(work->report, mappings, "mappings"))
        return;
    JSON_EACH (mapping, mappings->value) {
        const json_t *unavailable = condition_if(mapping, "Available", "False");

        available += condition_if(mapping, "Available", "True") != NULL;
        if (unavailable && !lacks_only_a_card(JSON_TEXT_AT(unavailable, "reason")))
            troubles_add(&troubles, "follow that message", "%s/%s (%s)", OBJECT_NAMESPACE(mapping),
                         OBJECT_NAME(mapping), JSON_TEXT_AT(unavailable, "message"));
    }
    if (troubles.count == 0)
        report_add(work->report, FINDING_OK, "%zu found, %zu of them marked as available",
                   json_array_size(mappings->value), available);
    troubles_report(&troubles, work->report, FINDING_WARNING, "no pod can use");
}

void check_pools(const struct checking *work)
{
    const struct seen *pools = &work->snapshot->pools;
    AUTO_TROUBLES struct troubles troubles = { 0 };
    AUTO_LISTING struct listing filling = { 0 };

    if (!check_could_list(work->report, pools, "FpgaPools"))
        return;
    JSON_EACH (pool, pools->value) {
        const json_t *ready = reading_current_condition(pool, "Ready");

        if (!ready || text_equal(JSON_TEXT_AT(ready, "reason"), "Loading"))
            listing_add(&filling, "%s", OBJECT_NAME(pool));
        else if (condition_if(pool, "Ready", "False"))
            troubles_add(&troubles, "follow that message, or lower the pool's replicas", "%s (%s)",
                         OBJECT_NAME(pool), JSON_TEXT_AT(ready, "message"));
    }
    troubles_report(&troubles, work->report, FINDING_WARNING, "not filled");
    if (listing_count(&filling) > 0)
        report_add(work->report, FINDING_WAITING, "being filled: %s", listing_text(&filling));
    else if (troubles.count == 0)
        report_add(work->report, FINDING_OK, "%zu found, and none is short",
                   json_array_size(pools->value));
}

/* Each has a finding of its own, since each has its own key to copy. */
static void report_quota(const struct checking *work, const json_t *object, struct catalog *catalog)
{
    bool makes_claims = check_webhook_makes_claims(work->snapshot);
    struct report *report = work->report;
    AUTO(quota_free) struct quota *quota = quota_from_json(object);
    AUTO(catalog_view_release)
    struct catalog_view *view = catalog_view(catalog, OBJECT_NAMESPACE(object));

    for (size_t i = 0; quota && i < quota->key_count; i++) {
        struct error why = { 0 };

        if (quota_check_key(quota, i, view, makes_claims, &why) == 0)
            continue;
        report_add(report, FINDING_FAILED, "%s", why.text);
        report_fix(report, "kubectl edit -n %s resourcequota %s", view->namespace, quota->name);
    }
}

void check_quotas(const struct checking *work)
{
    const struct check_snapshot *snapshot = work->snapshot;
    size_t count = json_array_size(snapshot->quotas.value);
    size_t before = work->report->count;

    if (!check_could_list(work->report, &snapshot->quotas, "ResourceQuotas") ||
        (count > 0 && !check_could_list(work->report, &snapshot->mappings, "mappings")))
        return;

    AUTO(catalog_free)
    struct catalog *catalog = reading_catalog(snapshot->mappings.value, snapshot->bitstreams.value,
                                              check_webhook_serves_shells(snapshot));
    JSON_EACH (quota, snapshot->quotas.value)
        report_quota(work, quota, catalog);
    if (work->report->count == before)
        report_add(work->report, FINDING_OK, "%zu limit FPGAs, and none in vain", count);
}

void check_tunings(const struct checking *work)
{
    const struct seen *tunings = &work->snapshot->tunings;

    if (check_could_list(work->report, tunings, "KernelTunings") &&
        !troubles_report_tunings(tunings->value, work->report))
        report_add(work->report, FINDING_OK, "%zu found, and none is marked as unused",
                   json_array_size(tunings->value));
}
