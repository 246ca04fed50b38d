#include "fixtures.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/patch.h>

#include <setjmp.h>
#include <stdarg.h>
#include <sys/param.h>
#include <time.h>

#include <cmocka.h>

/* clang-format off */
#define ASK(name, count) "'fpga.intel.com/" name "':" #count
#define CONTAINER(name, limits, more) "{'name':'" name "','resources':{'limits':{" limits "}}" more "}"
#define POD(inits, apps) "{'spec':{'initContainers':[" inits "],'containers':[" apps "]}}"
#define MAIN(limits) POD("", CONTAINER("main", limits, ""))
#define MAIN_ENV(limits, env) POD("", CONTAINER("main", limits, ",'env':[" env "]"))
#define VARIABLE(name, value) "{'name':'" name "','value':'" value "'}"
#define PAIR(n, region, afu) VARIABLE("FPGA_REGION_" #n, region) "," VARIABLE("FPGA_AFU_" #n, afu)
#define SIDECAR ",'restartPolicy':'Always'"
#define SELF_NAMED "dddddddddddddddddddddddddddddddd"
#define UNMAPPED_AFU "00000000000000000000000000000000"

static const struct {
    const char *pod;
    const char *functions;
} admitted[] = {
    { "{}", "" },
    { MAIN(ASK("unknown", 0)), "" },
    { MAIN(ASK("stratix", 1) "," ASK("nlb3", 2) "," ASK("nlb0", 1)),
      "app main region nlb0*1 nlb3*2 stratix*1;" },
    { MAIN(ASK("af-695.d84.aVKNtusxV3qMNmj5-qCB9thCTcSko8QT-J5DNoP5BAs", 2) "," ASK("ready", 1)),
      "app main af ready*3;" },
    { MAIN(ASK("region-" ARRIA, 2)), "app main regiondevel card*2;" },
    { MAIN_ENV(ASK("region-" ARRIA, 1), PAIR(1, STRATIX, NLB0)), "app main regiondevel card*1;" },
    { MAIN_ENV(ASK("region-" ARRIA, 1), PAIR(10, ARRIA, NLB0) "," PAIR(9, ARRIA, NLB3)),
      "app main region nlb3*1;" },
    { MAIN_ENV(ASK("region-" ARRIA, 1), PAIR(1, ARRIA, UNMAPPED_AFU) "," PAIR(2, ARRIA, NLB3)),
      "app main region nlb3*1;" },
    { MAIN_ENV(ASK("region-" ARRIA, 1), PAIR(1, ARRIA, NLB0) "," VARIABLE("FPGA_AFU_1", NLB3)),
      "app main region nlb3*1;" },
    { MAIN(ASK("region-0123abcd", 1)), "app main region region-0123abcd*1;" },
    { MAIN(ASK("region-" SELF_NAMED, 2)), "app main region region-" SELF_NAMED "*2;" },
    { MAIN_ENV(ASK("region-" SELF_NAMED, 1), PAIR(1, SELF_NAMED, NLB3)), "app main region sibling*1;" },
    { POD(CONTAINER("i", ASK("nlb0", 1), ""),
          CONTAINER("a", ASK("nlb0", 1) "," ASK("stratix", 1), "")),
      "init i region nlb0*1;app a region nlb0*1 stratix*1;" },
    { POD(CONTAINER("s", ASK("nlb0", 1), SIDECAR), CONTAINER("a", ASK("nlb3", 1), "")),
      "sidecar s region nlb0*1;app a region nlb3*1;" },
    { POD(CONTAINER("i", ASK("ready", 1), ""), CONTAINER("a", ASK("nlb3", 1), "")),
      "init i af ready*1;app a region nlb3*1;" },
};

static const struct {
    const char *pod;
    enum resolve_denial code;
    const char *says;
} denied[] = {
    { MAIN(ASK("nlb", 1)), RESOLVE_UNMAPPED,
      "did you mean fpga.intel.com/nlb0? Usable names: card, nlb0, nlb3, ready," },
    { MAIN(ASK("nlb", 1)), RESOLVE_UNMAPPED, "z1 and 8 more" },
    { MAIN(ASK("af-" NLB3, 1)), RESOLVE_UNMAPPED,
      "replaced by fpga.intel.com/<name of an AcceleratorFunction>; for this AFU ID, namespace "
      "\"team\" has: nlb3" },
    { MAIN(ASK("both", 1)), RESOLVE_UNMAPPED, "is ambiguous" },
    { MAIN(ASK("broken", 1)), RESOLVE_UNMAPPED, "is invalid: spec.mode is \"afx\"" },
    { MAIN(ASK("af-695.f7d.aVKNtusxV3qMNmj5-qCB9vffQFy9es9yIvFEsLk6zRg", 1)), RESOLVE_UNMAPPED,
      "no AcceleratorFunction with mode: af" },
    { MAIN(ASK("region-" STRATIX, 1)), RESOLVE_UNMAPPED, "has no FpgaRegion" },
    { MAIN_ENV(ASK("region-" ARRIA, 1), PAIR(1, ARRIA, NLB0) "," VARIABLE("FPGA_AFU_1", "x")),
      RESOLVE_UNMAPPED, "FPGA_AFU_1 names a function" },
    { MAIN_ENV(ASK("region-" ARRIA, 1), PAIR(3, ARRIA, NLB0 "\\u0000")), RESOLVE_UNMAPPED,
      "FPGA_AFU_3 names a function" },
    { MAIN_ENV(ASK("region-" ARRIA, 2), PAIR(1, ARRIA, NLB0)), RESOLVE_BAD_POD, "cover only 1" },
    { MAIN_ENV(ASK("region-" SELF_NAMED, 1), PAIR(1, SELF_NAMED, UNMAPPED_AFU)), RESOLVE_UNMAPPED,
      "FPGA_AFU_1 names a function" },
    { MAIN(ASK("nlb0", 1) "," ASK("ready", 1)), RESOLVE_BAD_POD, "only one mode" },
    { MAIN(ASK("nlb0", 1) "," ASK("card", 1)), RESOLVE_BAD_POD, "only one mode" },
    { MAIN(ASK("nlb0", 0.5)), RESOLVE_BAD_POD, "whole number" },
    { MAIN(ASK("nlb0", 33) "," ASK("nlb3", 32)), RESOLVE_BAD_POD, "at most 64" },
    { POD("", "{'name':'a','resources':{'requests':{" ASK("nlb0", 1) "}}}"), RESOLVE_BAD_POD,
      "needs a limit" },
    { POD(CONTAINER("i", ASK("nlb0", 1), ""), CONTAINER("a", ASK("nlb3", 1), "")),
      RESOLVE_BAD_POD, "must be for the same function" },
    { POD(CONTAINER("i", ASK("card", 1), ""), CONTAINER("a", ASK("nlb3", 1), "")),
      RESOLVE_BAD_POD, "must be for the same function" },
    { POD(CONTAINER("i", ASK("nlb0", 1) "," ASK("nlb3", 1), ""), ""), RESOLVE_BAD_POD,
      "must be for the same function" },
    { POD(CONTAINER("a", ASK("nlb0", 1), ""), CONTAINER("a", ASK("nlb0", 1), "")),
      RESOLVE_BAD_POD, "two containers are named" },
};
/* clang-format on */

static int make_view(void **state)
{
    static const struct {
        const char *name, *mode, *interface_id, *afu_id;
    } mappings[] = {
        { "nlb0", "region", ARRIA, NLB0 },
        { "nlb3", "region", ARRIA, NLB3 },
        { "stratix", "region", STRATIX, NLB0 },
        { "ready", "af", ARRIA, NLB0 },
        { "card", NULL, ARRIA, NULL },
        { "broken", "afx", ARRIA, NLB3 },
        { "both", "af", ARRIA, NLB3 },
        { "both", NULL, STRATIX, NULL },
        { "region-0123abcd", "region", STRATIX, UNMAPPED_AFU },
        { "region-" SELF_NAMED, "region", SELF_NAMED, NLB0 },
        { "sibling", "region", SELF_NAMED, NLB3 },
    };
    AUTO(catalog_free) struct catalog *catalog = catalog_new();

    for (size_t i = 0; i < ARRAY_SIZE(mappings); i++)
        catalog_put(catalog, "team",
                    fixture_mapping(mappings[i].name, mappings[i].mode, mappings[i].interface_id,
                                    mappings[i].afu_id));
    for (char name[] = "z0"; name[1] <= '9'; name[1]++)
        catalog_put(catalog, "team", fixture_mapping(name, NULL, "ffffffff", NULL));
    *state = catalog_view(catalog, "team");
    return 0;
}

static int release_view(void **state)
{
    catalog_view_release(*state);
    return 0;
}

static int describe(const json_t *pod, const struct catalog_view *view, struct buffer *out,
                    struct error *denial)
{
    static const char *const kinds[] = { "init", "sidecar", "app" };
    AUTO(pod_demand_free) struct pod_demand *demand = pod_demand_from_json(pod);
    AUTO_RESOLUTION struct resolution resolution = { 0 };

    if (resolve_pod(demand, view, &resolution, denial) < 0)
        return -1;
    for (size_t i = 0; i < demand->container_count; i++) {
        const char *name = demand->containers[i].name;
        const struct resolved_container *container = resolution_find(&resolution, name);

        buffer_printf(out, "%s %s %s", kinds[container->demand->kind], name,
                      mapping_mode_name(container->mode));
        for (size_t j = 0; j < container->function_count; j++)
            buffer_printf(out, " %s*%u", container->functions[j].mapping->name,
                          container->functions[j].count);
        buffer_append_text(out, ";");
    }
    return 0;
}

static void assert_functions(const json_t *pod, const struct catalog_view *view,
                             const char *expected)
{
    AUTO_BUFFER struct buffer got = { 0 };
    struct error denial = { 0 };

    if (describe(pod, view, &got, &denial) < 0)
        fail_msg("expected %s, but: %s", expected, denial.text);
    assert_string_equal(buffer_text(&got), expected);
}

/* The controller resolves the patched pod, and must find what the webhook did. */
static void admits_and_resolves_its_own_output_alike(void **state)
{
    for (size_t i = 0; i < ARRAY_SIZE(admitted); i++) {
        json_auto_t *pod = fixture_json(admitted[i].pod);
        AUTO_PATCH struct patch first = { 0 };
        AUTO_PATCH struct patch second = { 0 };
        struct error err = { 0 };

        assert_functions(pod, *state, admitted[i].functions);
        assert_int_equal(patch_pod(pod, *state, &(struct patch_options){ 0 }, &first, &err), 0);
        assert_int_equal(patch_apply(&first, pod, &err), 0);
        assert_functions(pod, *state, admitted[i].functions);
        assert_int_equal(patch_pod(pod, *state, &(struct patch_options){ 0 }, &second, &err), 0);
        assert_string_equal(buffer_text(&second.operations), "");
    }
}

static void denies(void **state)
{
    for (size_t i = 0; i < ARRAY_SIZE(denied); i++) {
        json_auto_t *pod = fixture_json(denied[i].pod);
        AUTO_BUFFER struct buffer got = { 0 };
        struct error denial = { 0 };

        if (describe(pod, *state, &got, &denial) == 0 || !strstr(denial.text, denied[i].says))
            fail_msg("expected \"%s\", but: %s%s", denied[i].says, buffer_text(&got), denial.text);
        assert_int_equal(denial.code, denied[i].code);
    }
}

static void applying_leaves_shared_values_alone(void **state)
{
    json_auto_t *resources = fixture_json("{'limits':{" ASK("nlb0", 1) "}}");
    json_auto_t *original = json_deep_copy(resources);
    json_auto_t *pod = json_pack("{s:{s:[{s:s, s:O}, {s:s, s:O}]}}", "spec", "containers", "name",
                                 "a", "resources", resources, "name", "b", "resources", resources);
    AUTO_PATCH struct patch patch = { 0 };
    struct error err = { 0 };

    assert_int_equal(patch_pod(pod, *state, &(struct patch_options){ 0 }, &patch, &err), 0);
    assert_int_equal(patch_apply(&patch, pod, &err), 0);
    assert_functions(pod, *state, "app a region nlb0*1;app b region nlb0*1;");
    assert_true(json_equal(resources, original));
}

static void an_fpga_region_comes_before_a_mapping_named_after_its_resource(void **state)
{
    AUTO(catalog_free) struct catalog *catalog = catalog_new();
    json_auto_t *pod = fixture_json(MAIN(ASK("region-" ARRIA, 1)));

    (void)state;
    catalog_put(catalog, "team", fixture_mapping("region-" ARRIA, "region", ARRIA, NLB0));
    catalog_put(catalog, "team", fixture_mapping("card", NULL, ARRIA, NULL));
    AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, "team");
    assert_functions(pod, view, "app main regiondevel card*1;");
}

/* The least processor time that a container with this many regions and all variables takes. */
static clock_t cost_of_regions(unsigned count)
{
    AUTO(catalog_free) struct catalog *catalog = catalog_new();
    json_auto_t *pod = fixture_json(MAIN_ENV("", ""));
    json_t *container = json_array_get(JSON_AT(pod, "spec", "containers"), 0);
    clock_t least = LONG_MAX;

    for (unsigned i = 0; i < count; i++) {
        AUTO_FREE char *interface_id = xasprintf("%032x", i + 1);
        AUTO_FREE char *name = xasprintf(RESOURCE_PREFIX "region-%s", interface_id);

        catalog_put(catalog, "team", fixture_mapping(interface_id, NULL, interface_id, NULL));
        json_object_set_new(JSON_AT(container, "resources", "limits"), name, json_integer(1));
    }
    for (unsigned n = 1; n <= DEMAND_MAX_VARIABLES; n++)
        json_array_append_new(JSON_AT(container, "env"),
                              json_pack("{s:o}", "name", json_sprintf("FPGA_REGION_%u", n)));

    AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, "team");
    AUTO(pod_demand_free) struct pod_demand *demand = pod_demand_from_json(pod);
    for (int attempt = 0; attempt < 20; attempt++) {
        AUTO_RESOLUTION struct resolution resolution = { 0 };
        struct error denial = { 0 };
        clock_t started = clock();

        assert_int_equal(resolve_pod(demand, view, &resolution, &denial), 0);
        clock_t spent = clock() - started;
        least = MIN(least, spent);
    }
    return MAX(least, 1);
}

static void variables_are_not_gone_through_again_for_each_region(void **state)
{
    (void)state;
    assert_in_range(cost_of_regions(64) / cost_of_regions(1), 0, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(admits_and_resolves_its_own_output_alike),
        cmocka_unit_test(denies),
        cmocka_unit_test(an_fpga_region_comes_before_a_mapping_named_after_its_resource),
        cmocka_unit_test(variables_are_not_gone_through_again_for_each_region),
        cmocka_unit_test(applying_leaves_shared_values_alone),
    };

    return cmocka_run_group_tests(tests, make_view, release_view);
}
