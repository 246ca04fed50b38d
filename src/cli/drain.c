/*
 * Cordons cards, evicts their pods, and waits until the agents report them free. Each round begins
 * from what the cluster shows, so a pod that was on its way to a card is evicted like any other.
 *
 * In mode dra a port also belongs to the pods of the ResourceClaim that it is allocated to: to
 * those that share it, and to those that the agent has not heard of yet.
 */
#include "cordon.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/dra.h>
#include <kubefpga/objects/eviction.h>

#include <poll.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    POLL_MS = 500,
    BUDGET_RETRY_MS = 5000, /* as in kubectl drain */
};

struct drain {
    struct kube_client *client;
    json_t *cards;
    json_t *claims; /* that are allocated a port of those */
    bool force;
    bool delete_emptydir_data;
    bool dry_run;
    int64_t grace_seconds; /* negative for each pod's own */
    int64_t timeout_ms;    /* 0 for none */
    int64_t next_eviction_ms;
};

/* Adds the pod under its UID, unless it is on its way out already. */
static int add_pod(const struct drain *drain, const struct evictee *who, json_t *pods,
                   struct error *err)
{
    json_t *pod;

    if (eviction_fetch_pod(drain->client, who, NULL, &pod, err) < 0)
        return -1;
    if (pod)
        json_object_set_new(pods, JSON_TEXT_AT(pod, "metadata", "uid"), pod);
    return 0;
}

static int add_holder(const struct drain *drain, const json_t *port, json_t *pods,
                      struct error *err)
{
    AUTO(device_free) struct device *device = device_from_json(port);
    const struct evictee who = eviction_holder_of(device);

    return who.name[0] ? add_pod(drain, &who, pods, err) : 0;
}

/* The FpgaDevice of a port that is being drained and that the claim has, or NULL. */
static const json_t *find_port_of_claim(const struct drain *drain, const json_t *object)
{
    const struct dra_claim claim = dra_claim_from_json(object);

    JSON_EACH (card, drain->cards) {
        JSON_EACH (port, card) {
            if (dra_claim_find(&claim, JSON_TEXT_AT(port, "spec", "nodeName"),
                               JSON_TEXT_AT(port, "status", "id")))
                return port;
        }
    }
    return NULL;
}

static int keep_claim(json_t *claim, void *context, struct error *err)
{
    struct drain *drain = context;

    (void)err;
    if (find_port_of_claim(drain, claim))
        json_array_append(drain->claims, claim);
    return 0;
}

static bool is_any_in_mode_dra(const json_t *cards)
{
    JSON_EACH (card, cards) {
        JSON_EACH (port, card) {
            if (node_mode_traits(node_mode_parse(JSON_TEXT_AT(port, "status", "mode"))).by_claims)
                return true;
        }
    }
    return false;
}

/* Nothing selects claims by device, so all are listed only when the known ones have gone. */
static int refresh_claims(struct drain *drain, struct error *err)
{
    struct kube_target target = { &kube_resource_claims, .fields = { dra_claim_fields } };
    json_auto_t *known = drain->claims;

    drain->claims = json_array();
    JSON_EACH (before, known) {
        struct kube_target one = target;

        one.namespace = OBJECT_NAMESPACE(before);
        one.name = OBJECT_NAME(before);

        json_auto_t *claim = kube_get(drain->client, &one, NULL, err);
        if (claim)
            keep_claim(claim, drain, err);
        else if (err->code != KUBE_NOT_FOUND)
            return -1;
    }
    if (json_array_size(drain->claims) > 0 || !is_any_in_mode_dra(drain->cards))
        return 0;
    return kube_list(drain->client, &target, keep_claim, drain, NULL, err);
}

static int add_pods_of_claim(const struct drain *drain, const json_t *object, json_t *pods,
                             struct error *err)
{
    const struct dra_claim claim = dra_claim_from_json(object);
    const char *node = JSON_TEXT_AT(find_port_of_claim(drain, object), "spec", "nodeName");
    struct dra_pod user;

    for (size_t index = 0; dra_claim_next_pod(&claim, &index, &user);) {
        const struct evictee who = { claim.namespace, user.name, user.uid, node };

        if (add_pod(drain, &who, pods, err) < 0)
            return -1;
    }
    return 0;
}

static int find_pods(struct drain *drain, json_t *pods, struct error *err)
{
    JSON_EACH (card, drain->cards) {
        if (card_refresh(drain->client, card, err) < 0)
            return -1;
        JSON_EACH (port, card) {
            if (add_holder(drain, port, pods, err) < 0)
                return -1;
        }
    }
    if (refresh_claims(drain, err) < 0)
        return -1;
    JSON_EACH (claim, drain->claims) {
        if (add_pods_of_claim(drain, claim, pods, err) < 0)
            return -1;
    }
    return 0;
}

static int check_nothing_is_lost(const struct drain *drain, const json_t *pod, struct error *err)
{
    json_auto_t *job = NULL;

    if (!drain->force && eviction_fetch_job(drain->client, pod, NULL, &job, err) < 0)
        return -1;
    if (!drain->force && eviction_why_unreplaced(pod, job))
        return error_set(err, "%s; use --force to evict it all the same",
                         eviction_why_unreplaced(pod, job));
    if (!drain->delete_emptydir_data && eviction_loses_emptydir(pod))
        return error_set(err, "its emptyDir volume would be lost; use --delete-emptydir-data");
    return 0;
}

static int fail_for_pod(const json_t *pod, struct error *err)
{
    error_wrap(err, "cannot evict pod %s/%s", OBJECT_NAMESPACE(pod), OBJECT_NAME(pod));
    return verb_fail(err);
}

static int evict(struct drain *drain, const json_t *pod)
{
    struct error err = { 0 };

    /* The last eviction may have used up the retries of this pod's Job. */
    if (check_nothing_is_lost(drain, pod, &err) < 0)
        return fail_for_pod(pod, &err);
    if (eviction_request(drain->client, pod, drain->grace_seconds, drain->dry_run, NULL, &err) ==
        0) {
        printf("pod %s/%s %s\n", OBJECT_NAMESPACE(pod), OBJECT_NAME(pod),
               drain->dry_run ? "would be evicted" : "evicted");
        return EXIT_OK;
    }
    if (err.code != KUBE_TOO_MANY_REQUESTS)
        return fail_for_pod(pod, &err);
    fprintf(stderr, "%s: pod %s/%s has to wait: %s\n", verb_program_name(), OBJECT_NAMESPACE(pod),
            OBJECT_NAME(pod), err.text);
    drain->next_eviction_ms = clock_monotonic_ms() + BUDGET_RETRY_MS;
    return EXIT_OK;
}

/* As in kubectl drain, one pod that may not be evicted keeps all of them where they are. */
static int evict_all(struct drain *drain, json_t *pods)
{
    int status = EXIT_OK;
    const char *uid;
    const json_t *pod;

    json_object_foreach (pods, uid, pod) {
        struct error objection = { 0 };

        if (check_nothing_is_lost(drain, pod, &objection) < 0)
            status = fail_for_pod(pod, &objection);
    }
    json_object_foreach (pods, uid, pod)
        status = status ?: evict(drain, pod);
    fflush(stdout);
    return status;
}

static int check_drained(const struct drain *drain, struct error *why_not)
{
    const json_t *claim = json_array_get(drain->claims, 0);

    JSON_EACH (card, drain->cards) {
        JSON_EACH (port, card) {
            const json_t *holder = JSON_AT(port, "status", "holder");

            if (holder && JSON_AT(holder, "pod"))
                return error_set(why_not, "%s is still held by pod %s/%s", OBJECT_NAME(port),
                                 JSON_TEXT_AT(holder, "namespace"), JSON_TEXT_AT(holder, "pod"));
            if (holder)
                return error_set(why_not, "%s is still held by a pod", OBJECT_NAME(port));
        }
        if (!card_shows_cordon(card, true))
            return error_set(why_not, "the agent of %s has not confirmed the cordon",
                             OBJECT_NAME(card_named_port(card)));
    }
    if (claim)
        return error_set(why_not, "%s is still allocated to ResourceClaim %s/%s",
                         OBJECT_NAME(find_port_of_claim(drain, claim)), OBJECT_NAMESPACE(claim),
                         OBJECT_NAME(claim));
    return 0;
}

/* Were it to go on, it would evict each pod that the card is given in the last one's place. */
static int check_still_cordoned(const json_t *cards, struct error *err)
{
    JSON_EACH (card, cards) {
        if (!json_is_true(JSON_AT(card_named_port(card), "spec", "cordoned")))
            return error_set(err, "%s has been uncordoned meanwhile",
                             OBJECT_NAME(card_named_port(card)));
    }
    return 0;
}

static int empty_cards(struct drain *drain, int64_t deadline_ms)
{
    for (;; poll(NULL, 0, POLL_MS)) {
        json_auto_t *pods = json_object();
        struct error err = { 0 };

        if (find_pods(drain, pods, &err) < 0)
            return verb_fail(&err);
        if (drain->dry_run)
            return evict_all(drain, pods);
        if (check_still_cordoned(drain->cards, &err) < 0)
            return verb_fail(&err);
        if (check_drained(drain, &err) == 0)
            return EXIT_OK;
        if (clock_monotonic_ms() >= drain->next_eviction_ms && evict_all(drain, pods) != EXIT_OK)
            return EXIT_FAILED;
        if (clock_monotonic_ms() >= deadline_ms) {
            error_wrap(&err, "not drained within --timeout, and left cordoned");
            return verb_fail(&err);
        }
    }
}

static int drain_cards(struct drain *drain, const struct card_choice *choice)
{
    int64_t timeout_ms = drain->timeout_ms ?: INT64_MAX / 2;
    int64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    const struct cordoning cordoning = { true, drain->dry_run, MIN(timeout_ms, CORDON_WAIT_MS) };

    if (cards_set_cordon(choice, &cordoning) != EXIT_OK)
        return EXIT_FAILED;
    /* So that no new pod takes an evicted one's port. An agent that is down gives out none. */
    cards_await_cordon(choice, &cordoning);
    fflush(stdout);
    if (empty_cards(drain, deadline_ms) != EXIT_OK)
        return EXIT_FAILED;
    JSON_EACH (card, drain->cards) {
        JSON_EACH (port, card)
            printf("%s %sdrained\n", OBJECT_NAME(port), drain->dry_run ? "would be " : "");
    }
    return EXIT_OK;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    AUTO_CARD_CHOICE struct card_choice choice = CARD_CHOICE_INIT;
    struct drain drain = { .grace_seconds = -1 };
    /* clang-format off */
    const struct flag flags[] = {
        CARD_NODE_FLAG(&choice),
        { .name = "force", .enabled = &drain.force,
          .help = "also evict pods that no controller would replace" },
        { .name = "delete-emptydir-data", .enabled = &drain.delete_emptydir_data,
          .help = "also evict pods that have an emptyDir volume" },
        { .name = "grace-period", .value_name = "SECONDS", .number = &drain.grace_seconds,
          .help = "for each pod to end; else its own" },
        { .name = "timeout", .value_name = "DURATION", .duration_ms = &drain.timeout_ms,
          .help = "when to give up; else never" },
        { .name = "dry-run", .enabled = &drain.dry_run,
          .help = "only print what would be evicted" },
        CARD_CLUSTER_FLAGS(&choice),
        { 0 },
    };
    /* clang-format on */
    int status = card_choice_parse(&choice, verb, argc, argv, flags);

    if (status != FLAGS_PARSED)
        return status;
    drain.client = choice.cluster.client;
    drain.cards = choice.cards;
    status = drain_cards(&drain, &choice);
    json_decref(drain.claims);
    return status;
}

static const struct verb drain_verb = {
    .name = "drain",
    .group = VERB_GROUP_CLUSTER,
    .summary = "Cordon a card, evict its pods, and wait until it is free",
    .operands = "[DEVICE...]",
    .example = "worker-3-0000-3b-00.0-0 --timeout 10m\n--node worker-3 --dry-run",
    .run = run,
};
VERB_REGISTER(drain_verb);
