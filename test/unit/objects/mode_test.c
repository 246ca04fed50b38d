#include <kubefpga/objects/mode.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void test_only_a_modes_name_is_parsed(void **state)
{
    static const struct {
        const char *name;
        enum node_mode mode;
    } cases[] = {
        { "af", NODE_MODE_AF },
        { "region", NODE_MODE_REGION },
        { "regiondevel", NODE_MODE_REGIONDEVEL },
        { "dra", NODE_MODE_DRA },
        { "Region", NODE_MODE_NONE },
        { "", NODE_MODE_NONE },
        { NULL, NODE_MODE_NONE },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(node_mode_parse(cases[i].name), cases[i].mode);
        assert_string_equal(node_mode_name(cases[i].mode), cases[i].mode ? cases[i].name : "");
    }
}

static void test_which_mode_serves_which_mapping(void **state)
{
    static const struct {
        enum node_mode mode;
        bool whole_cards;
        bool af, region, regiondevel;
    } cases[] = {
        { NODE_MODE_NONE, true, false, false, false },
        { NODE_MODE_AF, false, true, false, false },
        { NODE_MODE_AF, true, true, false, false },
        { NODE_MODE_REGION, false, false, true, false },
        { NODE_MODE_REGION, true, false, true, false },
        { NODE_MODE_REGIONDEVEL, false, false, false, true },
        { NODE_MODE_REGIONDEVEL, true, false, true, true },
        { NODE_MODE_DRA, false, true, true, true },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        enum node_mode mode = cases[i].mode;
        bool whole_cards = cases[i].whole_cards;

        assert_int_equal(node_mode_serves(mode, MAPPING_MODE_AF, whole_cards), cases[i].af);
        assert_int_equal(node_mode_serves(mode, MAPPING_MODE_REGION, whole_cards), cases[i].region);
        assert_int_equal(node_mode_serves(mode, MAPPING_MODE_REGIONDEVEL, whole_cards),
                         cases[i].regiondevel);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_a_modes_name_is_parsed),
        cmocka_unit_test(test_which_mode_serves_which_mapping),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
