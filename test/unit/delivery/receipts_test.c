#include "delivery/receipts.h"

#include "../base/scratch.h"

#include <kubefpga/base/file.h>

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define GBS "store/interface/function.gbs"
#define AOCX "store/interface/function.aocx"

static const struct slot slot = { "store", "interface", "function" };

static void begin(struct partial *partial, const char *text)
{
    struct error err = { 0 };

    assert_int_equal(partial_create(&slot, partial, &err), 0);
    assert_int_equal(file_write_all(partial->fd, text, strlen(text)), 0);
}

static void deliver(const char *path, const char *text)
{
    AUTO_PARTIAL struct partial partial = PARTIAL_NONE;
    struct error err = { 0 };

    begin(&partial, text);
    assert_int_equal(partial_commit(&slot, &partial, path, &err), 0);
}

static void the_old_file_stays_ours_when_the_move_does_not_happen(void **state)
{
    AUTO_PARTIAL struct partial partial = PARTIAL_NONE;
    struct error err = { 0 };

    (void)state;
    deliver(GBS, "old");
    begin(&partial, "newer");
    /* The receipt is written and the move fails, which leaves what a crash between them does. */
    assert_int_equal(unlink(partial.path), 0);
    assert_int_equal(partial_commit(&slot, &partial, GBS, &err), -1);

    assert_int_equal(receipt_revoke(&slot, &err), 1);
    assert_int_equal(rmdir("store/interface"), 0);
}

static void our_file_in_the_other_format_makes_way(void **state)
{
    (void)state;
    deliver(GBS, "old");
    deliver(AOCX, "newer");

    assert_int_equal(access(GBS, F_OK), -1);
    assert_true(receipt_covers(&slot, AOCX));
}

static void a_link_to_our_file_is_not_ours(void **state)
{
    AUTO_PARTIAL struct partial partial = PARTIAL_NONE;
    struct error err = { 0 };

    (void)state;
    deliver(GBS, "old");
    assert_int_equal(link(GBS, "store/interface/moved"), 0);
    assert_int_equal(unlink(GBS), 0);
    assert_int_equal(symlink("moved", GBS), 0);

    begin(&partial, "newer");
    assert_int_equal(partial_commit(&slot, &partial, GBS, &err), -1);
    assert_int_equal(err.code, EEXIST);
    assert_int_equal(receipt_revoke(&slot, &err), 0);
    assert_int_equal(access(GBS, F_OK), 0);
}

static void count_function(const struct slot *found, void *count)
{
    assert_string_equal(found->interface_id, slot.interface_id);
    assert_string_equal(found->store_id, slot.store_id);
    ++*(int *)count;
}

static void recovery_removes_only_abandoned_downloads(void **state)
{
    AUTO_PARTIAL struct partial running = PARTIAL_NONE;
    int count = 0;

    (void)state;
    deliver(GBS, "old");
    begin(&running, "another agent's");
    scratch_write("store/interface/.downloads/function.part-killed", "");
    scratch_write("store/interface/.downloads/function.json.tmp-killed", "");
    scratch_write("store/interface/.downloads/notes.txt", "");

    receipts_recover("store", count_function, &count);

    assert_int_equal(count, 1);
    assert_int_equal(access("store/interface/.downloads/function.part-killed", F_OK), -1);
    assert_int_equal(access("store/interface/.downloads/function.json.tmp-killed", F_OK), -1);
    assert_int_equal(access("store/interface/.downloads/notes.txt", F_OK), 0);
    assert_int_equal(access(running.path, F_OK), 0);
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(the_old_file_stays_ours_when_the_move_does_not_happen),
        IN_SCRATCH(our_file_in_the_other_format_makes_way),
        IN_SCRATCH(a_link_to_our_file_is_not_ours),
        IN_SCRATCH(recovery_removes_only_abandoned_downloads),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
