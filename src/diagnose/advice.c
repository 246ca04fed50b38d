#include "advice.h"

#include <stdarg.h>
#include <stdio.h>

struct remedy {
    const char *reason;
    const char *text;
};

/* By the reason of a false Healthy condition, whose message says whether the agent resets it. */
static const struct remedy health_remedies[] = {
    { DEVICE_REASON_GIVEN_UP,
      "look for the cause in the Events of `kubectl describe fpgadevice DEVICE`; then run that "
      "reset on the node or in its agent's pod, and if it fails, power-cycle the node" },
    { "LoadFailed", "follow that message; it is offered again once its card has been reset" },
};

/* By the reason of a false Offered condition. */
static const struct remedy offer_remedies[] = {
    { "NeedsDra", "put the node in mode dra, the only one that offers Alveo cards" },
    { "NoIommu", "turn the node's IOMMU on, without passthrough, and reboot it; or, if every "
                 "function may reach all of the node's memory, set agent.allowWithoutIommu" },
    { "ForeignDevices", "stop the other device plugin on that node, and then delete the pods that "
                        "it started there" },
    { "KubeletUnaware", "if this lasts, see that kubelet runs, and that agent.devicePluginDir is "
                        "its folder for device plugins" },
    { "CdiOff", "change the node's container runtime as that message says, or give the node a "
                "mode other than dra" },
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

static const char *reason_of(const struct inventory_port *port, const char *type)
{
    const json_t *conditions = JSON_AT(port->details.status, "conditions");

    return JSON_TEXT_AT(condition_find(conditions, type), "reason");
}

bool advice_runtime_is_unfit(const struct inventory_port *port)
{
    return text_equal(reason_of(port, "Offered"), "CdiOff");
}

const char *advice_on_port(const struct inventory_port *port)
{
    const char *health = reason_of(port, "Healthy");
    const char *offer = reason_of(port, "Offered");

    if (port->device->reported_state == DEVICE_MISSING)
        return "put the card back, or delete its FpgaDevice if it has gone for good";
    if (port->device->reported_state == DEVICE_CORDONED)
        return "once the work on it is done, an administrator runs: kubectl fpga uncordon DEVICE";
    if (port->device->reported_state != DEVICE_UNHEALTHY)
        return find_remedy(offer_remedies, ARRAY_SIZE(offer_remedies), offer);
    if (text_equal(health, "LoadFailed") && port->device->failure_blames_file)
        return "replace the build that it failed on; it is offered again once its card has been "
               "reset";
    return find_remedy(health_remedies, ARRAY_SIZE(health_remedies), health);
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

static struct trouble_group *group_for(struct troubles *troubles, const char *remedy)
{
    for (size_t i = 0; i < troubles->count; i++) {
        if (text_equal(troubles->groups[i].remedy, remedy))
            return &troubles->groups[i];
    }
    troubles->groups =
        xreallocarray(troubles->groups, troubles->count + 1, sizeof *troubles->groups);
    troubles->groups[troubles->count] = (struct trouble_group){ .remedy = remedy };
    return &troubles->groups[troubles->count++];
}

void troubles_add(struct troubles *troubles, const char *remedy, const char *format, ...)
{
    char thing[LISTING_ENTRY_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(thing, sizeof thing, format, arguments);
    va_end(arguments);
    listing_add(&group_for(troubles, remedy)->things, "%s", thing);
}

void troubles_add_port(struct troubles *troubles, const struct inventory_port *port)
{
    struct trouble_group *group = group_for(troubles, advice_on_port(port));

    group->cordoned = port->device->reported_state == DEVICE_CORDONED;
    if (group->cordoned)
        listing_add(&group->things, "%s", port->device->name);
    else
        listing_add(&group->things, "%s (%s)", port->device->name, port->details.trouble);
}

void troubles_report(struct troubles *troubles, struct report *report, enum finding_status status,
                     const char *heading)
{
    for (size_t i = 0; i < troubles->count; i++) {
        struct trouble_group *group = &troubles->groups[i];

        report_add(report, status, "%s: %s", group->cordoned ? "cordoned" : heading,
                   listing_text(&group->things));
        report_fix(report, "%s", group->remedy);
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
