/* What admission makes of a ResourceClaim. The scheduler's reading of it is in test_claims.py. */
#include "fixtures.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/claim_names.h>
#include <kubefpga/mapping/resource_claim.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define CLASS(mapping) "'deviceClassName':'" mapping ".kubefpga.io'"
#define EXACTLY(mapping, more) "{'name':'r','exactly':{" CLASS(mapping) more "}}"

/* NULL if it is denied. */
static json_t *admit(struct catalog *catalog, const char *request, struct error *denial)
{
    AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, "team");
    json_auto_t *claim =
        json_pack("{s:{s:{s:[o]}}}", "spec", "devices", "requests", fixture_json(request));
    AUTO_PATCH struct patch patch = { 0 };

    if (patch_claim(claim, view, &(struct patch_options){ 0 }, &patch, denial) < 0)
        return NULL;
    assert_int_equal(patch_apply(&patch, claim, denial), 0);
    return STEAL(claim);
}

static void test_names_lead_back_to_their_mapping(void **state)
{
    static const char *const not_templates[] = { "kubefpga-",     "kubefpga-0-a", "kubefpga-01-a",
                                                 "kubefpga-33-a", "kubefpga-1",   "kubefpga-+1-a" };
    unsigned units = 0;

    (void)state;
    assert_string_equal(claim_class_mapping(claim_class_name("a.b").text).text, "a.b");
    assert_string_equal(claim_class_mapping("kubefpga.io").text, "");
    assert_string_equal(claim_template_mapping(claim_template_name("2-a", 32).text, &units).text,
                        "2-a");
    assert_int_equal(units, 32);
    for (size_t i = 0; i < ARRAY_SIZE(not_templates); i++)
        assert_string_equal(claim_template_mapping(not_templates[i], NULL).text, "");
    assert_true(claim_name_is_ours("kubefpga-12"));
    assert_false(claim_name_is_ours("kubefpga-") || claim_name_is_ours("kubefpga-1a"));
}

static void test_a_request_is_denied_with_the_cause(void **state)
{
    static const struct {
        const char *request;
        const char *says;
    } cases[] = {
        { EXACTLY("compres", ""), "did you mean compress?" },
        { EXACTLY("compress", ",'adminAccess':true"), "no two pods can have one FPGA" },
        { EXACTLY("card", ",'allocationMode':'All'"), "needs the number of the card's ports" },
        { "{'name':'r','firstAvailable':[{'name':'a'," CLASS("nlb3") "},{'name':'b'," CLASS(
              "theirs") "}]}",
          "request \"r/b\": theirs is not mapped" },
        { "{'name':'r','firstAvailable':[{},{},{},{},{},{},{},{},{}]}", "8 alternatives" },
    };
    AUTO(catalog_free) struct catalog *catalog = fixture_catalog();

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error denial = { 0 };

        assert_null(admit(catalog, cases[i].request, &denial));
        if (!strstr(denial.text, cases[i].says))
            fail_msg("%s", denial.text);
    }
}

static void test_the_authors_selector_stays_in_every_alternative(void **state)
{
    AUTO(catalog_free) struct catalog *catalog = fixture_catalog();
    json_auto_t *claim =
        admit(catalog, EXACTLY("compress", ",'selectors':[{'cel':{'expression':'own'}}]"),
              &(struct error){ 0 });
    const json_t *request = json_array_get(JSON_AT(claim, "spec", "devices", "requests"), 0);
    const json_t *alternative;
    size_t i;

    (void)state;
    json_array_foreach (JSON_AT(request, "firstAvailable"), i, alternative) {
        const json_t *selectors = JSON_AT(alternative, "selectors");

        assert_int_equal(json_array_size(selectors), 2);
        assert_string_equal(JSON_TEXT_AT(json_array_get(selectors, 0), "cel", "expression"), "own");
    }
    assert_int_equal(i, 4);
}

static void test_a_large_request_is_not_repeated(void **state)
{
    AUTO(catalog_free) struct catalog *catalog = fixture_catalog();
    AUTO_FREE char *large =
        xasprintf(EXACTLY("compress", ",'selectors':[{'cel':{'expression':'%9000s'}}]"), "true");
    json_auto_t *claim = admit(catalog, large, &(struct error){ 0 });
    const json_t *request = json_array_get(JSON_AT(claim, "spec", "devices", "requests"), 0);

    (void)state;
    assert_int_equal(json_array_size(JSON_AT(request, "exactly", "selectors")), 2);
}

/* Claims that are stored have it, and could not be applied again under another. */
static void test_the_digest_of_the_requests_stays_as_released(void **state)
{
    AUTO(catalog_free) struct catalog *catalog = fixture_catalog();
    json_auto_t *claim = admit(catalog, EXACTLY("compress", ",'count':2"), &(struct error){ 0 });

    (void)state;
    assert_string_equal(JSON_TEXT_AT(claim, "metadata", "annotations", "kubefpga.io/asked"),
                        "56941db22463d33c");
}

/* A rebuilt xclbin has another ID, and pods get the earlier one until the new one has loaded. */
static void test_a_port_with_the_earlier_build_counts_as_loaded_until_a_trial_passes(void **state)
{
    static const struct {
        const char *proven;
        bool counts;
    } cases[] = { { NLB0, true }, { NLB3, false } };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(catalog_free) struct catalog *catalog = fixture_catalog();
        json_auto_t *bitstream =
            json_pack("{s:{s:s, s:s}, s:{s:[{s:s}]}}", "spec", "interfaceId", ARRIA, "afuId", NLB3,
                      "status", "goodBuilds", "afuId", cases[i].proven);
        struct error err = { 0 };
        struct declared_ids ids;

        assert_int_equal(mapping_read_bitstream(bitstream, &ids, &err), 0);
        catalog_set_bitstream(catalog, "on-arria", &ids);

        json_auto_t *claim = admit(catalog, EXACTLY("compress", ""), &err);
        const json_t *request = json_array_get(JSON_AT(claim, "spec", "devices", "requests"), 0);
        const json_t *loaded = json_array_get(JSON_AT(request, "firstAvailable"), 0);
        const char *expression =
            JSON_TEXT_AT(json_array_get(JSON_AT(loaded, "selectors"), 0), "cel", "expression");

        assert_non_null(strstr(expression, NLB3));
        assert_int_equal(strstr(expression, NLB0) != NULL, cases[i].counts);
    }
}

static int allocate(struct catalog *catalog, json_t *claim, const char *request)
{
    AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, "team");

    json_object_set_new(claim, "status",
                        json_pack("{s:{s:{s:[{s:s, s:s}]}}}", "allocation", "devices", "results",
                                  "driver", DRA_DRIVER, "request", request));
    return claim_check_allocation(claim, view, &(struct error){ 0 });
}

static void test_an_allocation_is_held_against_the_mapping_as_it_is_now(void **state)
{
    AUTO(catalog_free) struct catalog *catalog = fixture_catalog();
    json_auto_t *claim = admit(catalog, EXACTLY("compress", ""), &(struct error){ 0 });
    json_auto_t *unseen =
        fixture_json("{'spec':{'devices':{'requests':[" EXACTLY("compress", "") "]}}}");

    (void)state;
    assert_int_equal(allocate(catalog, claim, "r/second-build"), 0);
    assert_int_equal(allocate(catalog, claim, "other"), -1);
    assert_int_equal(allocate(catalog, unseen, "r"), -1);

    catalog_set_bitstream(catalog, "on-stratix", NULL);
    assert_int_equal(allocate(catalog, claim, "r/first-build"), 0);
    assert_int_equal(allocate(catalog, claim, "r/second-build"), -1);

    catalog_remove(catalog, "team", MAPPING_FPGA_FUNCTION, "compress");
    assert_int_equal(allocate(catalog, claim, "r/first-build"), -1);
}

static struct claim_digest revision_of(struct catalog *catalog, const char *name)
{
    AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, "team");

    return claim_revision(catalog_view_find_name(view, name));
}

static void test_a_revision_changes_only_with_the_ports_that_can_serve(void **state)
{
    AUTO(catalog_free) struct catalog *catalog = fixture_catalog();
    struct claim_digest function = revision_of(catalog, "compress");
    struct claim_digest preloaded = revision_of(catalog, "ready");

    (void)state;
    catalog_set_bitstream(catalog, "on-arria", &(struct declared_ids){ ARRIA, NLB3, "" });
    assert_string_equal(revision_of(catalog, "compress").text, function.text);
    catalog_set_bitstream(catalog, "on-arria", NULL);
    assert_string_not_equal(revision_of(catalog, "compress").text, function.text);
    catalog_put(catalog, "team", fixture_mapping("ready", "af", ARRIA, NLB3));
    assert_string_not_equal(revision_of(catalog, "ready").text, preloaded.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_names_lead_back_to_their_mapping),
        cmocka_unit_test(test_a_request_is_denied_with_the_cause),
        cmocka_unit_test(test_the_authors_selector_stays_in_every_alternative),
        cmocka_unit_test(test_a_large_request_is_not_repeated),
        cmocka_unit_test(test_the_digest_of_the_requests_stays_as_released),
        cmocka_unit_test(test_a_port_with_the_earlier_build_counts_as_loaded_until_a_trial_passes),
        cmocka_unit_test(test_an_allocation_is_held_against_the_mapping_as_it_is_now),
        cmocka_unit_test(test_a_revision_changes_only_with_the_ports_that_can_serve),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
