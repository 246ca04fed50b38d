#include "delivery/receipts.h"

#include "../base/scratch.h"

#include <kubefpga/base/file.h>

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define GBS "store/interface/aa.gbs"
#define AOCX "store/interface/aa.aocx"
#define FOLDER "store/interface/.downloads/"
#define DIGEST "0000000000000000000000000000000000000000000000000000000000000000"

static const struct slot slot = { "store", "interface", "aa" };

static int deliver(const char *name, enum bitstream_format format)
{
    AUTO_FREE char *kept = slot_kept_path(&slot, name);

    scratch_write(kept, name);
    return receipt_publish(&slot, kept, format, &(struct error){ 0 });
}

static void the_old_file_stays_ours_when_the_move_does_not_happen(void **state)
{
    struct error err = { 0 };

    (void)state;
    assert_int_equal(deliver("old", BITSTREAM_GBS), 0);
    /* The receipt is written and the move fails, which leaves what a crash between them does. */
    assert_int_equal(mkdir(FOLDER "aa.link", 0700), 0);
    deliver("newer", BITSTREAM_GBS);

    assert_int_equal(receipt_revoke(&slot, &err), 1);
    assert_int_equal(access(GBS, F_OK), -1);
    assert_int_equal(access(FOLDER "old", F_OK), 0);
}

static void our_file_in_the_other_format_makes_way(void **state)
{
    (void)state;
    assert_int_equal(deliver("old", BITSTREAM_GBS), 0);
    assert_int_equal(deliver("newer", BITSTREAM_AOCX), 0);

    assert_int_equal(access(GBS, F_OK), -1);
    assert_true(receipt_covers(&slot, AOCX));
}

static void the_file_of_another_in_either_format_is_neither_replaced_nor_hidden(void **state)
{
    (void)state;
    scratch_write(AOCX, "theirs");
    assert_int_equal(deliver("ours", BITSTREAM_GBS), 0);
    assert_int_equal(deliver("ours", BITSTREAM_AOCX), 0);

    assert_int_equal(access(GBS, F_OK), -1);
    assert_false(receipt_covers(&slot, AOCX));
}

static void a_link_to_our_file_is_not_ours(void **state)
{
    struct error err = { 0 };
    char target[32];

    (void)state;
    assert_int_equal(deliver("old", BITSTREAM_GBS), 0);
    assert_int_equal(unlink(GBS), 0);
    assert_int_equal(symlink(".downloads/old", GBS), 0);

    assert_int_equal(deliver("newer", BITSTREAM_GBS), 0);
    assert_int_equal(receipt_revoke(&slot, &err), 0);
    assert_int_equal(readlink(GBS, target, sizeof target), strlen(".downloads/old"));
}

static void only_what_is_ours_leaves_the_folder(void **state)
{
    static const char *const gone[] = {
        FOLDER "aa.part-killed", FOLDER "aa.json.tmp-killed", FOLDER "aa.link",
        FOLDER DIGEST,           FOLDER DIGEST ".part",       FOLDER DIGEST ".cosign",
    };
    AUTO_FOLDER_INDEX struct folder_index index = { 0 };

    (void)state;
    assert_int_equal(deliver("old", BITSTREAM_GBS), 0);
    for (size_t i = 0; i < ARRAY_SIZE(gone); i++)
        scratch_write(gone[i], "");
    scratch_write(FOLDER "notes.txt", "");

    folder_read(&slot, &index);
    assert_true(index.receipts.count == 1 && map_get(&index.receipts, "aa"));
    assert_true(index.digests.count == 1 && map_get(&index.digests, DIGEST));
    assert_int_equal(access(FOLDER DIGEST ".part", F_OK), 0);

    assert_int_equal(folder_drop(&slot, DIGEST, &(struct error){ 0 }), 0);
    for (size_t i = 0; i < ARRAY_SIZE(gone); i++)
        assert_int_equal(access(gone[i], F_OK), -1);
    assert_int_equal(access(FOLDER "notes.txt", F_OK), 0);
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(the_old_file_stays_ours_when_the_move_does_not_happen),
        IN_SCRATCH(our_file_in_the_other_format_makes_way),
        IN_SCRATCH(the_file_of_another_in_either_format_is_neither_replaced_nor_hidden),
        IN_SCRATCH(a_link_to_our_file_is_not_ours),
        IN_SCRATCH(only_what_is_ours_leaves_the_folder),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
