/* Whether pods can get ports by claims, where they ask that way. */
#include "advice.h"
#include "check_steps.h"

#include <kubefpga/objects/dra.h>
#include <kubefpga/objects/labels.h>

/* What the nodes with cards do. */
struct census {
    struct listing by_claims;
    struct listing by_resources;
    struct listing unpublished; /* they offer a port that no slice has */
    struct troubles without_cdi;
};

static bool webhook_has_flag(const struct check_snapshot *snapshot, const char *flag)
{
    const json_t *webhook = install_find(&snapshot->install.deployments, "webhook");

    JSON_EACH (container, JSON_AT(webhook, "spec", "template", "spec", "containers")) {
        JSON_EACH (argument, JSON_AT(container, "args")) {
            if (text_equal(json_text_or_empty(argument), flag))
                return true;
        }
    }
    return false;
}

bool check_webhook_makes_claims(const struct check_snapshot *snapshot)
{
    return webhook_has_flag(snapshot, "--claims");
}

bool check_webhook_serves_shells(const struct check_snapshot *snapshot)
{
    return webhook_has_flag(snapshot, "--amd-plugin-names");
}

/* By node. */
static json_t *index_slices(const json_t *slices)
{
    json_t *index = json_object();

    JSON_EACH (slice, slices)
        json_object_set(index, JSON_TEXT_AT(slice, "spec", "nodeName"), slice);
    return index;
}

static bool slice_has(const json_t *slice, const struct device *device)
{
    JSON_EACH (published, JSON_AT(slice, "spec", "devices")) {
        if (text_equal(JSON_TEXT_AT(published, "name"), dra_device_name(device->id).text))
            return true;
    }
    return false;
}

static void take_census(const struct check_snapshot *snapshot, struct census *census)
{
    json_auto_t *slices = index_slices(snapshot->slices.value);

    INVENTORY_EACH (port, &snapshot->inventory) {
        const struct device *device = port->device;
        bool by_claims = node_mode_traits(device->node_mode).by_claims;

        listing_add(by_claims ? &census->by_claims : &census->by_resources, "%s", device->node);
        if (advice_runtime_is_unfit(port))
            troubles_add(&census->without_cdi, advice_on_port(port), "%s (%s)", device->node,
                         port->details.trouble);
        else if (by_claims && port->state == DEVICE_OFFERED &&
                 !slice_has(json_object_get(slices, device->node), device))
            listing_add(&census->unpublished, "%s", device->node);
    }
}

static void census_release(struct census *census)
{
    listing_release(&census->by_claims);
    listing_release(&census->by_resources);
    listing_release(&census->unpublished);
    troubles_release(&census->without_cdi);
}

static bool has_mapping(const struct check_snapshot *snapshot, bool of_intel)
{
    JSON_EACH (mapping, snapshot->mappings.value) {
        if (of_intel !=
            text_equal(JSON_TEXT_AT(mapping, "kind"), mapping_kind_name(MAPPING_FPGA_FUNCTION)))
            return true;
    }
    return false;
}

/* Both are steps of a move between modes, so they are only warnings. */
static void report_mismatch(const struct checking *work, const struct census *census)
{
    const struct check_snapshot *snapshot = work->snapshot;
    bool makes_claims = check_webhook_makes_claims(snapshot);
    size_t by_claims = listing_count(&census->by_claims);
    size_t by_resources = listing_count(&census->by_resources);

    if (by_claims == 0 && by_resources > 0 && (makes_claims || has_mapping(snapshot, false))) {
        report_add(work->report, FINDING_WARNING, "%s, but no node is in mode dra",
                   makes_claims ? "webhook.claims is on" : "there are FpgaFunctions");
        report_fix(work->report, "set agent.mode=dra, or move one node: kubectl annotate "
                                 "--overwrite node NODE " ANNOTATION_NODE_MODE "=dra");
    } else if (by_claims > 0 && by_resources == 0 && !makes_claims && has_mapping(snapshot, true) &&
               install_find(&snapshot->install.deployments, "webhook")) {
        report_add(work->report, FINDING_WARNING,
                   "every node is in mode dra, but Intel's names do not become claims");
        report_fix(work->report, "set webhook.claims=true");
    }
}

static void report_nodes_in_mode(const struct checking *work, struct census *census)
{
    const struct check_snapshot *snapshot = work->snapshot;
    struct report *report = work->report;

    troubles_report(&census->without_cdi, report, FINDING_FAILED,
                    "pods would start without their devices on");
    if (!snapshot->claim_api.value && snapshot->claim_api.failure.code == KUBE_NOT_FOUND) {
        report_add(report, FINDING_FAILED,
                   "the cluster does not serve " DRA_API_VERSION ", but mode dra is set on %s",
                   listing_text(&census->by_claims));
        report_fix(report, "move to Kubernetes 1.34 or later, or give those nodes another mode");
    } else if (reading_was_read(report, &snapshot->slices, "ResourceSlices") &&
               listing_count(&census->unpublished) > 0) {
        report_add(report, FINDING_FAILED, "no ResourceSlice shows the scheduler the ports of %s",
                   listing_text(&census->unpublished));
        report_fix(report, "if this lasts, read the log of the agent there");
    }
}

void check_claims(const struct checking *work)
{
    __attribute__((cleanup(census_release))) struct census census = { 0 };
    struct report *report = work->report;
    size_t before = report->count;

    take_census(work->snapshot, &census);
    size_t node_count = listing_count(&census.by_claims);

    if (node_count > 0)
        report_nodes_in_mode(work, &census);
    report_mismatch(work, &census);
    if (report->count > before)
        return;
    if (node_count > 0)
        report_add(report, FINDING_OK, "%zu node(s) publish their ports", node_count);
    else
        report_add(report, FINDING_SKIPPED, "no node is known to be in mode dra");
}
