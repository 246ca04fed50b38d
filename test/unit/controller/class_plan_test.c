/* The sizes of whole cards, and the claims that ask for them. */
#include "controller/class_plan.h"

#include "../mapping/fixtures.h"

#include <kubefpga/base/json.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    ONE_PORT = 1 << 0,
    TWO_PORTS = 1 << 1,
    FOUR_PORTS = 1 << 3,
};

static void test_only_a_whole_card_takes_as_many_ports_as_cards_have(void **state)
{
    const struct device pair = { .interface_id = ARRIA, .pci_address = "a" };
    const struct device single = { .interface_id = ARRIA, .pci_address = "b" };
    const struct device gone = { .interface_id = ARRIA,
                                 .pci_address = "a",
                                 .reported_state = DEVICE_MISSING };
    const struct device *const one_node[] = { &pair, &pair, &gone }, *const another[] = { &single };
    AUTO(mapping_release) struct mapping *card = fixture_mapping("card", NULL, ARRIA, NULL);
    AUTO(mapping_release) struct mapping *unseen = fixture_mapping("card", NULL, STRATIX, NULL);
    AUTO(mapping_release) struct mapping *function = fixture_mapping("f", "region", ARRIA, NLB0);
    json_auto_t *cards = json_object();

    (void)state;
    class_plan_count_ports(cards, one_node, ARRAY_SIZE(one_node));
    assert_int_equal(class_plan_sizes(card, cards), TWO_PORTS);
    assert_int_equal(class_plan_sizes(function, cards), ONE_PORT);
    assert_int_equal(class_plan_sizes(unseen, cards), ONE_PORT);
    class_plan_count_ports(cards, another, ARRAY_SIZE(another));
    assert_int_equal(class_plan_sizes(card, cards), ONE_PORT | TWO_PORTS);
}

/* Or the controller would renew its own claims for ever. */
static void test_a_claim_is_its_template_and_shows_its_sizes(void **state)
{
    const struct demand_claim entry = { "kubefpga-0", "card", 2 };

    (void)state;
    for (uint32_t sizes = ONE_PORT; sizes < 2 * FOUR_PORTS; sizes++) {
        json_auto_t *template = class_plan_template(entry.mapping, entry.units, sizes);
        json_auto_t *claim = class_plan_claim("claim", "pod", "uid", &entry, sizes);

        assert_true(json_equal(JSON_AT(claim, "spec"), JSON_AT(template, "spec", "spec")));
        assert_int_equal(json_array_size(JSON_AT(claim, "spec", "devices", "requests")), 2);
        assert_int_equal(class_plan_sizes_of_claim(claim), sizes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_a_whole_card_takes_as_many_ports_as_cards_have),
        cmocka_unit_test(test_a_claim_is_its_template_and_shows_its_sizes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
