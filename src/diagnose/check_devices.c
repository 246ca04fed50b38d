/* Whether the cards can take pods, and their nodes have the declared files. */
#include "advice.h"
#include "check_steps.h"

#include <kubefpga/objects/bitstream_report.h>

static void report_nodes_that_are_down(const struct checking *work, enum finding_status status)
{
    const struct inventory *inventory = &work->snapshot->inventory;
    AUTO_LISTING struct listing down = { 0 };

    /* One node that is down is only a warning, so not knowing of it cannot fail the check. */
    if (!inventory->nodes.value)
        report_add(work->report, FINDING_WARNING, "cannot read whether their nodes are ready (%s)",
                   seen_why_not(&inventory->nodes));
    INVENTORY_EACH (port, inventory) {
        if (port->state == DEVICE_NODE_DOWN)
            listing_add(&down, "%s", port->device->node);
    }
    if (listing_count(&down) > 0) {
        report_add(work->report, status, "on nodes that are not ready: %s", listing_text(&down));
        report_fix(work->report,
                   "bring those nodes back, or delete them if they have gone for good, which also "
                   "ends their cards' reservations");
    }
}

static void report_failed_holders(const struct checking *work)
{
    AUTO_LISTING struct listing failed = { 0 };

    INVENTORY_EACH (port, &work->snapshot->inventory) {
        const struct device *device = port->device;

        if (device->failed_holder_because[0])
            listing_add(&failed, "%s/%s on %s (%s)", device->claim.namespace, device->claim.pod,
                        device->name, device->failed_holder_because);
    }
    if (listing_count(&failed) > 0) {
        report_add(work->report, FINDING_FAILED, "a card has failed under its pod: %s",
                   listing_text(&failed));
        report_fix(work->report, "distrust that pod's results, and delete it; `kubectl fpga "
                                 "explain` says why it has not been evicted");
    }
}

void check_devices(const struct checking *work)
{
    const struct inventory *inventory = &work->snapshot->inventory;
    AUTO_TROUBLES struct troubles troubles = { 0 };
    AUTO_BUFFER struct buffer notes = { 0 };
    struct report *report = work->report;
    size_t emulated = 0;
    size_t reserved = 0;
    size_t serving = 0;

    if (!check_could_list(report, &inventory->devices, "FpgaDevices"))
        return;
    if (inventory->count == 0) {
        report_add(report, FINDING_WARNING, "no agent has found a card");
        report_fix(report, "on a node that has one, see why with: kubefpga scan");
        return;
    }
    INVENTORY_EACH (port, inventory) {
        emulated += port->details.emulated;
        reserved += port->device->reserved_at[0] != '\0';
        if (device_state_serves(port->state))
            serving++;
        else if (port->state != DEVICE_NODE_DOWN)
            troubles_add_port(&troubles, port);
    }
    if (emulated > 0)
        buffer_printf(&notes, ", %zu of them emulated", emulated);
    if (reserved > 0)
        buffer_printf(&notes, ", %zu of them reserved for a namespace", reserved);

    enum finding_status status = serving > 0 ? FINDING_WARNING : FINDING_FAILED;
    if (serving > 0)
        report_add(report, FINDING_OK, "%zu found%s", inventory->count, buffer_text(&notes));
    report_failed_holders(work);
    report_nodes_that_are_down(work, status);
    troubles_report(&troubles, report, status, "unhealthy or withheld");
}

void check_bitstreams(const struct checking *work)
{
    const struct seen *bitstreams = &work->snapshot->bitstreams;
    AUTO_TROUBLES struct troubles failures = { 0 };
    AUTO_TROUBLES struct troubles refused = { 0 };
    AUTO_TROUBLES struct troubles unused = { 0 };
    AUTO_LISTING struct listing awaited = { 0 };
    struct report *report = work->report;
    size_t before = report->count;

    if (!check_could_list(report, bitstreams, "Bitstreams"))
        return;
    JSON_EACH (bitstream, bitstreams->value) {
        const json_t *ready = reading_current_condition(bitstream, "Ready");
        const char *reason = JSON_TEXT_AT(ready, "reason");
        const char *name = OBJECT_NAME(bitstream);

        if (!ready ||
            TEXT_IS_ONE_OF(reason, BITSTREAM_STATE_DOWNLOADING, "Trying", "AwaitingTrial")) {
            listing_add(&awaited, "%s", name);
        } else if (TEXT_IS_ONE_OF(reason, "Rejected", "TrialFailed")) {
            troubles_add(&refused, "declare a good build, or apply the earlier manifest again",
                         "%s (%s)", name, JSON_TEXT_AT(ready, "message"));
        } else if (text_equal(reason, "Conflict")) {
            troubles_add(
                &unused,
                "delete one of the two, give both one sha256, or name it in an FpgaFunction",
                "%s (%s)", name, JSON_TEXT_AT(ready, "message"));
        } else if (text_equal(reason, "NoMatchingCard")) {
            troubles_add(&unused, "declare a build for your cards, or add such a card", "%s (%s)",
                         name, JSON_TEXT_AT(ready, "message"));
        } else {
            JSON_EACH (failure, JSON_AT(bitstream, "status", "failures"))
                troubles_add(&failures, advice_on_delivery(JSON_TEXT_AT(failure, "reason")),
                             "%s on %s (%s)", name, JSON_TEXT_AT(failure, "node"),
                             JSON_TEXT_AT(failure, "message"));
        }
    }
    troubles_report(&failures, report, FINDING_FAILED, "a node cannot get the file");
    troubles_report(&refused, report, FINDING_FAILED, "the declared build does not load");
    troubles_report(&unused, report, FINDING_WARNING, "delivered to no node");
    if (listing_count(&awaited) > 0)
        report_add(report, FINDING_WAITING, "not yet on every node, or not yet tried: %s",
                   listing_text(&awaited));
    if (report->count == before)
        report_add(report, FINDING_OK, "%zu declared, and no node lacks one",
                   json_array_size(bitstreams->value));
}
