#include "advice.h"

#include <stdarg.h>
#include <stdio.h>

struct remedy {
    const char *reason;
    const char *text;
};

/* By the reason of a false Offered condition. */
static const struct remedy offer_remedies[] = {
    { "NoIommu", "turn the node's IOMMU on, without passthrough, and reboot it; or, if every "
                 "function may reach all of the node's memory, set agent.allowWithoutIommu" },
    { "ForeignDevices", "stop the other device plugin on that node, and then delete the pods that "
                        "it started there" },
    { "KubeletUnaware", "if this lasts, see that kubelet runs, and that agent.devicePluginDir is "
                        "its folder for device plugins" },
    { "InUse", "wait for the port's user to end, or end it" },
};

#define RETRIED "; the node tries again within minutes"

static const struct remedy delivery_remedies[] = {
    { "DownloadFailed", "correct the Bitstream's url, or let the node reach that server" RETRIED },
    { "Stalled", "mend the node's way to the server, or raise delivery.stallTimeout" RETRIED },
    { "TooLarge", "raise delivery.maxMiB" },
    { "WrongDigest", "correct the Bitstream's url or sha256" },
    { "WrongContents", "declare the file again with: kubefpga bitstream manifest" },
    { "Untrusted", "sign the file with a key in delivery.publicKeys, and declare it again with: "
                   "kubefpga bitstream manifest --signature" },
    { "FileInTheWay", "move that file out of the node's store; the declared one takes its place" },
    { "DiskFull", "make room in the node's store" RETRIED },
    { "StoreUnusable", "let the agent read and write the node's store" RETRIED },
};

static const char *find_remedy(const struct remedy *remedies, size_t count, const char *reason)
{
    for (size_t i = 0; i < count; i++) {
        if (text_equal(remedies[i].reason, reason))
            return remedies[i].text;
    }
    return "follow that message";
}

const char *advice_on_port(const struct inventory_port *port)
{
    const json_t *offered = condition_find(JSON_AT(port->details.status, "conditions"), "Offered");

    if (port->device->reported_state == DEVICE_MISSING)
        return "put the card back, or delete its FpgaDevice if it has gone for good";
    /* Deleting the FpgaDevice also lifts the ban on the build. */
    if (port->device->reported_state == DEVICE_UNHEALTHY && port->device->failure_blames_file)
        return "replace the build that it failed on; then reset the card, and delete its "
               "FpgaDevice to have it offered again";
    if (port->device->reported_state == DEVICE_UNHEALTHY)
        return "repair or reset the card; after a failed load, also delete its FpgaDevice to have "
               "it offered again";
    return find_remedy(offer_remedies, ARRAY_SIZE(offer_remedies), JSON_TEXT_AT(offered, "reason"));
}

const char *advice_on_delivery(const char *state)
{
    return find_remedy(delivery_remedies, ARRAY_SIZE(delivery_remedies), state);
}

char *advice_on_reservation(const struct device *device)
{
    return xasprintf("once no pod has the card, and its memory may be seen, an administrator runs "
                     "`kubectl fpga release %s`; teams that trust each other can set "
                     "agent.shareCardMemory",
                     device ? device->name : "DEVICE");
}

static struct listing *things_for(struct troubles *troubles, const char *remedy)
{
    for (size_t i = 0; i < troubles->count; i++) {
        if (text_equal(troubles->groups[i].remedy, remedy))
            return &troubles->groups[i].things;
    }
    troubles->groups =
        xreallocarray(troubles->groups, troubles->count + 1, sizeof *troubles->groups);
    troubles->groups[troubles->count] = (struct trouble_group){ .remedy = remedy };
    return &troubles->groups[troubles->count++].things;
}

void troubles_add(struct troubles *troubles, const char *remedy, const char *format, ...)
{
    char thing[LISTING_ENTRY_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(thing, sizeof thing, format, arguments);
    va_end(arguments);
    listing_add(things_for(troubles, remedy), "%s", thing);
}

void troubles_add_port(struct troubles *troubles, const struct inventory_port *port)
{
    troubles_add(troubles, advice_on_port(port), "%s (%s)", port->device->name,
                 port->details.trouble);
}

void troubles_report(struct troubles *troubles, struct report *report, enum finding_status status,
                     const char *heading)
{
    for (size_t i = 0; i < troubles->count; i++) {
        report_add(report, status, "%s: %s", heading, listing_text(&troubles->groups[i].things));
        report_fix(report, "%s", troubles->groups[i].remedy);
    }
}

void troubles_release(struct troubles *troubles)
{
    for (size_t i = 0; i < troubles->count; i++)
        listing_release(&troubles->groups[i].things);
    free(troubles->groups);
}

bool troubles_report_tunings(const json_t *tunings, struct report *report)
{
    AUTO_TROUBLES struct troubles troubles = { 0 };

    JSON_EACH (tuning, tunings) {
        const json_t *refused = condition_if(tuning, "Accepted", "False");

        if (refused)
            troubles_add(&troubles, "follow that message; only pods that are created then get it",
                         "%s/%s (%s)", OBJECT_NAMESPACE(tuning), OBJECT_NAME(tuning),
                         JSON_TEXT_AT(refused, "message"));
    }
    troubles_report(&troubles, report, FINDING_WARNING, "a KernelTuning is not used");
    return troubles.count > 0;
}
