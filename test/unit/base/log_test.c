#include <kubefpga/base/log.h>

#include "scratch.h"

#include <kubefpga/base/file.h>

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Logs at two levels, and returns all that follows the first time. */
static char *capture(const char *level, const char *format)
{
    AUTO_CLOSE int original = dup(STDERR_FILENO);
    AUTO_CLOSE int file = creat("log", 0600);
    AUTO_BUFFER struct buffer written = { 0 };
    struct error err = { 0 };

    assert_int_equal(log_configure(level, format, &err), 0);
    dup2(file, STDERR_FILENO);
    log_info("hidden");
    log_warning("shown", LOG_TEXT("plain", "a"), LOG_TEXT("forged", "a\nb=\""),
                LOG_NUMBER("n", -1));
    dup2(original, STDERR_FILENO);
    assert_int_equal(file_read("log", 1000, &written, &err), 0);
    return xstrdup(written.data + strcspn(written.data, "Z"));
}

static void text_fields_cannot_forge_a_line(void **state __attribute__((unused)))
{
    AUTO_FREE char *line = capture("warning", "text");

    assert_string_equal(line, "Z warning shown plain=a forged=\"a\\nb=\\\"\" n=-1\n");
}

static void json_is_one_object_a_line(void **state __attribute__((unused)))
{
    AUTO_FREE char *line = capture("warning", "json");

    assert_string_equal(line, "Z\",\"level\":\"warning\",\"msg\":\"shown\",\"plain\":\"a\","
                              "\"forged\":\"a\\nb=\\\"\",\"n\":-1}\n");
}

static void unknown_settings_are_refused(void **state __attribute__((unused)))
{
    struct error err = { 0 };

    assert_int_equal(log_configure("loud", NULL, &err), -1);
    assert_non_null(strstr(err.text, "log level \"loud\""));
    assert_int_equal(log_configure(NULL, "xml", &err), -1);
    assert_non_null(strstr(err.text, "log format \"xml\""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(text_fields_cannot_forge_a_line, scratch_enter,
                                        scratch_leave),
        cmocka_unit_test_setup_teardown(json_is_one_object_a_line, scratch_enter, scratch_leave),
        cmocka_unit_test_setup_teardown(unknown_settings_are_refused, scratch_enter, scratch_leave),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
