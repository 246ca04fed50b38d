/* `cordon` and `uncordon` write the spec of a card's FpgaDevices. The agent does the rest. */
#include "cordon.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/condition.h>
#include <kubefpga/objects/device.h>

#include <poll.h>
#include <stdio.h>

enum {
    POLL_MS = 200
};

bool card_shows_cordon(const json_t *card, bool cordoned)
{
    JSON_EACH (port, card) {
        const char *reason = JSON_TEXT_AT(condition_if(port, "Offered", "False"), "reason");

        if (text_equal(reason, DEVICE_REASON_CORDONED) != cordoned)
            return false;
    }
    return true;
}

static int write_card(struct kube_client *client, const json_t *card,
                      const struct cordoning *cordoning, struct error *err)
{
    json_auto_t *patch =
        json_pack("{s:{s:o}}", "spec", "cordoned", cordoning->cordoned ? json_true() : json_null());

    JSON_EACH (port, card) {
        const struct kube_target target = { &kube_fpga_devices, .name = OBJECT_NAME(port),
                                            .dry_run = cordoning->dry_run };
        json_auto_t *written = kube_merge_patch(client, &target, patch, NULL, err);

        if (!written)
            return -1;
        if (json_is_true(JSON_AT(written, "spec", "cordoned")) != cordoning->cordoned)
            return error_set(err,
                             "%s cannot be cordoned: the cluster's FpgaDevice CRD lacks "
                             "spec.cordoned; upgrade the chart",
                             target.name);
    }
    return 0;
}

int cards_set_cordon(const struct card_choice *choice, const struct cordoning *cordoning)
{
    int status = EXIT_OK;

    JSON_EACH (card, choice->cards) {
        struct error failure = { 0 };

        if (write_card(choice->cluster.client, card, cordoning, &failure) < 0)
            status = verb_fail(&failure);
    }
    return status;
}

static const char *participle(const struct cordoning *cordoning)
{
    return cordoning->cordoned ? "cordoned" : "uncordoned";
}

static int await_agent(struct kube_client *client, json_t *card, const struct cordoning *cordoning,
                       int64_t deadline_ms, struct error *err)
{
    while (card_refresh(client, card, err) == 0) {
        const json_t *port = card_named_port(card);

        if (card_shows_cordon(card, cordoning->cordoned))
            return 0;
        if (clock_monotonic_ms() >= deadline_ms)
            return error_set(err,
                             "%s is marked as %s, but the agent of node %s has not confirmed that; "
                             "it takes effect when the agent does",
                             OBJECT_NAME(port), participle(cordoning),
                             JSON_TEXT_AT(port, "spec", "nodeName"));
        poll(NULL, 0, POLL_MS);
    }
    return -1;
}

int cards_await_cordon(const struct card_choice *choice, const struct cordoning *cordoning)
{
    int64_t deadline_ms = clock_monotonic_ms() + cordoning->wait_ms;
    bool waits = !cordoning->dry_run && cordoning->wait_ms > 0;
    int status = EXIT_OK;

    JSON_EACH (card, choice->cards) {
        struct error failure = { 0 };

        if (waits &&
            await_agent(choice->cluster.client, card, cordoning, deadline_ms, &failure) < 0) {
            status = verb_fail(&failure);
            continue;
        }
        JSON_EACH (port, card)
            printf("%s %s%s\n", OBJECT_NAME(port), cordoning->dry_run ? "would be " : "",
                   participle(cordoning));
    }
    return status;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    AUTO_CARD_CHOICE struct card_choice choice = CARD_CHOICE_INIT;
    struct cordoning cordoning = { text_equal(verb->name, "cordon"), .wait_ms = CORDON_WAIT_MS };
    /* clang-format off */
    const struct flag flags[] = {
        CARD_NODE_FLAG(&choice),
        { .name = "dry-run", .enabled = &cordoning.dry_run,
          .help = "only print what would be changed" },
        { .name = "wait", .value_name = "DURATION", .duration_ms = &cordoning.wait_ms,
          .help = "how long to wait for the agent; 0s not to" },
        CARD_CLUSTER_FLAGS(&choice),
        { 0 },
    };
    /* clang-format on */
    int status = card_choice_parse(&choice, verb, argc, argv, flags);

    if (status != FLAGS_PARSED)
        return status;
    return cards_set_cordon(&choice, &cordoning) ?: cards_await_cordon(&choice, &cordoning);
}

static const struct verb cordon_verb = {
    .name = "cordon",
    .group = VERB_GROUP_CLUSTER,
    .summary = "Keep new pods off a card, and leave those that it has",
    .operands = "[DEVICE...]",
    .example = "worker-3-0000-3b-00.0-0\n--node worker-3",
    .run = run,
};
VERB_REGISTER(cordon_verb);

static const struct verb uncordon_verb = {
    .name = "uncordon",
    .group = VERB_GROUP_CLUSTER,
    .summary = "Let a cordoned card take pods again",
    .operands = "[DEVICE...]",
    .example = "worker-3-0000-3b-00.0-0\n--node worker-3",
    .run = run,
};
VERB_REGISTER(uncordon_verb);
