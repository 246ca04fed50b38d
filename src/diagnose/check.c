#include "check_steps.h"

#include <kubefpga/objects/mapping_watch.h>

bool check_could_list(struct report *report, const struct seen *objects, const char *plural)
{
    if (objects->value || objects->failure.code != KUBE_NOT_FOUND)
        return reading_was_read(report, objects, plural);
    report_add(report, FINDING_SKIPPED, "%s are not served", plural);
    return false;
}

static void check_crds(const struct checking *work)
{
    static const char *const own_plurals[] = { "fpgadevices", "bitstreams", "fpgafunctions",
                                               "fpgapools", "kerneltunings" };
    const struct check_snapshot *snapshot = work->snapshot;
    AUTO_LISTING struct listing missing = { 0 };

    for (size_t i = 0; i < MAPPING_INTEL_KINDS; i++) {
        if (!kube_discovery_has(snapshot->mapping_api.value, mapping_resources[i].plural, NULL))
            listing_add(&missing, "%s.fpga.intel.com", mapping_resources[i].plural);
    }
    for (size_t i = 0; i < ARRAY_SIZE(own_plurals); i++) {
        if (!kube_discovery_has(snapshot->own_api.value, own_plurals[i], NULL))
            listing_add(&missing, "%s.kubefpga.io", own_plurals[i]);
    }
    if (listing_count(&missing) == 0) {
        report_add(work->report, FINDING_OK, "all are served");
        return;
    }
    report_add(work->report, FINDING_FAILED, "not served: %s", listing_text(&missing));
    report_fix(work->report, "install or upgrade the chart; or apply their files from crds/");
}

void check_decide(const struct check_snapshot *snapshot, int64_t now_seconds, struct report *report)
{
    static const struct {
        const char *name;
        void (*run)(const struct checking *work);
    } steps[] = {
        { "crds", check_crds },
        { "webhook", check_webhook },
        { "certificate", check_certificate },
        { "controller", check_controller },
        { "agents", check_agents },
        { "devices", check_devices },
        { "claims", check_claims },
        { "bitstreams", check_bitstreams },
        { "mappings", check_mappings },
        { "pools", check_pools },
        { "quotas", check_quotas },
        { "tunings", check_tunings },
        { "intel", check_intel },
        { "amd", check_amd },
    };
    const struct checking work = { snapshot, now_seconds, report };

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        report->step = steps[i].name;
        steps[i].run(&work);
    }
}
