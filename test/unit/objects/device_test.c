#include <kubefpga/base/text.h>
#include <kubefpga/objects/device.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void test_a_name_has_no_colon(void **state)
{
    AUTO_FREE char *name = device_object_name("node1", "0000:05:00.0-0");

    (void)state;
    assert_string_equal(name, "node1-0000-05-00.0-0");
}

static void test_the_longest_nodes_get_valid_and_distinct_names(void **state)
{
    AUTO_FREE char *first_node = xasprintf("%0253d", 1);
    AUTO_FREE char *second_node = xasprintf("%0253d", 2);
    AUTO_FREE char *first = device_object_name(first_node, "0000:05:00.0-0");
    AUTO_FREE char *second = device_object_name(second_node, "0000:05:00.0-0");

    (void)state;
    assert_int_equal(strlen(first), 253);
    assert_true(text_ends_with(first, "-0000-05-00.0-0"));
    assert_string_not_equal(first, second);
}

static void test_a_list_has_only_whole_items(void **state)
{
    (void)state;
    assert_true(device_list_has("a-1,a-10", "a-10"));
    assert_false(device_list_has("a-10,b", "a-1"));
    assert_false(device_list_has("", ""));
    assert_int_equal(device_list_count(""), 0);
    assert_int_equal(device_list_count("a,b"), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_name_has_no_colon),
        cmocka_unit_test(test_the_longest_nodes_get_valid_and_distinct_names),
        cmocka_unit_test(test_a_list_has_only_whole_items),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
