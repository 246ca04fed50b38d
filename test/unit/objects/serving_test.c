#include "../mapping/fixtures.h"

#include <kubefpga/objects/serving.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define FALSE_BECAUSE(type, reason)                                                                \
    "'conditions': [{'type': '" type "', 'status': 'False', 'reason': '" reason "'}]"
#define WORKING "'healthy': true"
#define FAULTY "'healthy': false, " FALSE_BECAUSE("Healthy", "Faulty")
#define MISSING "'healthy': false, " FALSE_BECAUSE("Healthy", "Missing")
#define UNOFFERED(reason) WORKING ", " FALSE_BECAUSE("Offered", reason)
#define HELD ", 'holder': {}"
#define CARD(address) "'mode': 'regiondevel', 'pciAddress': '" address "', "
#define PORT(address) "'mode': 'region', 'pciAddress': '" address "', "

static json_t *object_with(const char *status)
{
    AUTO_FREE char *text = xasprintf("{'status': {%s}}", status);

    return fixture_json(text);
}

static struct device *device_with(const char *status)
{
    json_auto_t *object = object_with(status);

    return device_from_json(object);
}

static void test_a_node_is_down_only_by_its_ready_condition(void **state)
{
    static const struct {
        const char *status;
        bool down;
    } cases[] = {
        { "'conditions': [{'type': 'Ready', 'status': 'True'}]", false },
        { "'conditions': [{'type': 'Ready', 'status': 'False'}]", true },
        { "'conditions': [{'type': 'Ready', 'status': 'Unknown'}]", true },
        { "'conditions': [{'type': 'DiskPressure', 'status': 'False'}]", false },
        { "", false },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        json_auto_t *node = object_with(cases[i].status);

        assert_int_equal(node_is_down(node), cases[i].down);
    }
    assert_false(node_is_down(NULL));
}

static void test_what_a_device_is_good_for(void **state)
{
    static const struct {
        const char *status;
        bool node_down;
        enum device_state state;
        bool serves;
        bool loads;
    } cases[] = {
        { WORKING, false, DEVICE_OFFERED, true, true },
        { WORKING HELD, false, DEVICE_OFFERED, true, true },
        { UNOFFERED("Moving"), false, DEVICE_MOVING, true, true },
        { UNOFFERED("InUse"), false, DEVICE_UNOFFERED, false, true },
        { UNOFFERED("NoIdentity"), false, DEVICE_UNOFFERED, false, true },
        { UNOFFERED("ForeignDevices"), false, DEVICE_WITHHELD, false, false },
        { FAULTY, false, DEVICE_UNHEALTHY, false, false },
        { "", false, DEVICE_UNHEALTHY, false, false },
        { MISSING, false, DEVICE_MISSING, false, false },
        { WORKING, true, DEVICE_NODE_DOWN, false, false },
        { FAULTY, true, DEVICE_NODE_DOWN, false, false },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(device_free) struct device *device = device_with(cases[i].status);
        enum device_state found = device_state(device, cases[i].node_down);

        assert_int_equal(found, cases[i].state);
        assert_int_equal(device_state_serves(found), cases[i].serves);
        assert_int_equal(device_state_loads(found), cases[i].loads);
    }
}

static void test_a_whole_card_is_as_good_as_its_worst_port(void **state)
{
    static const struct {
        const char *ports[2];
        size_t count;
        /* Of the first unit. */
        size_t port;
        enum device_state state;
        bool held;
    } cases[] = {
        { { CARD("a") WORKING, CARD("a") WORKING }, 1, 0, DEVICE_OFFERED, false },
        { { CARD("a") WORKING, CARD("a") FAULTY }, 1, 1, DEVICE_UNHEALTHY, false },
        { { CARD("a") FAULTY, CARD("a") WORKING }, 1, 0, DEVICE_UNHEALTHY, false },
        { { CARD("a") WORKING, CARD("a") WORKING HELD }, 1, 0, DEVICE_OFFERED, true },
        { { CARD("a") WORKING, CARD("a") MISSING }, 2, 0, DEVICE_OFFERED, false },
        { { CARD("a") WORKING, CARD("a") MISSING HELD }, 1, 1, DEVICE_MISSING, true },
        { { CARD("a") WORKING, CARD("b") FAULTY }, 2, 0, DEVICE_OFFERED, false },
        { { PORT("a") WORKING, PORT("a") FAULTY HELD }, 2, 0, DEVICE_OFFERED, false },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(device_free) struct device *first = device_with(cases[i].ports[0]);
        AUTO(device_free) struct device *second = device_with(cases[i].ports[1]);
        const struct device *ports[] = { first, second };
        struct unit units[2];

        assert_int_equal(units_of_node(ports, 2, false, units), cases[i].count);
        assert_ptr_equal(units[0].port, ports[cases[i].port]);
        assert_int_equal(units[0].state, cases[i].state);
        assert_int_equal(units[0].held, cases[i].held);

        units_of_node(ports, 2, true, units);
        assert_int_equal(units[0].state, DEVICE_NODE_DOWN);
    }
}

static void test_how_near_a_device_is_to_a_mapping(void **state)
{
    static const struct {
        const char *mapping_mode; /* for NLB3 on ARRIA; NULL for an FpgaRegion */
        bool whole_cards;
        const char *interface_id;
        const char *mode;
        const char *holds;
        const char *offered_as;
        enum match match;
    } cases[] = {
        { "region", false, STRATIX, "region", NLB3, NULL, MATCH_NOTHING },
        { "region", false, ARRIA, "region", NLB0, NULL, MATCH_ALL },
        { "region", false, ARRIA, "af", NLB3, NLB3, MATCH_INTERFACE },
        { "region", false, ARRIA, "", NLB3, NULL, MATCH_INTERFACE },
        { "region", false, ARRIA, "regiondevel", NLB3, NULL, MATCH_INTERFACE },
        { "region", true, ARRIA, "regiondevel", NLB0, NULL, MATCH_ALL },
        { NULL, true, ARRIA, "regiondevel", NLB0, NULL, MATCH_ALL },
        { "af", false, ARRIA, "af", NLB3, NLB3, MATCH_ALL },
        { "af", false, ARRIA, "af", NLB0, NLB0, MATCH_MODE },
        /* The name that kubelet knows counts, where it has one. */
        { "af", false, ARRIA, "af", "ffffffff", NLB3, MATCH_ALL },
        { "af", false, ARRIA, "af", NLB3, NLB0, MATCH_MODE },
        { "af", false, ARRIA, "af", NLB3, NULL, MATCH_ALL },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct resource_name resource = { "" };

        if (cases[i].offered_as)
            resource = resource_af_name(cases[i].interface_id, cases[i].offered_as);

        AUTO_FREE char *status =
            xasprintf("'interfaceId': '%s', 'mode': '%s', 'afuId': '%s', 'resource': '%s'",
                      cases[i].interface_id, cases[i].mode, cases[i].holds, resource.text);
        AUTO(device_free) struct device *device = device_with(status);
        AUTO(mapping_release)
        struct mapping *mapping = fixture_mapping("m", cases[i].mapping_mode, ARRIA, NLB3);

        assert_int_equal(device_match(device, mapping, cases[i].whole_cards), cases[i].match);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_node_is_down_only_by_its_ready_condition),
        cmocka_unit_test(test_what_a_device_is_good_for),
        cmocka_unit_test(test_a_whole_card_is_as_good_as_its_worst_port),
        cmocka_unit_test(test_how_near_a_device_is_to_a_mapping),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
