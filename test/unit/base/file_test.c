#include <kubefpga/base/file.h>

#include "scratch.h"

#include <errno.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void reading_appends_up_to_a_limit(void **state __attribute__((unused)))
{
    AUTO_BUFFER struct buffer contents = { 0 };
    struct error err = { 0 };

    scratch_write("a/b/file", "abc");
    buffer_append_text(&contents, ">");
    assert_int_equal(file_read("a/b/file", 3, &contents, &err), 0);
    assert_string_equal(contents.data, ">abc");
    assert_int_equal(file_read("a/b/file", 2, &contents, &err), -1);
    assert_int_equal(err.code, EFBIG);
    assert_int_equal(file_read("a/b", 3, &contents, &err), -1);
    assert_int_equal(err.code, EISDIR);
    assert_int_equal(file_read("absent", 3, &contents, &err), -1);
    assert_string_equal(err.text, "open absent: No such file or directory");
}

static void replacing_sets_contents_and_mode(void **state __attribute__((unused)))
{
    struct error err = { 0 };
    struct stat status;

    scratch_write("file", "longer");
    assert_int_equal(file_replace("file", "new", 3, 0664, &err), 0);
    assert_int_equal(stat("file", &status), 0);
    assert_int_equal(status.st_size, 3);
    assert_int_equal(status.st_mode & 0777, 0664);
}

static void a_failed_replacement_leaves_nothing(void **state __attribute__((unused)))
{
    struct error err = { 0 };
    glob_t found;

    scratch_write("folder/file", "");
    assert_int_equal(file_replace("folder", "new", 3, 0600, &err), -1);
    assert_int_equal(glob("folder?*", 0, NULL, &found), GLOB_NOMATCH);
    assert_int_equal(file_make_directories("folder/file/below", 0700, &err), -1);
    assert_int_equal(err.code, ENOTDIR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(reading_appends_up_to_a_limit, scratch_enter,
                                        scratch_leave),
        cmocka_unit_test_setup_teardown(replacing_sets_contents_and_mode, scratch_enter,
                                        scratch_leave),
        cmocka_unit_test_setup_teardown(a_failed_replacement_leaves_nothing, scratch_enter,
                                        scratch_leave),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
