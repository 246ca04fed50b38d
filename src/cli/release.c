/* Ends the reservation of cards whose memory cannot be cleared. The agent has the last word. */
#include "card_choice.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/device.h>

#include <poll.h>
#include <stdio.h>

enum {
    POLL_MS = 200
};

struct release {
    struct kube_client *client;
    bool dry_run;
    int64_t wait_ms;
};

/* A pod of another namespace may have a port too: it waits there for this release. */
static int check_not_held(const json_t *card, const char *tenant, struct error *err)
{
    JSON_EACH (port, card) {
        AUTO(device_free) struct device *device = device_from_json(port);

        if (text_equal(device->holder.namespace, tenant))
            return error_set(err, "%s is held by pod %s/%s; release it once that has ended",
                             OBJECT_NAME(port), tenant, device->holder.pod);
    }
    return 0;
}

static int await_agent(const struct release *release, const struct device *device,
                       struct error *err)
{
    const struct kube_target target = { &kube_fpga_devices, .name = device->name };
    int64_t deadline_ms = clock_monotonic_ms() + release->wait_ms;

    for (;;) {
        json_auto_t *now = kube_get(release->client, &target, NULL, err);

        if (!now)
            return -1;
        if (!text_equal(JSON_TEXT_AT(now, "status", "reservedFor"), device->reserved_for))
            return 0;
        if (!text_equal(JSON_TEXT_AT(now, "status", "reservedAt"), device->reserved_at))
            return error_set(err,
                             "%s stays reserved: another pod of namespace %s has started on it",
                             device->name, device->reserved_for);
        if (clock_monotonic_ms() >= deadline_ms)
            return error_set(err,
                             "%s is still reserved: the agent of node %s has not answered. It "
                             "releases the card when it does, unless namespace %s uses it first",
                             device->name, device->node, device->reserved_for);
        poll(NULL, 0, POLL_MS);
    }
}

static int release_card(const struct release *release, const json_t *card, struct error *err)
{
    AUTO(device_free) struct device *device = device_from_json(card_named_port(card));
    const struct kube_target target = { &kube_fpga_devices, .name = device->name,
                                        .dry_run = release->dry_run };

    if (!device->reserved_for[0]) {
        printf("%s is not reserved\n", device->name);
        return 0;
    }
    if (check_not_held(card, device->reserved_for, err) < 0)
        return -1;

    json_auto_t *patch = json_pack("{s:{s:{s:s}}}", "metadata", "annotations", ANNOTATION_RELEASE,
                                   device->reserved_at);
    json_auto_t *written = kube_merge_patch(release->client, &target, patch, NULL, err);
    if (!written || (!release->dry_run && await_agent(release, device, err) < 0))
        return -1;
    printf("%s %s. The card's memory is not cleared: the next pod can read what namespace %s left "
           "in it\n",
           device->name, release->dry_run ? "would be released" : "released", device->reserved_for);
    return 0;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    AUTO_CARD_CHOICE struct card_choice choice = CARD_CHOICE_INIT;
    struct release release = { .wait_ms = 30000 };
    /* clang-format off */
    const struct flag flags[] = {
        CARD_NODE_FLAG(&choice),
        { .name = "dry-run", .enabled = &release.dry_run,
          .help = "only print what would be released" },
        { .name = "wait", .value_name = "DURATION", .duration_ms = &release.wait_ms,
          .help = "how long to wait for the agent, for each card" },
        CARD_CLUSTER_FLAGS(&choice),
        { 0 },
    };
    /* clang-format on */
    int status = card_choice_parse(&choice, verb, argc, argv, flags);

    if (status != FLAGS_PARSED)
        return status;

    /* A card that cannot be released holds up no other. */
    release.client = choice.cluster.client;
    status = EXIT_OK;
    JSON_EACH (card, choice.cards) {
        struct error failure = { 0 };

        if (release_card(&release, card, &failure) < 0)
            status = verb_fail(&failure);
    }
    return status;
}

static const struct verb release_verb = {
    .name = "release",
    .group = VERB_GROUP_CLUSTER,
    .summary = "Let other namespaces use a card whose memory cannot be cleared",
    .operands = "[DEVICE...]",
    .example = "worker-3-0000-3b-00.0-0\n--node worker-3",
    .run = run,
};
VERB_REGISTER(release_verb);
