#include "fixtures.h"

#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void a_view_never_changes(void **state)
{
    struct catalog *catalog = catalog_new();

    (void)state;
    catalog_put(catalog, "team", fixture_mapping("b", "region", ARRIA, NLB0));
    catalog_put(catalog, "team", fixture_mapping("a", NULL, ARRIA, NULL));
    catalog_put(catalog, "other", fixture_mapping("c", NULL, STRATIX, NULL));
    AUTO(catalog_view_release) struct catalog_view *before = catalog_view(catalog, "team");

    catalog_put(catalog, "team", fixture_mapping("b", "region", ARRIA, NLB3));
    catalog_remove(catalog, "team", MAPPING_FPGA_REGION, "a");
    catalog_remove(catalog, "team", MAPPING_FPGA_REGION, "b");
    catalog_remove(catalog, "absent", MAPPING_FPGA_REGION, "a");
    AUTO(catalog_view_release) struct catalog_view *after = catalog_view(catalog, "team");
    AUTO(catalog_view_release) struct catalog_view *other = catalog_view(catalog, "other");
    catalog_free(catalog);

    assert_int_equal(before->count, 2);
    assert_string_equal(before->mappings[1]->builds[0].afu_id, NLB0);
    assert_true(catalog_view_has_region(before, ARRIA));
    assert_false(catalog_view_has_region(before, STRATIX));
    assert_int_equal(other->count, 1);
    assert_int_equal(after->count, 1);
    assert_string_equal(after->mappings[0]->builds[0].afu_id, NLB3);
    assert_false(catalog_view_has_region(after, ARRIA));
}

static void an_ambiguous_name_grants_nothing(void **state)
{
    AUTO(catalog_free) struct catalog *catalog = catalog_new();

    (void)state;
    catalog_put(catalog, "team", fixture_mapping("a", NULL, ARRIA, NULL));
    catalog_put(catalog, "team", fixture_mapping("a", "region", ARRIA, NLB0));
    catalog_put(catalog, "team", fixture_mapping("c", "region", ARRIA, NLB0));
    catalog_put(catalog, "team", fixture_mapping("b", "region", ARRIA, NLB0));

    AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, "team");
    assert_false(catalog_view_has_region(view, ARRIA));
    assert_string_equal(catalog_view_match(view, MAPPING_MODE_REGION, ARRIA, NLB0)->name, "b");
}

struct race {
    struct catalog *catalog;
    _Atomic bool over;
    _Atomic size_t reads;
    _Atomic size_t torn_reads;
};

/* "b" exists only while "a" does. */
static void *read_until_over(void *argument)
{
    struct race *race = argument;

    while (!race->over) {
        AUTO(catalog_view_release) struct catalog_view *view = catalog_view(race->catalog, "team");

        race->torn_reads += catalog_view_find(view, MAPPING_FPGA_REGION, "b") &&
                            !catalog_view_find(view, MAPPING_FPGA_REGION, "a");
        race->reads++;
    }
    return NULL;
}

static void readers_race_a_writer(void **state)
{
    AUTO(catalog_free) struct catalog *catalog = catalog_new();
    struct race race = { .catalog = catalog };
    pthread_t readers[2];

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
        readers[i] = xthread_start("reader", read_until_over, &race);
    for (size_t round = 0; round < 2000 || race.reads < 100000; round++) {
        catalog_put(catalog, "team", fixture_mapping("a", NULL, ARRIA, NULL));
        catalog_put(catalog, "team", fixture_mapping("b", NULL, ARRIA, NULL));
        catalog_remove(catalog, "team", MAPPING_FPGA_REGION, "b");
        catalog_remove(catalog, "team", MAPPING_FPGA_REGION, "a");
    }
    race.over = true;
    for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
        pthread_join(readers[i], NULL);
    assert_int_equal(race.torn_reads, 0);

    AUTO(catalog_view_release) struct catalog_view *last = catalog_view(catalog, "team");
    assert_int_equal(last->count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_view_never_changes),
        cmocka_unit_test(an_ambiguous_name_grants_nothing),
        cmocka_unit_test(readers_race_a_writer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
