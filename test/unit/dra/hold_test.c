#include "dra/hold.h"

#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define ID "0000:05:00.0-0"

/* A pod's UID is "<namespace><number>", with a namespace of one letter. */
struct sketch {
    const char *uid;
    const char *claim; /* "" where the pod is too large to tell */
    enum use_state state;
    bool is_unreserved;
    bool has_admin_access;
};

static struct owner owner_of(const char *uid, const char *claim)
{
    struct owner owner = { .namespace = { uid[0] } };

    TEXT_COPY(owner.uid, uid);
    TEXT_COPY(owner.resource_claim.uid, claim);
    return owner;
}

static struct claim_use use_of(const struct sketch *sketch)
{
    return (struct claim_use){
        .user = owner_of(sketch->uid, sketch->claim),
        .state = sketch->state,
        .is_reserved = !sketch->is_unreserved,
        .has_admin_access = sketch->has_admin_access,
        .ports = { { .device = dra_device_name(ID) } },
        .port_count = sketch->claim[0] != '\0',
    };
}

static struct holder_report survey_port(struct port *port, const struct claim_uses *uses,
                                        bool owner_remains, struct survey *survey)
{
    const struct port_table table = { .ports = port, .count = 1 };
    struct holder_report report = { 0 };
    struct survey own = { &table, .reports = &report, .incomplete = survey->incomplete };

    TEXT_COPY(port->seen.id, ID);
    hold_report(uses, &owner_remains, &(struct verdict){ 0 }, &own);
    survey->incomplete = own.incomplete;
    survey->is_provisional = own.is_provisional;
    return report;
}

/* Unless the port is free, pod a1 has it through claim x. */
static const struct story {
    const char *name;
    enum {
        FREE,
        UNPREPARED,
        PREPARED
    } port;
    bool owner_remains;
    bool is_incomplete;
    struct sketch pods[2];
    const char *holder; /* "" for none */
} stories[] = {
    { "an allocation holds it", FREE, .pods = { { "b1", .claim = "y" } }, .holder = "b1" },
    { "but not for a pod that the claim is not reserved for", FREE,
      .pods = { { "b1", "y", .is_unreserved = true } }, .holder = "" },
    { "nor with adminAccess", FREE, .pods = { { "b1", "y", .has_admin_access = true } },
      .holder = "" },
    { "the owner comes before the next allocation", UNPREPARED, .owner_remains = true,
      .pods = { { "b1", .claim = "y" } }, .holder = "a1" },
    { "a sharer comes before the next allocation", PREPARED,
      .pods = { { "b1", .claim = "y" }, { "a2", .claim = "x" } }, .holder = "a2" },
    { "and so do its processes, after Unprepare too", UNPREPARED,
      .pods = { { "b1", .claim = "y" }, { "a2", "x", .state = USE_OUTSTAYING } }, .holder = "a2" },
    { "a prepared claim is kept for a moment", PREPARED,
      .pods = { { "a1", "x", .state = USE_JUST_ENDED }, { "b1", .claim = "y" } }, .holder = "a1" },
    { "but not beyond Unprepare", UNPREPARED,
      .pods = { { "a1", "x", .state = USE_JUST_ENDED }, { "b1", .claim = "y" } }, .holder = "b1" },
    { "nor for ever without one", PREPARED, .holder = "" },
    { "a pod that has not been looked at may share it", PREPARED, .is_incomplete = true,
      .pods = { { "b1", .claim = "y" } }, .holder = "a1" },
    { "so may one of the namespace that is too large", PREPARED, .pods = { { "a2", .claim = "" } },
      .holder = "a2" },
    { "but none of another namespace", PREPARED, .pods = { { "b1", .claim = "" } }, .holder = "" },
};

static void test_who_holds_a_port(void **state)
{
    (void)state;
    for (const struct story *story = stories; story < stories + ARRAY_SIZE(stories); story++) {
        struct port port = { .mode = NODE_MODE_DRA };
        struct claim_use items[ARRAY_SIZE(story->pods)];
        struct claim_uses uses = { items, .is_complete = !story->is_incomplete };

        if (story->port != FREE) {
            port.holder = HOLDER_RESERVED;
            port.owner = owner_of("a1", "x");
        }
        if (story->port == PREPARED) {
            port.claim.owner = port.owner;
            port.watch.state = WATCH_RUNNING;
        }
        for (; uses.count < ARRAY_SIZE(items) && story->pods[uses.count].uid; uses.count++)
            items[uses.count] = use_of(&story->pods[uses.count]);

        const struct hold hold =
            survey_port(&port, &uses, story->owner_remains, &(struct survey){ 0 }).hold;
        if (hold.held != (story->holder[0] != '\0') || !text_equal(hold.owner.uid, story->holder))
            fail_msg("%s: the holder is \"%s\"", story->name, hold.owner.uid);
    }
}

static void test_a_claim_takes_over_only_a_port_that_is_surely_not_the_device_plugins(void **state)
{
    struct claim_use use = use_of(&(struct sketch){ "a1", .claim = "x" });
    struct claim_uses uses = { &use, 1, .is_complete = true };
    struct port unrecorded = { 0 };
    struct port offered = { .mode = NODE_MODE_REGION, .resource = "region" };
    struct survey survey = { 0 };

    (void)state;
    const struct holder_report taken = survey_port(&unrecorded, &uses, false, &survey);
    assert_true(taken.hold.held && text_equal(taken.resource, DRA_DRIVER));
    assert_false(survey_port(&offered, &uses, false, &survey).hold.held);
    survey.incomplete = true;
    assert_false(survey_port(&unrecorded, &uses, false, &survey).hold.held);

    /* Only a port that could be a claim's waits for the API server. */
    uses = (struct claim_uses){ .is_complete = false };
    survey = (struct survey){ 0 };
    survey_port(&offered, &uses, false, &survey);
    assert_false(survey.incomplete || survey.is_provisional);
    survey_port(&unrecorded, &uses, false, &survey);
    assert_true(survey.incomplete && survey.is_provisional);
}

static void test_a_claim_that_was_allocated_anew_keeps_its_old_port_too(void **state)
{
    struct claim_use next = use_of(&(struct sketch){ "a2", .claim = "x" });
    const struct claim_uses uses = { &next, 1, .is_complete = true };
    struct port port = { .mode = NODE_MODE_DRA,
                         .holder = HOLDER_READY,
                         .watch.state = WATCH_RUNNING };

    (void)state;
    port.claim.owner = port.owner = owner_of("a1", "x");
    assert_false(survey_port(&port, &uses, false, &(struct survey){ 0 }).hold.lacks_allocation);
    next.ports[0].device = dra_device_name("0000:06:00.0-0");

    const struct hold hold = survey_port(&port, &uses, false, &(struct survey){ 0 }).hold;
    assert_true(hold.held && hold.lacks_allocation);
}

static void test_no_container_runs_only_if_that_is_known_of_every_sharer(void **state)
{
    static const struct {
        enum activity sharer;
        bool is_complete;
        enum activity expected;
    } cases[] = {
        { ACTIVITY_NONE, true, ACTIVITY_NONE },
        { ACTIVITY_NONE, false, ACTIVITY_UNKNOWN },
        { ACTIVITY_UNKNOWN, true, ACTIVITY_UNKNOWN },
        { ACTIVITY_RUNNING, true, ACTIVITY_RUNNING },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct claim_use pods[] = { use_of(&(struct sketch){ "a1", .claim = "x" }),
                                    use_of(&(struct sketch){ "a2", .claim = "x" }) };
        const struct claim_uses uses = { pods, ARRAY_SIZE(pods), cases[i].is_complete };
        struct port port = { .mode = NODE_MODE_DRA, .holder = HOLDER_RESERVED };

        pods[0].activity = ACTIVITY_NONE;
        pods[1].activity = cases[i].sharer;
        assert_int_equal(survey_port(&port, &uses, true, &(struct survey){ 0 }).hold.activity,
                         cases[i].expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_who_holds_a_port),
        cmocka_unit_test(test_a_claim_that_was_allocated_anew_keeps_its_old_port_too),
        cmocka_unit_test(test_no_container_runs_only_if_that_is_known_of_every_sharer),
        cmocka_unit_test(test_a_claim_takes_over_only_a_port_that_is_surely_not_the_device_plugins),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
