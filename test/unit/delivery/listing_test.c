#include "delivery/listing.h"

#include "../base/scratch.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define INTERFACE "69528db6eb31577a8c3668f9faa081f6"
#define FIRST "11111111111111111111111111111111"
#define DECLARED "22222222222222222222222222222222"
#define ABSENT "33333333333333333333333333333333"
#define HASH "4444444444444444444444444444444444444444"

static void assert_listing(const char *store, const char *want)
{
    struct map governed = { 0 };

    map_put(&governed, DECLARED, &governed);

    json_auto_t *ids = listing_read(store, INTERFACE, &governed);
    AUTO_FREE char *text = ids ? json_dumps(ids, JSON_COMPACT) : xstrdup("unknown");

    map_clear(&governed, NULL);
    assert_string_equal(text, want);
}

static void only_undeclared_bitstreams_are_listed(void **state)
{
    static const char *const names[] = {
        HASH ".aocx",      FIRST ".gbs",
        FIRST ".aocx",     DECLARED ".gbs",
        ABSENT ".gbs.sig", ABSENT ".gbs.tmp-abcdef",
        "README",          ".downloads/" ABSENT ".json",
    };

    (void)state;
    assert_listing("store", "[]");
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_FREE char *path = xasprintf("store/" INTERFACE "/%s", names[i]);

        scratch_write(path, "");
    }
    assert_listing("store", "[\"" FIRST "\",\"" HASH "\"]");
}

static void an_unreadable_or_overfull_store_is_unknown(void **state)
{
    (void)state;
    scratch_write("file", "");
    assert_listing("file", "unknown");
    for (int i = 0; i <= 256; i++) {
        AUTO_FREE char *path = xasprintf("full/" INTERFACE "/%032d.gbs", i);

        scratch_write(path, "");
    }
    assert_listing("full", "unknown");
}

static void only_a_difference_is_news(void **state)
{
    struct listing *listing = xcalloc(1, sizeof *listing);

    (void)state;
    assert_true(listing_replace(listing, NULL));
    assert_false(listing_replace(listing, NULL));
    assert_true(listing_replace(listing, json_array()));
    assert_false(listing_replace(listing, json_array()));
    assert_true(listing_replace(listing, json_pack("[s]", FIRST)));
    listing_free(listing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_undeclared_bitstreams_are_listed),
        cmocka_unit_test(an_unreadable_or_overfull_store_is_unknown),
        cmocka_unit_test(only_a_difference_is_news),
    };

    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
