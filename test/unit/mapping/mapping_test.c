#include "fixtures.h"
#include "mapping/quantity.h"

#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define AF_NAME "fpga.intel.com/af-695.d84.aVKNtusxV3qMNmj5-qCB9thCTcSko8QT-J5DNoP5BAs"
#define AF_NAME_OF_HASH                                                                            \
    "fpga.intel.com/af-695.d84.aVKNtusxV3qMNmj5-qCB9thCTcSko8QT-J5DNoP5BAv_____AA"

static void valid_mappings_have_their_resource(void **state)
{
    static const struct {
        const char *mode, *interface_id, *afu_id, *resource;
    } cases[] = {
        { "af", ARRIA, NLB0, AF_NAME },
        { "af", "69528DB6-EB31-577A-8C36-68F9FAA081F6", NLB0, AF_NAME },
        { "af", ARRIA, NLB0 "ffffffff", AF_NAME_OF_HASH },
        { "region", ARRIA, NLB0 "01234567", "fpga.intel.com/region-" ARRIA },
        { "region", "0123abcd", "4567abcd", "fpga.intel.com/region-0123abcd" },
        { NULL, STRATIX, NULL, "fpga.intel.com/region-" STRATIX },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(mapping_release) struct mapping *mapping = NULL;
        struct resource_ids ids;

        mapping = fixture_mapping("m", cases[i].mode, cases[i].interface_id, cases[i].afu_id);
        assert_null(mapping->problem);
        assert_int_equal(mapping->build_count, 1);
        assert_string_equal(mapping->name, "m");

        const struct mapping_build *build = &mapping->builds[0];
        assert_string_equal(build->resource.text, cases[i].resource);
        assert_true(mapping_has_resource(mapping, cases[i].resource));
        assert_true(resource_parse(cases[i].resource, &ids));
        assert_ptr_equal(mapping_find_build(mapping, ids.interface_id), build);
        assert_null(mapping_find_build(mapping, "ffffffff"));
        assert_string_equal(ids.afu_id, mapping->mode == MAPPING_MODE_AF ? build->afu_id : "");
    }
}

static void invalid_mappings_say_why(void **state)
{
    static const struct {
        const char *mode, *interface_id, *afu_id, *problem;
    } cases[] = {
        { "afx", ARRIA, NLB0, "spec.mode is \"afx\"" },
        { "region", "0123abcde", NLB0, "spec.interfaceId has 9 hex digits" },
        { "region", ARRIA "00", NLB0, "spec.interfaceId has 34 hex digits" },
        { "region", ARRIA, NLB0 NLB0, "spec.afuId has 64 hex digits" },
        { "region", ARRIA, "abcdef", "spec.afuId has 6 hex digits" },
        { "region", ARRIA, NULL, "spec.afuId is missing" },
        { "af", ARRIA, NLB0 "0123", "use mode: region" },
        { "af", "0123abcd", NLB0, "use mode: region" },
        { NULL, "0123abcg", NULL, "is not hexadecimal" },
        { NULL, NULL, NULL, "spec.interfaceId is missing" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(mapping_release) struct mapping *mapping = NULL;

        mapping = fixture_mapping("m", cases[i].mode, cases[i].interface_id, cases[i].afu_id);
        if (!mapping->problem || !strstr(mapping->problem, cases[i].problem))
            fail_msg("expected %s", cases[i].problem);
        assert_int_equal(mapping->build_count, 0);
        assert_string_equal(mapping->name, "m");
    }
}

static void near_misses_are_not_node_level_names(void **state)
{
    static const char *const names[] = {
        "fpga.intel.com/af-696.d84.aVKNtusxV3qMNmj5-qCB9thCTcSko8QT-J5DNoP5BAs",
        "fpga.intel.com/af-695.d84.aVKNtusxV3qMNmj5-qCB9thCTcSko8QT-J5DNoP5BAt",
        "fpga.intel.com/af-695.d84.aVKNtusxV3qMNmj5+qCB9thCTcSko8QT-J5DNoP5BAs",
        "fpga.intel.com/af-695.d84.aVKNtusxV3qMNmj5.qCB9thCTcSko8QT-J5DNoP5BAs",
        (AF_NAME "="),
        (AF_NAME "_____AQ"),
        ("fpga.intel.com/af-" NLB0),
        ("fpga.intel.com/region-" ARRIA "00"),
        "fpga.intel.com/region-0123ABCD",
        "fpga.intel.com/region-0123abcde",
        "fpga.intel.com/region-",
        "region-0123abcd",
    };
    struct resource_ids ids;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (resource_parse(names[i], &ids))
            fail_msg("parsed %s", names[i]);
    }
}

static void quantities(void **state)
{
    enum {
        BAD = -1,
        HUGE = QUANTITY_CEILING,
    };
    static const struct {
        const char *json;
        int count;
    } cases[] = {
        { "2", 2 },
        { "2.0", 2 },
        { "'2'", 2 },
        { "'+2'", 2 },
        { "'02.'", 2 },
        { "'2000m'", 2 },
        { "'0.002k'", 2 },
        { "'20e-1'", 2 },
        { "'1E1'", 10 },
        { "'1k'", 1000 },
        { "'.5Ki'", 512 },
        { "'0.0625Ki'", 64 },
        { "'-0'", 0 },
        { "'0e999'", 0 },
        { "'1E'", HUGE },
        { "1e300", HUGE },
        { "'1e999'", HUGE },
        { "'1Ei'", HUGE },
        { "'1500m'", BAD },
        { "'0.1Ki'", BAD },
        { "1.5", BAD },
        { "-1", BAD },
        { "'-1'", BAD },
        { "''", BAD },
        { "'.'", BAD },
        { "' 1'", BAD },
        { "'1.0.0'", BAD },
        { "'1K'", BAD },
        { "'1e'", BAD },
        { "'0x1'", BAD },
        { "'1\\u0000'", BAD },
        { "true", BAD },
        { "'1.00000000000000000000000'", 1 },
        { "'1.00000000000000000000001'", BAD },
        { "'18446744073709551617'", HUGE },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        json_auto_t *value = fixture_json(cases[i].json);
        unsigned count;
        int got = quantity_read_count(value, &count) ? (int)count : BAD;

        if (got != cases[i].count)
            fail_msg("%s gave %d", cases[i].json, got);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(valid_mappings_have_their_resource),
        cmocka_unit_test(invalid_mappings_say_why),
        cmocka_unit_test(near_misses_are_not_node_level_names),
        cmocka_unit_test(quantities),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
