/* Stories of one Bitstream. Each pass starts from the stored status alone, as a new leader's does.
 */
#include "controller/bitstream_status.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/bitstream_report.h>
#include <kubefpga/objects/condition.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    CARDS = 3, /* each on a node of its own */
};

static struct {
    json_t *bitstream;
    json_t *devices[CARDS];
    bool down[CARDS];
    bool spare[CARDS];
    int64_t seconds;
} world;

#define STATUS(...) JSON_TEXT_AT(world.bitstream, "status", __VA_ARGS__)

static json_t *status_of(int card)
{
    return JSON_AT(world.devices[card], "status");
}

static void set_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new(object, key, json_string(text));
}

static void report(int card, const char *sha256, const char *state)
{
    json_t *reports = JSON_AT(status_of(card), "bitstreams");

    for (size_t i = json_array_size(reports); i-- > 0;) {
        if (text_equal(JSON_TEXT_AT(json_array_get(reports, i), "sha256"), sha256))
            json_array_remove(reports, i);
    }
    json_array_append_new(reports, bitstream_report_to_json("fft", sha256, state, "why"));
}

static void declare(const char *sha256, const char *state)
{
    set_text(JSON_AT(world.bitstream, "spec"), "sha256", sha256);
    json_object_set_new(JSON_AT(world.bitstream, "spec"), "url",
                        json_sprintf("https://files/%s", sha256));
    for (int card = 0; card < CARDS; card++)
        report(card, sha256, state);
}

/* Every card holds a function that must not be overwritten. */
static int begin_story(void **state)
{
    (void)state;
    json_decref(world.bitstream);
    for (int card = 0; card < CARDS; card++)
        json_decref(world.devices[card]);
    memset(&world, 0, sizeof world);
    world.seconds = 100000;
    world.bitstream = json_pack("{s:{s:s, s:i}, s:{s:s, s:s}}", "metadata", "name", "fft",
                                "generation", 1, "spec", "interfaceId", "ours", "afuId", "aa");
    for (int card = 0; card < CARDS; card++)
        world.devices[card] =
            json_pack("{s:{s:o, s:s}, s:{s:o}, s:{s:s, s:s, s:s, s:b, s:[]}}", "metadata", "name",
                      json_sprintf("%d", card), "uid", "first", "spec", "nodeName",
                      json_sprintf("n%d", card), "status", "interfaceId", "ours", "afuId", "bb",
                      "mode", "region", "healthy", true, "bitstreams");
    declare("v1", "Ready");
    return 0;
}

static void pass_once(void)
{
    struct declaration declaration = declaration_from_json(world.bitstream);
    const struct declarations declared = { .items = &declaration, .count = 1 };
    const struct device *devices[CARDS];
    struct node nodes[CARDS] = { 0 };
    struct fleet_node fleet[CARDS];
    struct pool_slot slots[CARDS];

    for (int card = 0; card < CARDS; card++) {
        devices[card] = device_from_json(world.devices[card]);
        nodes[card].down = world.down[card];
        fleet[card] =
            (struct fleet_node){ "node", &nodes[card], world.down[card], &devices[card], 1 };
        slots[card] = (struct pool_slot){ devices[card], devices[card], &nodes[card],
                                          .loss = world.spare[card] ? LOSS_NONE : LOSS_PASSING };
    }

    struct trial_ground ground = trial_ground_of(slots, CARDS, world.seconds * 1000000);
    trial_ground_note(&ground, &declaration);

    AUTO_NODE_SAMPLES struct node_samples samples = node_samples_of(fleet, CARDS);
    const struct map named = { 0 };
    const struct bitstream_pass pass = { &declared, &named, &samples, &ground };
    json_object_set_new(world.bitstream, "status", bitstream_status(&pass, 0));
    trial_ground_release(&ground);
    for (int card = 0; card < CARDS; card++)
        device_free((struct device *)devices[card]);
}

/* `device` is the one that has the trial once the status has come to rest. */
static void expect(const char *reason, const char *in_service, const char *device)
{
    pass_once();
    pass_once();

    json_auto_t *rested = json_deep_copy(world.bitstream);
    pass_once();
    assert_true(json_equal(rested, world.bitstream));

    const json_t *ready = condition_find(JSON_AT(world.bitstream, "status", "conditions"), "Ready");
    assert_string_equal(JSON_TEXT_AT(ready, "reason"), reason);
    assert_string_equal(JSON_TEXT_AT(ready, "status"),
                        text_equal(reason, "Staged") ? "True" : "False");
    assert_string_equal(STATUS("inService"), in_service);
    assert_string_equal(STATUS("rollout", "device"), device);
}

/* The agent of the device that has the trial says this of it. */
static void answer(const char *state)
{
    const struct declaration declaration = declaration_from_json(world.bitstream);
    const json_t *trial = trial_under_way(&declaration);

    json_object_set_new(status_of(JSON_TEXT_AT(trial, "device")[0] - '0'), "trial",
                        json_pack("{s:s, s:s, s:s, s:s}", "id", JSON_TEXT_AT(trial, "beganAt"),
                                  "afuId", "aa", "sha256", declaration.sha256, "state", state));
}

/* And takes that back once the order has gone. */
static void end_trial(const char *state)
{
    answer(state);
    pass_once();
    for (int card = 0; card < CARDS; card++)
        json_object_del(status_of(card), "trial");
}

static void ask(int card, const char *sha256)
{
    json_object_set_new(status_of(card), "holder", json_object());
    json_object_set_new(status_of(card), "wantsTrial",
                        json_pack("{s:s, s:s}", "afuId", "aa", "sha256", sha256));
}

static void put_v1_in_service(void)
{
    for (int card = 0; card < CARDS; card++)
        world.spare[card] = true;
    expect("Trying", "", "0");
    end_trial("Passed");
    expect("Staged", "v1", "");
}

static void assert_good(const char *want)
{
    const json_t *good = JSON_AT(world.bitstream, "status", "goodBuilds");
    AUTO_BUFFER struct buffer digests = { 0 };

    for (size_t i = 0; i < json_array_size(good); i++)
        buffer_printf(&digests, "%s ", JSON_TEXT_AT(json_array_get(good, i), "sha256"));
    buffer_printf(&digests, "(%s)", STATUS("previous", "sha256"));
    assert_string_equal(buffer_text(&digests), want);
}

static void a_first_build_that_no_idle_card_can_try_is_ready(void **state)
{
    (void)state;
    expect("Staged", "v1", "");
    ask(1, "v1");
    ask(2, "v1");
    expect("Staged", "v1", "1");
    end_trial("Refused");
    expect("Rejected", "", "");
}

static void but_not_while_pods_may_get_an_inherited_file(void **state)
{
    (void)state;
    json_object_set_new(status_of(1), "storedFunctions", json_pack("[s]", "aa"));
    expect("AwaitingTrial", "", "");
}

static void an_untried_first_build_is_kept_for_a_rollback(void **state)
{
    (void)state;
    expect("Staged", "v1", "");
    declare("v2", "Ready");
    expect("Staged", "v2", "");
    assert_good("(v1)");
    declare("v1", "Ready");
    pass_once();
    assert_string_equal(STATUS("rollout", "state"), "AwaitingPod");
}

static void a_spare_card_goes_before_one_that_holds_the_function(void **state)
{
    (void)state;
    set_text(status_of(0), "afuId", "aa");
    world.spare[2] = true;
    expect("Trying", "", "2");
    end_trial("Declined");
    expect("Trying", "", "0");
    world.seconds += 6;
    end_trial("Declined");
    expect("Trying", "", "2");
}

static void a_port_beside_a_pod_goes_last(void **state)
{
    (void)state;
    set_text(JSON_AT(world.devices[1], "spec"), "nodeName", "n0");
    json_object_set_new(status_of(1), "holder", json_object());
    world.spare[0] = true;
    set_text(status_of(2), "afuId", "aa");
    expect("Trying", "", "2");
    end_trial("Declined");
    expect("Trying", "", "0");
}

static void a_pool_keeps_its_members_from_other_functions(void **state)
{
    (void)state;
    world.spare[0] = true;
    for (int card = 0; card < 2; card++)
        json_object_set_new(JSON_AT(world.devices[card], "spec"), "pool",
                            json_pack("{s:s, s:s}", "name", "p", "afuId", card ? "aa" : "cc"));
    expect("Trying", "", "1");
}

static void an_update_that_no_idle_card_can_try_waits_for_a_pod(void **state)
{
    (void)state;
    put_v1_in_service();
    memset(world.spare, 0, sizeof world.spare);
    declare("v2", "Ready");
    expect("AwaitingTrial", "v1", "");
    ask(2, "v2");
    expect("Trying", "v1", "2");
    end_trial("Passed");
    expect("Staged", "v2", "");
}

static void no_pod_is_asked_while_an_idle_card_is_getting_the_file(void **state)
{
    (void)state;
    world.spare[1] = true;
    report(1, "v1", "Downloading");
    expect("Downloading", "", "");
    assert_string_equal(STATUS("rollout", "state"), "Pending");
    report(1, "v1", "DiskFull");
    expect("DiskFull", "", "");
    assert_string_equal(STATUS("rollout", "state"), "AwaitingPod");
}

static void a_bad_build_is_never_tried_again(void **state)
{
    (void)state;
    put_v1_in_service();
    declare("v2", "Ready");
    expect("Trying", "v1", "0");
    end_trial("Refused");
    expect("Rejected", "v1", "");
    declare("v3", "Ready");
    expect("Trying", "v1", "0");
    end_trial("Passed");
    expect("Staged", "v3", "");
    assert_good("v3 (v1)");
    declare("v2", "Ready");
    expect("Rejected", "v3", "");

    set_text(JSON_AT(world.devices[0], "metadata"), "uid", "made anew");
    expect("Trying", "v3", "0");
}

static void one_card_at_fault_bans_nothing_but_two_do(void **state)
{
    (void)state;
    put_v1_in_service();
    declare("v2", "Ready");
    expect("Trying", "v1", "0");
    end_trial("Failed");
    expect("Trying", "v1", "1");
    end_trial("Passed");
    expect("Staged", "v2", "");

    declare("v3", "Ready");
    expect("Trying", "v2", "0");
    end_trial("Failed");
    expect("Trying", "v2", "1");
    end_trial("Failed");
    expect("Rejected", "v2", "");
}

static void the_same_card_failing_twice_is_still_one(void **state)
{
    (void)state;
    world.spare[0] = true;
    for (int round = 0; round < 2; round++) {
        expect("Trying", "", "0");
        end_trial("Failed");
        expect("TrialFailed", "", "");
        world.seconds += 601;
    }
}

static void a_trial_passes_on_only_once_its_device_has_let_go(void **state)
{
    (void)state;
    world.spare[0] = world.spare[1] = true;
    expect("Trying", "", "0");
    answer("Accepted");
    world.seconds += 60;
    expect("Trying", "", "0");
    answer("Declined");
    expect("Trying", "", "");
    json_object_del(status_of(0), "trial");
    expect("Trying", "", "1");
}

static void a_silent_agent_or_a_dead_node_loses_the_trial(void **state)
{
    (void)state;
    put_v1_in_service();
    declare("v2", "Ready");
    expect("Trying", "v1", "0");
    world.seconds += 11;
    expect("Trying", "v1", "1");
    answer("Accepted");
    world.down[1] = true;
    expect("Trying", "v1", "2");
}

static void a_build_that_takes_nodes_down_gets_two(void **state)
{
    (void)state;
    put_v1_in_service();
    declare("v2", "Ready");
    for (int card = 0; card < 2; card++) {
        expect("Trying", "v1", card ? "1" : "0");
        answer("Loading");
        world.down[card] = true;
    }
    expect("Rejected", "v1", "");
}

static void a_rollback_needs_no_trial_also_during_one(void **state)
{
    (void)state;
    put_v1_in_service();
    declare("v2", "Ready");
    expect("Trying", "v1", "0");
    declare("v1", "Ready");
    expect("Staged", "v1", "");
    assert_null(JSON_AT(world.bitstream, "status", "trials"));

    declare("v2", "Ready");
    expect("Trying", "v1", "0");
    end_trial("Passed");
    declare("v1", "Ready");
    expect("Staged", "v1", "");
    assert_good("v1 (v2)");
}

static void earlier_builds_serve_until_every_node_has_a_newer_one(void **state)
{
    static const char *const digests[] = { "v2", "v3", "v4" };

    (void)state;
    put_v1_in_service();
    for (size_t i = 0; i < ARRAY_SIZE(digests); i++) {
        declare(digests[i], "Ready");
        report(2, digests[i], "DiskFull");
        pass_once();
        end_trial("Passed");
        expect("DiskFull", digests[i], "");
    }
    assert_good("v4 v3 v2 ()");
    report(2, "v4", "Ready");
    expect("Staged", "v4", "");
    assert_good("v4 (v3)");
}

static void a_build_that_no_node_trusts_is_not_in_service(void **state)
{
    (void)state;
    put_v1_in_service();
    declare("v2", "DownloadFailed");
    expect("DownloadFailed", "v1", "");
    for (int card = 0; card < CARDS; card++)
        report(card, "v1", "Untrusted");
    expect("DownloadFailed", "", "");
}

static void no_url_that_may_hold_a_secret_is_recorded(void **state)
{
    static const char *const urls[] = { "https://me:secret@files/v1", "https://files/v1?secret",
                                        "oci://files/fft@sha256:00" };

    (void)state;
    put_v1_in_service();
    for (size_t i = 0; i < ARRAY_SIZE(urls); i++) {
        set_text(JSON_AT(world.bitstream, "spec"), "url", urls[i]);
        expect("Staged", "v1", "");

        AUTO_FREE char *text = json_dumps(JSON_AT(world.bitstream, "status"), 0);
        assert_int_equal(strstr(text, urls[i]) != NULL, !strstr(urls[i], "secret"));
        assert_non_null(strstr(text, "https://files/v1\""));
    }
}

static void what_an_earlier_release_had_in_service_stays_so(void **state)
{
    (void)state;
    for (int has_failed = 0; has_failed < 2; has_failed++) {
        json_object_set_new(world.bitstream, "status",
                            json_pack("{s:i, s:[{s:s, s:s}]}", "observedGeneration", 1,
                                      "conditions", "type", "Ready", "status", "True"));
        json_object_set_new(status_of(has_failed), has_failed ? "failedBitstream" : "bitstream",
                            json_pack("{s:s, s:s}", "storeId", "aa", "payloadSha256", "p"));
        pass_once();
        assert_good(has_failed ? "()" : "v1 ()");
    }
}

#define STORY(test) cmocka_unit_test_setup(test, begin_story)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY(a_first_build_that_no_idle_card_can_try_is_ready),
        STORY(but_not_while_pods_may_get_an_inherited_file),
        STORY(an_untried_first_build_is_kept_for_a_rollback),
        STORY(a_spare_card_goes_before_one_that_holds_the_function),
        STORY(a_port_beside_a_pod_goes_last),
        STORY(a_pool_keeps_its_members_from_other_functions),
        STORY(an_update_that_no_idle_card_can_try_waits_for_a_pod),
        STORY(no_pod_is_asked_while_an_idle_card_is_getting_the_file),
        STORY(a_bad_build_is_never_tried_again),
        STORY(one_card_at_fault_bans_nothing_but_two_do),
        STORY(the_same_card_failing_twice_is_still_one),
        STORY(a_trial_passes_on_only_once_its_device_has_let_go),
        STORY(a_silent_agent_or_a_dead_node_loses_the_trial),
        STORY(a_build_that_takes_nodes_down_gets_two),
        STORY(a_rollback_needs_no_trial_also_during_one),
        STORY(earlier_builds_serve_until_every_node_has_a_newer_one),
        STORY(a_build_that_no_node_trusts_is_not_in_service),
        STORY(no_url_that_may_hold_a_secret_is_recorded),
        STORY(what_an_earlier_release_had_in_service_stays_so),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
