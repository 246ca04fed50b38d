#include "../../../src/mapping/nearest.h"

#include "fixtures.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include <cmocka.h>

enum {
    NAME_SIZE = 12
};

static size_t distance(const char *a, const char *b)
{
    size_t table[NAME_SIZE][NAME_SIZE] = { 0 };

    for (size_t i = 0; i <= strlen(a); i++) {
        for (size_t j = 0; j <= strlen(b); j++) {
            if (i == 0 || j == 0)
                table[i][j] = i + j;
            else
                table[i][j] = MIN(table[i - 1][j - 1] + (a[i - 1] != b[j - 1]),
                                  MIN(table[i - 1][j], table[i][j - 1]) + 1);
        }
    }
    return table[strlen(a)][strlen(b)];
}

static void random_name(char name[NAME_SIZE], unsigned *seed)
{
    int length = 1 + rand_r(seed) % (NAME_SIZE - 1);

    for (int i = 0; i < length; i++)
        name[i] = "abc"[rand_r(seed) % 3];
    name[length] = '\0';
}

/* With names of both kinds, invalid ones and removals, so that only some are usable. */
static void change_at_random(struct catalog *catalog, unsigned *seed)
{
    char name[NAME_SIZE];

    random_name(name, seed);
    switch (rand_r(seed) % 5) {
    case 0:
        catalog_remove(catalog, "team", MAPPING_ACCELERATOR_FUNCTION, name);
        break;
    case 1:
        catalog_put(catalog, "team", fixture_mapping(name, NULL, ARRIA, NULL));
        break;
    case 2:
        catalog_put(catalog, "team", fixture_mapping(name, "neither", ARRIA, NLB0));
        break;
    default:
        catalog_put(catalog, "team", fixture_mapping(name, "region", ARRIA, NLB0));
    }
}

static void it_agrees_with_comparing_every_name(void **state __attribute__((unused)))
{
    AUTO(catalog_free) struct catalog *catalog = catalog_new();
    unsigned seed = 1;

    for (int round = 0; round < 600; round++) {
        AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, "team");
        const struct mapping *best = NULL;
        size_t usable = 0;
        char name[NAME_SIZE];

        random_name(name, &seed);
        for (size_t i = 0; i < view->count; i++) {
            const struct mapping *mapping = view->mappings[i];

            if (!catalog_view_is_usable(view, mapping))
                continue;
            usable++;
            if (!best || distance(name, mapping->name) < distance(name, best->name))
                best = mapping;
        }
        assert_ptr_equal(nearest_mapping(view, name), best);
        assert_int_equal(view->usable_count, usable);
        change_at_random(catalog, &seed);
    }
}

static void a_slip_is_found_among_very_many_names(void **state __attribute__((unused)))
{
    AUTO(catalog_free) struct catalog *catalog = catalog_new();

    for (int i = 0; i < 20000; i++) {
        char name[32];

        snprintf(name, sizeof name, "filter-%05d-orchestrated", i);
        catalog_put(catalog, "team", fixture_mapping(name, "region", ARRIA, NLB0));
    }

    AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, "team");
    assert_string_equal(nearest_mapping(view, "iflter-19876-orchestrated")->name,
                        "filter-19876-orchestrated");
    assert_string_equal(nearest_mapping(view, "filter-19876-orchestated")->name,
                        "filter-19876-orchestrated");
    assert_non_null(nearest_mapping(view, "nothing-like-any-of-them"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_comparing_every_name),
        cmocka_unit_test(a_slip_is_found_among_very_many_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
