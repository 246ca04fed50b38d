/* Ends the reservation of cards whose memory cannot be cleared. The agent has the last word. */
#include "cluster.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/diagnose/snapshot.h>
#include <kubefpga/objects/device.h>

#include <poll.h>
#include <stdio.h>

enum {
    POLL_MS = 200
};

struct release {
    struct kube_client *client;
    const char *node; /* or "" */
    const struct operands *names;
    bool dry_run;
    int64_t wait_ms;
    const json_t *devices; /* all of the cluster's */
};

static bool on_same_card(const json_t *a, const json_t *b)
{
    return text_equal(JSON_TEXT_AT(a, "spec", "nodeName"), JSON_TEXT_AT(b, "spec", "nodeName")) &&
           text_equal(JSON_TEXT_AT(a, "status", "pciAddress"),
                      JSON_TEXT_AT(b, "status", "pciAddress"));
}

static bool is_on_node(const struct release *release, const json_t *device)
{
    return !release->node[0] || text_equal(JSON_TEXT_AT(device, "spec", "nodeName"), release->node);
}

/* An ID, as `devices` prints it, may be on several nodes. */
static json_t *find_device(const struct release *release, const char *name, struct error *err)
{
    json_t *found = NULL;

    JSON_EACH (device, release->devices) {
        if (!is_on_node(release, device) ||
            !TEXT_IS_ONE_OF(name, OBJECT_NAME(device), JSON_TEXT_AT(device, "status", "id")))
            continue;
        if (found) {
            error_set(err, "several nodes have a device %s; add --node", name);
            return NULL;
        }
        found = device;
    }
    if (!found)
        error_set(err, "there is no device %s%s%s; see `kubectl get fpgadevices`", name,
                  release->node[0] ? " on node " : "", release->node);
    return found;
}

static void choose_card(json_t *cards, json_t *device)
{
    JSON_EACH (chosen, cards) {
        if (on_same_card(chosen, device))
            return;
    }
    json_array_append(cards, device);
}

/* One port for each card that was asked for. */
static int choose_cards(const struct release *release, json_t *cards, struct error *err)
{
    for (size_t i = 0; i < release->names->count; i++) {
        json_t *device = find_device(release, release->names->values[i], err);

        if (!device)
            return -1;
        choose_card(cards, device);
    }
    JSON_EACH (device, release->devices) {
        if (release->names->count == 0 && is_on_node(release, device))
            choose_card(cards, device);
    }
    return json_array_size(cards) > 0 ? 0 : error_set(err, "node %s has no device", release->node);
}

/* A pod of another namespace may have a port too: it waits there for this release. */
static int check_not_held(const struct release *release, const json_t *card, const char *tenant,
                          struct error *err)
{
    JSON_EACH (port, release->devices) {
        struct device_details details = device_details_from_json(port);

        if (on_same_card(card, port) && text_equal(details.holder.namespace, tenant))
            return error_set(err, "%s is held by pod %s/%s; release it once that has ended",
                             OBJECT_NAME(port), tenant, details.holder.pod);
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
    AUTO(device_free) struct device *device = device_from_json(card);
    const struct kube_target target = { &kube_fpga_devices, .name = device->name,
                                        .dry_run = release->dry_run };

    if (!device->reserved_for[0]) {
        printf("%s is not reserved\n", device->name);
        return 0;
    }
    if (check_not_held(release, card, device->reserved_for, err) < 0)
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

/* A name that is wrong releases nothing. A card that cannot be released holds up no other. */
static int release_cards(struct release *release)
{
    AUTO_SEEN struct seen devices = { 0 };
    json_auto_t *cards = json_array();
    struct error err = { 0 };
    int status = EXIT_OK;

    seen_list(&devices, release->client, &(struct kube_target){ .resource = &kube_fpga_devices });
    if (!devices.value)
        return verb_fail(&devices.failure);
    release->devices = devices.value;
    if (choose_cards(release, cards, &err) < 0)
        return verb_fail(&err);
    JSON_EACH (card, cards) {
        struct error failure = { 0 };

        if (release_card(release, card, &failure) < 0)
            status = verb_fail(&failure);
    }
    return status;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    AUTO_CLUSTER struct cluster cluster = { 0 };
    struct operands names = { .most = SIZE_MAX };
    struct release release = { .node = "", .names = &names, .wait_ms = 30000 };
    /* clang-format off */
    const struct flag flags[] = {
        { .name = "node", .value_name = "NAME", .text = &release.node,
          .help = "where the devices are; with none named, all of this node's" },
        { .name = "dry-run", .enabled = &release.dry_run,
          .help = "only print what would be released" },
        { .name = "wait", .value_name = "DURATION", .duration_ms = &release.wait_ms,
          .help = "how long to wait for the agent, for each card" },
        CLUSTER_FLAGS(&cluster, "ignored: devices have none"),
        { 0 },
    };
    /* clang-format on */
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, &names);

    if (status != FLAGS_PARSED)
        return status;
    if (names.count == 0 && !release.node[0])
        return verb_usage_error(verb, "name a device, or a node with --node");
    if (cluster_connect(&cluster, "cli", &err) < 0)
        return verb_fail(&err);
    release.client = cluster.client;
    return release_cards(&release);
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
