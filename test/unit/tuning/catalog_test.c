#include <kubefpga/tuning/catalog.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static struct tuning *make_tuning(const char *name, const char *first, const char *second)
{
    json_auto_t *object =
        json_pack("{s:{s:s}, s:{s:[s,s], s:[{s:s, s:i, s:{s:i}}]}}", "metadata", "name", name,
                  "spec", "functions", first, second, "entries", "kernel", "TrsvRoutine",
                  "precision", 32, "parameters", "TRSV_BLOCK_SIZE", 8);
    struct tuning *tuning = tuning_from_json(object, NULL);

    assert_null(tuning->problem);
    return tuning;
}

static void assert_selects(struct tuning_catalog *catalog, const char *namespace,
                           const char *function, const char *names)
{
    AUTO_TUNING_SELECTION struct tuning_selection selection = { 0 };
    AUTO_BUFFER struct buffer found = { 0 };

    tuning_catalog_select(catalog, namespace, function, &selection);
    for (size_t i = 0; i < selection.count; i++)
        buffer_append_text(&found, selection.items[i]->name);
    assert_string_equal(buffer_text(&found), names);
}

static void the_index_follows_every_change(void **state __attribute__((unused)))
{
    AUTO(tuning_catalog_free) struct tuning_catalog *catalog = tuning_catalog_new();

    tuning_catalog_put(catalog, "team", make_tuning("b", "f", "g"));
    tuning_catalog_put(catalog, "team", make_tuning("a", "f", "f"));
    tuning_catalog_put(catalog, "other", make_tuning("c", "f", "g"));
    assert_selects(catalog, "team", "f", "ab");
    assert_selects(catalog, "team", "g", "b");

    tuning_catalog_put(catalog, "team", make_tuning("b", "g", "h"));
    assert_selects(catalog, "team", "f", "a");
    assert_selects(catalog, "team", "h", "b");

    tuning_catalog_remove(catalog, "team", "a");
    tuning_catalog_remove(catalog, "team", "c");
    tuning_catalog_remove(catalog, "unknown", "b");
    assert_selects(catalog, "team", "f", "");
    assert_selects(catalog, "team", "g", "b");
    assert_selects(catalog, "other", "f", "c");
}

static void a_selection_outlives_the_catalog(void **state __attribute__((unused)))
{
    struct tuning_catalog *catalog = tuning_catalog_new();
    AUTO_TUNING_SELECTION struct tuning_selection selection = { 0 };

    tuning_catalog_put(catalog, "team", make_tuning("a", "f", "g"));
    tuning_catalog_select(catalog, "team", "f", &selection);
    tuning_catalog_select(catalog, "team", "g", &selection);
    tuning_catalog_free(catalog);
    assert_int_equal(selection.count, 1);
    assert_string_equal(selection.items[0]->name, "a");
}

static void a_selection_overflows_only_past_its_size(void **state __attribute__((unused)))
{
    AUTO(tuning_catalog_free) struct tuning_catalog *catalog = tuning_catalog_new();

    for (int count = 1; count <= TUNING_MAX_SELECTED + 1; count++) {
        AUTO_TUNING_SELECTION struct tuning_selection of_one = { 0 };
        AUTO_TUNING_SELECTION struct tuning_selection of_two = { 0 };
        char name[16];

        snprintf(name, sizeof name, "t%d", count);
        tuning_catalog_put(catalog, "team", make_tuning(name, "all", count % 2 ? "odd" : "even"));
        tuning_catalog_select(catalog, "team", "all", &of_one);
        tuning_catalog_select(catalog, "team", "odd", &of_two);
        tuning_catalog_select(catalog, "team", "even", &of_two);
        assert_int_equal(of_one.overflowed, count > TUNING_MAX_SELECTED);
        assert_int_equal(of_two.overflowed, count > TUNING_MAX_SELECTED);
    }
}

/* Its name sorts against its age. */
static struct tuning *make_aged(int age_rank)
{
    char name[16];

    snprintf(name, sizeof name, "t%03d", 999 - age_rank);

    struct tuning *tuning = make_tuning(name, name, name);
    snprintf(tuning->created, sizeof tuning->created, "%04d", age_rank);
    return tuning;
}

static void the_share_goes_to_the_oldest_in_any_order(void **state __attribute__((unused)))
{
    enum {
        COUNT = 2 * TUNING_SHARE_OBJECTS + 1
    };
    static const int strides[] = { 1, 100, COUNT - 1 };

    for (size_t order = 0; order < ARRAY_SIZE(strides); order++) {
        AUTO(tuning_catalog_free) struct tuning_catalog *catalog = tuning_catalog_new();

        for (int i = 0; i < COUNT; i++)
            tuning_catalog_put(catalog, "team", make_aged(i * strides[order] % COUNT));
        for (int i = 0; i < COUNT; i++) {
            AUTO(tuning_release) struct tuning *like = make_aged(i);
            bool is_left_out;
            AUTO(tuning_release)
            struct tuning *kept = tuning_catalog_find(catalog, "team", like->name, &is_left_out);

            assert_int_equal(is_left_out, i >= TUNING_SHARE_OBJECTS);
            assert_int_equal(kept->entry_count, !is_left_out);
            assert_selects(catalog, "team", like->name, is_left_out ? "" : like->name);
        }
        assert_null(tuning_catalog_missing(catalog, "team"));

        tuning_catalog_remove(catalog, "team", "t999");
        AUTO(tuning_release) struct tuning *missing = tuning_catalog_missing(catalog, "team");
        AUTO(tuning_release) struct tuning *next = make_aged(TUNING_SHARE_OBJECTS);
        assert_string_equal(missing->name, next->name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_follows_every_change),
        cmocka_unit_test(a_selection_outlives_the_catalog),
        cmocka_unit_test(a_selection_overflows_only_past_its_size),
        cmocka_unit_test(the_share_goes_to_the_oldest_in_any_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
