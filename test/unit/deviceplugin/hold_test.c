#include "deviceplugin/hold.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define OWNER_A                                                                                    \
    {                                                                                              \
        "team", "a", .uid = "uid-a"                                                                \
    }
#define HELD_BY_A                                                                                  \
    {                                                                                              \
        .held = true, .owner = OWNER_A                                                             \
    }

static const struct kubelet_assignment listed_a = { .namespace = "team", .pod = "a" };
static const struct kubelet_assignment listed_b = { .namespace = "team", .pod = "b" };
static const struct kubelet_assignment checkpointed_a = { .pod_uid = "uid-a" };
static const struct kubelet_assignment checkpointed_b = { .pod_uid = "uid-b" };

static const struct hold_case {
    const char *name;
    struct hold before;
    struct hold_evidence evidence;
    bool held;
    const char *uid;
} cases[] = {
    { "an idle port stays idle", { 0 }, { .list_answered = true }, false, "" },
    { "an idle port stays idle without kubelet", { 0 }, { 0 }, false, "" },
    { "the list and the checkpoint name the owner together",
      { 0 },
      { .list_answered = true, .listed = &listed_a, .checkpointed = &checkpointed_a },
      true,
      "uid-a" },
    { "a deleted pod holds on while kubelet lists it",
      HELD_BY_A,
      { .list_answered = true, .listed = &listed_a, .owner_state = POD_ENDED },
      true,
      "uid-a" },
    { "another listed pod does not inherit the UID",
      HELD_BY_A,
      { .list_answered = true, .listed = &listed_b },
      true,
      "" },
    { "an init container is known from the checkpoint alone",
      HELD_BY_A,
      { .list_answered = true, .checkpointed = &checkpointed_b, .checkpointed_state = POD_LIVE },
      true,
      "uid-b" },
    { "a checkpointed pod of unknown fate holds",
      { 0 },
      { .list_answered = true, .checkpointed = &checkpointed_a },
      true,
      "uid-a" },
    { "a stale checkpoint holds nothing",
      HELD_BY_A,
      { .list_answered = true,
        .checkpointed = &checkpointed_a,
        .checkpointed_state = POD_ENDED,
        .owner_state = POD_ENDED },
      false,
      "" },
    { "an empty checkpoint releases nothing",
      HELD_BY_A,
      { .list_answered = true, .owner_state = POD_LIVE },
      true,
      "uid-a" },
    { "nothing is released while kubelet is away",
      HELD_BY_A,
      { .owner_state = POD_ENDED },
      true,
      "uid-a" },
    { "a fresh allocation outlives the last owner",
      { .held = true, .owner = OWNER_A, .reserved_ms = 1000 },
      { .now_ms = 2000, .list_answered = true, .owner_state = POD_ENDED },
      true,
      "" },
    { "an allocation that kubelet never records lapses",
      { .held = true, .reserved_ms = 1000 },
      { .now_ms = 11000, .list_answered = true },
      false,
      "" },
    { "without a checkpoint, a waiting init container may be the owner",
      { .held = true, .reserved_ms = 1000 },
      { .now_ms = 11000, .list_answered = true, .may_hide_init_container = true },
      true,
      "" },
};

static void check_case(void **state)
{
    const struct hold_case *test = *state;
    struct hold after = hold_update(test->before, &test->evidence);

    assert_int_equal(after.held, test->held);
    assert_string_equal(after.owner.uid, test->uid);
}

int main(void)
{
    struct CMUnitTest tests[ARRAY_SIZE(cases)];

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        tests[i] = (struct CMUnitTest){ cases[i].name, check_case, NULL, NULL, (void *)&cases[i] };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
