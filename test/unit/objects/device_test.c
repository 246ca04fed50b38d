#include "../mapping/fixtures.h"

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

static void test_a_device_outlives_its_object(void **state)
{
    json_t *object = fixture_json(
        "{'metadata': {'name': 'd'}, 'spec': {'pool': {'provenDigests': ['aa', 'bb']}},"
        " 'status': {'id': 7, 'mode': 'region', 'claim': {'devices': [], 'claimedAt': 'now'},"
        " 'conditions': [{'type': 'Prepared', 'status': 'False', 'reason': 'PortInUse',"
        " 'message': 'open'}]}}");
    AUTO(device_free) struct device *device = device_from_json(object);

    (void)state;
    json_decref(object);
    assert_string_equal(device->name, "d");
    assert_string_equal(device->pool.proven_digests, "aa,bb");
    assert_string_equal(device->claim.claimed_at, "now");
    assert_int_equal(device->node_mode, NODE_MODE_REGION);
    assert_int_equal(device->unprepared, REASON_PORT_IN_USE);
    assert_string_equal(device->unprepared_because, "open");
    /* Absent, empty, and of the wrong type. */
    assert_string_equal(device->node, "");
    assert_string_equal(device->claim.devices, "");
    assert_string_equal(device->id, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_name_has_no_colon),
        cmocka_unit_test(test_the_longest_nodes_get_valid_and_distinct_names),
        cmocka_unit_test(test_a_list_has_only_whole_items),
        cmocka_unit_test(test_a_device_outlives_its_object),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
