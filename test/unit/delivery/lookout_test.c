#include "delivery/lookout.h"

#include "../base/scratch.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

static const struct slot interface = { "store", "aa", NULL };

static bool look(struct lookout *lookout)
{
    return lookout_sees_change(lookout, &interface, "keys.pem", 0);
}

static void assert_seen_once(struct lookout *lookout)
{
    assert_true(look(lookout));
    assert_false(look(lookout));
}

/* Leaves its folder's times as they are. */
static void write_over(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

    assert_int_equal(write(fd, "+", 1), 1);
}

static void in_a_small_store_the_next_look_sees_any_change(void **state)
{
    static const char *const paths[] = { "store/aa/bb.gbs", "store/aa/bb.gbs.sig",
                                         "store/aa/.downloads/cc", "keys.pem" };
    struct lookout lookout = { 0 };

    (void)state;
    assert_seen_once(&lookout);
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        scratch_write(paths[i], "");
        assert_seen_once(&lookout);
        write_over(paths[i]);
        assert_seen_once(&lookout);
        unlink(paths[i]);
        assert_seen_once(&lookout);
    }
    scratch_write("store/other/bb.gbs", "");
    assert_false(look(&lookout));
    assert_true(lookout_sees_change(&lookout, &interface, "keys.pem", LOOKOUT_TRUST_MS));
}

static void in_a_large_store_only_writing_over_a_file_takes_longer(void **state)
{
    struct lookout lookout = { 0 };

    (void)state;
    for (int i = 0; i < 2 * LOOKOUT_FILES_A_LOOK; i++) {
        AUTO_FREE char *path = xasprintf("store/aa/%d.gbs", i);

        scratch_write(path, "");
    }
    assert_true(look(&lookout));
    write_over("store/aa/7.gbs");
    assert_false(look(&lookout));
    assert_false(look(&lookout));
    assert_true(look(&lookout));
    scratch_write("store/aa/.downloads/cc", "");
    assert_seen_once(&lookout);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(in_a_small_store_the_next_look_sees_any_change,
                                        scratch_enter, scratch_leave),
        cmocka_unit_test_setup_teardown(in_a_large_store_only_writing_over_a_file_takes_longer,
                                        scratch_enter, scratch_leave),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
