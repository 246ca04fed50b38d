#include "delivery/pick.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* clang-format off */
/* A letter stands for a build, newest first: ? unseen, C coming, F failed, R ready. */
static const struct example {
    const char *name;
    const char *builds;
    struct pick_question question;
    struct pick want;
} examples[] = {
    { "a proven build is loaded", "RR", { .state = ROLLOUT_PROVEN }, { PICK_PROVEN, 0 } },
    { "once this node has it", "CR", { .state = ROLLOUT_PROVEN }, { PICK_PROVEN, 1 } },
    { "an agent that has just started looks first", "?R", { .state = ROLLOUT_PROVEN }, { PICK_AWAIT_FILE, 0 } },
    { "but not for a build that it would not load", "?R", { .state = ROLLOUT_PENDING }, { PICK_PROVEN, 1 } },
    { "a dead URL changes nothing", "FR", { .volunteers = true }, { PICK_PROVEN, 1 } },
    { "nor does a second", "FFR", { .volunteers = true }, { PICK_PROVEN, 2 } },
    { "a good build is not passed over unseen", "F?R", { .volunteers = true }, { PICK_AWAIT_FILE, 1 } },
    { "a new node waits for the earlier build", "FC", { .volunteers = true }, { PICK_AWAIT_FILE, 1 } },
    { "and says so where it can get neither", "FF", { .volunteers = true }, { PICK_UNDELIVERED, 0 } },

    { "another card's trial holds up no pod", "RR", { ROLLOUT_TRYING, .volunteers = true }, { PICK_PROVEN, 1 } },
    { "a pod offers its card where none is idle", "RR", { ROLLOUT_AWAITING_POD, .volunteers = true }, { PICK_AWAIT_TRIAL, 0 } },
    { "if its node has the file", "CR", { ROLLOUT_AWAITING_POD, .volunteers = true }, { PICK_PROVEN, 1 } },
    { "and it may", "RR", { .state = ROLLOUT_AWAITING_POD }, { PICK_PROVEN, 1 } },
    { "the chosen one waits for its order", "RR", { ROLLOUT_TRYING, .is_nominated = true, .volunteers = true }, { PICK_AWAIT_TRIAL, 0 } },
    { "and tries the build", "RR", { ROLLOUT_TRYING, .has_trial = true, .volunteers = true }, { PICK_TRIAL, 0 } },
    { "which it then keeps", "RR", { ROLLOUT_TRYING, .holds_it = true }, { PICK_PROVEN, 0 } },
    { "a rejected build is passed over", "RR", { ROLLOUT_REJECTED, .volunteers = true }, { PICK_PROVEN, 1 } },
    { "also by a node that has nothing else yet", "RC", { .state = ROLLOUT_REJECTED }, { PICK_AWAIT_FILE, 1 } },

    { "a first build is waited for", "C", { .volunteers = true }, { PICK_AWAIT_FILE, 0 } },
    { "and so is its trial", "R", { .state = ROLLOUT_TRYING }, { PICK_AWAIT_TRIAL, 0 } },
    { "which any job may then make", "R", { ROLLOUT_TRYING, .has_trial = true }, { PICK_TRIAL, 0 } },
    { "and which may fail", "R", { .state = ROLLOUT_REJECTED }, { PICK_REJECTED, 0 } },
    { "an inherited file serves meanwhile", "F", { .has_inherited = true }, { PICK_INHERITED, 0 } },
    { "but not once a build has been proven", "F", { ROLLOUT_PROVEN, .has_inherited = true }, { PICK_UNDELIVERED, 0 } },
    { "whichever that is", "FF", { .has_inherited = true }, { PICK_UNDELIVERED, 0 } },
};
/* clang-format on */

static void check_example(void **state)
{
    static const char letters[] = "?CFR"; /* in the order of enum stock */
    const struct example *example = *state;
    struct pick_question question = example->question;

    for (const char *letter = example->builds; *letter; letter++)
        question.stocks[question.count++] = (enum stock)(strchr(letters, *letter) - letters);

    const struct pick pick = pick_build(&question);
    assert_int_equal(pick.kind, example->want.kind);
    assert_int_equal(pick.index, example->want.index);
}

int main(void)
{
    struct CMUnitTest tests[ARRAY_SIZE(examples)];

    for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
        tests[i] = (struct CMUnitTest){ examples[i].name, check_example, NULL, NULL,
                                        (void *)&examples[i] };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
