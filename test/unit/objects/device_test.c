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

static struct device *device_with(const char *version, const char *fields)
{
    AUTO_FREE char *text =
        xasprintf("{'metadata': {'name': 'd', 'resourceVersion': '%s'}, %s}", version, fields);
    json_auto_t *object = fixture_json(text);

    return device_from_json(object);
}

static void test_a_change_is_of_use_only_if_pods_make_it(void **state)
{
    static const struct {
        const char *fields;
        enum device_difference want;
    } cases[] = {
        { "'status': {'id': 'a', 'temperatureCelsius': 70}", DEVICE_SAME },
        { "'status': {'id': 'a', 'holder': {}}", DEVICE_DIFFERS_IN_USE },
        { "'status': {'id': 'a', 'claim': {'devices': ['a']}}", DEVICE_DIFFERS_IN_USE },
        { "'status': {'id': 'a', 'afuId': 'f', 'programCount': 1}", DEVICE_DIFFERS_IN_USE },
        { "'status': {'id': 'a'}, 'spec': {'grant': {'uid': 'u'}}", DEVICE_DIFFERS_IN_USE },
        { "'status': {'id': 'b', 'holder': {}}", DEVICE_DIFFERS },
        { "'status': {'id': 'a', 'healthy': true}", DEVICE_DIFFERS },
        { "'status': {'id': 'a', 'bitstreams': [{'name': 'b'}]}", DEVICE_DIFFERS },
        { "'status': {'id': 'a', 'wantsTrial': {'afuId': 'f'}}", DEVICE_DIFFERS },
        { "'status': {'id': 'a'}, 'spec': {'pool': {'name': 'p'}}", DEVICE_DIFFERS },
    };
    AUTO(device_free) struct device *before = device_with("1", "'status': {'id': 'a'}");

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(device_free) struct device *after = device_with("2", cases[i].fields);

        if (device_compare(before, after) != cases[i].want)
            fail_msg("%s", cases[i].fields);

        AUTO(device_free) struct device *again = device_with("3", cases[i].fields);
        assert_int_equal(device_compare(after, again), DEVICE_SAME);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_name_has_no_colon),
        cmocka_unit_test(test_the_longest_nodes_get_valid_and_distinct_names),
        cmocka_unit_test(test_a_list_has_only_whole_items),
        cmocka_unit_test(test_a_change_is_of_use_only_if_pods_make_it),
        cmocka_unit_test(test_a_device_outlives_its_object),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
