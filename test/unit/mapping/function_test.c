/* An FpgaFunction, and its join with the cluster's Bitstreams. */
#include "fixtures.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/patch.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void test_a_bad_list_is_a_problem(void **state)
{
    static const struct {
        const char *bitstreams;
        const char *says;
    } cases[] = {
        { "[]", "1 to 8 names" },
        { "'a'", "1 to 8 names" },
        { "['a','b','c','d','e','f','g','h','i']", "1 to 8 names" },
        { "['a',1]", "spec.bitstreams[1] must be the name of a Bitstream" },
        { "['']", "spec.bitstreams[0] must be the name of a Bitstream" },
        { "['a','b','a']", "names a twice" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(mapping_release) struct mapping *function = fixture_function("f", cases[i].bitstreams);

        assert_non_null(function->problem);
        assert_non_null(strstr(function->problem, cases[i].says));
    }
}

/* The names of its builds, or its problem. The caller frees it. */
static char *builds_of(struct catalog *catalog)
{
    AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, "team");
    const struct mapping *function = catalog_view_find_name(view, "f");
    AUTO_BUFFER struct buffer text = { 0 };

    assert_int_equal(view->usable_count, !function->problem);
    for (size_t i = 0; i < function->build_count; i++)
        buffer_printf(&text, "%s ", function->builds[i].bitstream);
    buffer_printf(&text, "%s", function->problem ?: function->shortfall ?: "");
    return buffer_take(&text);
}

static void test_it_follows_its_bitstreams(void **state)
{
    static const struct declared_ids arria = { ARRIA, NLB0, "" }, stratix = { STRATIX, NLB0, "" };
    static const struct {
        const char *bitstream;
        const struct declared_ids *ids;
        const char *builds;
    } steps[] = {
        { "other", &arria, "there is no Bitstream named a or b" },
        { "b", &stratix, "b there is no Bitstream named a" },
        { "a", &arria, "a b " },
        { "a", &stratix,
          "the Bitstreams a and b are both for interface " STRATIX
          "; keep one of them in spec.bitstreams" },
        { "b", NULL, "a there is no Bitstream named b" },
    };
    AUTO(catalog_free) struct catalog *catalog = catalog_new();

    (void)state;
    catalog_put(catalog, "team", fixture_function("f", "['a','b']"));
    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        catalog_set_bitstream(catalog, steps[i].bitstream, steps[i].ids);

        AUTO_FREE char *builds = builds_of(catalog);
        assert_string_equal(builds, steps[i].builds);
    }
}

static void test_a_view_keeps_the_builds_that_it_had(void **state)
{
    AUTO(catalog_free) struct catalog *catalog = fixture_catalog();
    AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, "team");

    (void)state;
    catalog_set_bitstream(catalog, "on-stratix", NULL);
    assert_string_equal(
        mapping_find_build(catalog_view_find_name(view, "compress"), STRATIX)->bitstream,
        "on-stratix");
}

/* patch_apply() refuses a patch that has a key twice. */
static void test_builds_with_one_afu_id_give_a_pod_its_label_once(void **state)
{
    AUTO(catalog_free) struct catalog *catalog = fixture_catalog();
    json_auto_t *pod = fixture_json("{'spec':{'containers':[{'name':'main',"
                                    "'resources':{'limits':{'kubefpga.io/compress':'1'}}}]}}");
    AUTO_PATCH struct patch patch = { 0 };
    struct error err = { 0 };

    (void)state;
    catalog_set_bitstream(catalog, "on-stratix", &(struct declared_ids){ STRATIX, NLB0, "" });

    AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, "team");
    assert_int_equal(patch_pod(pod, view, &(struct patch_options){ 0 }, &patch, &err), 0);
    assert_int_equal(patch_apply(&patch, pod, &err), 0);
    assert_string_equal(JSON_TEXT_AT(pod, "metadata", "labels", STEERING_USES_PREFIX NLB0), "1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_bad_list_is_a_problem),
        cmocka_unit_test(test_it_follows_its_bitstreams),
        cmocka_unit_test(test_a_view_keeps_the_builds_that_it_had),
        cmocka_unit_test(test_builds_with_one_afu_id_give_a_pod_its_label_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
