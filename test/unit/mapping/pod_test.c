#include "mapping/pod.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

/* Whether a process survives reading that path of keys, which ends with NULL. */
static bool can_read(const json_t *pod, const char *const *keys)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        struct pod_part part = pod_root(pod);

        prctl(PR_SET_DUMPABLE, 0);
        for (; *keys; keys++)
            part = pod_member(part, *keys);
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(status == 0 || WTERMSIG(status) == SIGABRT);
    return status == 0;
}

static void only_what_the_webhook_builds_can_be_read_even_of_an_empty_pod(void **state)
{
    static const struct {
        const char *keys[6];
        bool is_readable;
    } cases[] = {
        { { "metadata", "labels", DEMAND_LABEL }, true },
        { { "metadata", "labels", "app" }, false },
        { { "spec", "containers", "resources", "limits", "fpga.intel.com/any" }, true },
        { { "spec", "containers", "resources", "limits", "fpga" }, false },
        { { "spec", "containers", "name", "below-a-scalar" }, false },
        { { "spec", "containersAndMore" }, false },
        { { "status" }, false },
    };
    json_auto_t *pod = json_object();

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        if (can_read(pod, cases[i].keys) != cases[i].is_readable)
            fail_msg("case %zu", i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_the_webhook_builds_can_be_read_even_of_an_empty_pod),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
