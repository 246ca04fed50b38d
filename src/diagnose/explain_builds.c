/* Which Bitstream a pod's function comes from, and which of its builds. */
#include "explain_steps.h"

#include <kubefpga/objects/rollout.h>

const struct bitstream_reports *explain_node_reports(const struct explanation *work,
                                                     const struct device *device)
{
    INVENTORY_EACH (port, work->inventory) {
        if (port->device == device)
            return port->reporter->bitstreams;
    }
    return NULL;
}

const struct bitstream_report *explain_find_delivery(const struct explanation *work,
                                                     const struct device *device,
                                                     const char *afu_id, const char *named,
                                                     const char **name)
{
    AUTO_DECLARATIONS struct declarations declared =
        declarations_from_json(work->snapshot->bitstreams.value);
    const struct declaration *source =
        rollout_source(&declared, device->interface_id, afu_id, named);

    if (!source)
        return NULL;
    *name = source->name;
    return bitstream_reports_find(explain_node_reports(work, device),
                                  bitstream_report_key(source->name, source->sha256));
}

static void report_held_builds(const struct explanation *work)
{
    INVENTORY_EACH (port, work->inventory) {
        const struct device *device = port->device;
        const struct device_build *build = &device->bitstream;

        if (!explain_pod_holds(work, port) || !build->sha256[0] ||
            !(work->started || device->prepared))
            continue;
        report_add(work->report, FINDING_OK, "device %s has %s%s, sha256 %s", device->name,
                   build->name[0] ? "Bitstream " : "a file placed by hand", build->name,
                   build->sha256);
    }
}

static void report_rollout(const struct explanation *work, const char *mapping,
                           const struct declaration *source)
{
    const char *in_service = JSON_TEXT_AT(source->object, "status", "inService");
    const json_t *unready = condition_if(source->object, "Ready", "False");

    if (!in_service[0] || text_equal(in_service, source->sha256)) {
        report_add(work->report, FINDING_OK, "new pods get %s from Bitstream %s, sha256 %s",
                   mapping, source->name, source->sha256);
        return;
    }
    report_add(
        work->report, FINDING_WARNING,
        "new pods get %s from the earlier build of Bitstream %s, sha256 %s; the declared one "
        "is %s: %s",
        mapping, source->name, in_service, JSON_TEXT_AT(unready, "reason"),
        JSON_TEXT_AT(unready, "message"));
    report_fix(work->report, "nothing, if the rollout is under way; else follow that message, or "
                             "apply the earlier manifest again");
}

static void report_rival(const struct explanation *work, const char *mapping,
                         const struct declarations *declared, const struct declaration *source)
{
    for (size_t i = 0; i < declared->count; i++) {
        const struct declaration *other = &declared->items[i];

        if (!declaration_same_function(other, source) || text_equal(other->sha256, source->sha256))
            continue;
        report_add(
            work->report, FINDING_WARNING,
            "Bitstream %s declares another file with the same IDs; %s names only IDs, and so "
            "gets the oldest, %s",
            other->name, mapping, source->name);
        report_fix(work->report, "to get the other, name it in an FpgaFunction, or delete %s",
                   source->name);
        return;
    }
}

/* `name` is that of the Bitstream, or "" where the IDs select it. */
static void report_source(const struct explanation *work, const struct declarations *declared,
                          const char *mapping, const char *interface_id, const char *afu_id,
                          const char *name)
{
    const struct declaration *source = rollout_source(declared, interface_id, afu_id, name);

    if (!source)
        return;
    report_rollout(work, mapping, source);
    if (!name[0])
        report_rival(work, mapping, declared, source);
}

void explain_builds(const struct explanation *work)
{
    AUTO_DECLARATIONS struct declarations declared =
        declarations_from_json(work->snapshot->bitstreams.value);

    report_held_builds(work);
    /* A need stands for every mapping of one resource, but of just one where pods use claims. */
    JSON_EACH (function, work->by_claims ? NULL : work->functions)
        report_source(work, &declared, JSON_TEXT_AT(function, "name"),
                      JSON_TEXT_AT(function, "interfaceId"), JSON_TEXT_AT(function, "afuId"), "");
    for (size_t i = 0; work->by_claims && i < work->need_count; i++) {
        const struct mapping *mapping = work->needs[i].mapping;

        for (size_t j = 0; j < mapping->build_count; j++)
            report_source(work, &declared, mapping->name, mapping->builds[j].interface_id,
                          mapping->builds[j].afu_id, mapping->builds[j].bitstream ?: "");
    }
}
