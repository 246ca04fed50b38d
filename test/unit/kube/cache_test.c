#include "kube/cache.h"

#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* An item is its object's version. Objects whose version is "unwanted" have none. */
struct fixture {
    struct kube_informer_options options;
    struct cache cache;
    struct buffer changes;
};

static void *compact(json_t *object, void *context)
{
    const char *version = JSON_TEXT_AT(object, "metadata", "resourceVersion");

    (void)context;
    return text_equal(version, "unwanted") ? NULL : xstrdup(version);
}

/* A version such as "red-1" has a colour, which is found by the index of that name. */
static const char *colour_of(const void *item)
{
    if (text_starts_with(item, "red"))
        return "red";
    return text_starts_with(item, "blue") ? "blue" : NULL;
}

static bool is_indexed(struct cache *cache, const void *item)
{
    AUTO_ITEMS struct kube_items found = cache_find(cache, "colour", colour_of(item));

    for (size_t i = 0; i < found.count; i++) {
        if (found.items[i] == item)
            return true;
    }
    return false;
}

static void note_change(const char *key, const void *before, const void *after, void *context)
{
    struct fixture *fixture = context;
    AUTO(kube_cached_release) struct kube_cached *shown = cache_get(&fixture->cache, key);

    assert_ptr_equal(shown ? shown->item : NULL, after);
    assert_false(before && is_indexed(&fixture->cache, before));
    assert_true(!after || !colour_of(after) || is_indexed(&fixture->cache, after));
    buffer_printf(&fixture->changes, "%s:%s>%s ", key, before ? (const char *)before : "",
                  after ? (const char *)after : "");
}

static int set_up(void **state)
{
    struct fixture *fixture = xcalloc(1, sizeof *fixture);

    fixture->options = (struct kube_informer_options){
        .compact = compact,
        .free_item = free,
        .indexes = { { "colour", colour_of } },
        .changed = note_change,
        .context = fixture,
    };
    cache_init(&fixture->cache, &fixture->options);
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;

    cache_release(&fixture->cache);
    buffer_release(&fixture->changes);
    free(fixture);
    return 0;
}

static void give(struct fixture *fixture, void (*take)(struct cache *, json_t *), const char *name,
                 const char *version)
{
    json_auto_t *object = json_pack("{s:{s:s, s:s, s:s}}", "metadata", "namespace", "ns", "name",
                                    name, "resourceVersion", version);

    take(&fixture->cache, object);
}

static void expect_changes(struct fixture *fixture, const char *expected)
{
    AUTO_FREE char *changes = buffer_take(&fixture->changes);

    assert_string_equal(changes, expected);
}

static void a_list_announces_only_differences_and_only_once_committed(void **state)
{
    struct fixture *fixture = *state;

    give(fixture, cache_put, "same", "1");
    give(fixture, cache_put, "edited", "2");
    give(fixture, cache_put, "gone", "3");
    expect_changes(fixture, "ns/same:>1 ns/edited:>2 ns/gone:>3 ");

    give(fixture, cache_list_add, "discarded", "4");
    cache_list_discard(&fixture->cache);
    give(fixture, cache_list_add, "same", "1");
    give(fixture, cache_list_add, "edited", "5");
    give(fixture, cache_list_add, "new", "6");
    assert_null(cache_get(&fixture->cache, "ns/new"));
    expect_changes(fixture, "");

    cache_list_commit(&fixture->cache);
    expect_changes(fixture, "ns/gone:3> ns/edited:2>5 ns/new:>6 ");
}

static void an_item_outlives_its_removal_while_it_is_held(void **state)
{
    struct fixture *fixture = *state;

    give(fixture, cache_put, "a", "1");
    AUTO(kube_cached_release) struct kube_cached *held = cache_get(&fixture->cache, "ns/a");
    give(fixture, cache_put, "a", "unwanted");
    give(fixture, cache_put, "b", "unwanted");

    expect_changes(fixture, "ns/a:>1 ns/a:1> ");
    assert_int_equal(cache_count(&fixture->cache), 0);
    assert_string_equal(held->key, "ns/a");
    assert_string_equal(held->item, "1");
}

/* Takes over the items. */
static void expect_items(struct kube_items taken, const char *expected)
{
    AUTO_ITEMS struct kube_items items = taken;
    AUTO_BUFFER struct buffer text = { 0 };

    for (size_t i = 0; i < items.count; i++)
        buffer_printf(&text, "%s=%s ", items.cached[i]->key, (const char *)items.items[i]);
    assert_string_equal(buffer_text(&text), expected);
}

static void listed_and_found_items_are_those_of_one_moment(void **state)
{
    struct fixture *fixture = *state;

    give(fixture, cache_put, "b", "2");
    give(fixture, cache_put, "a", "red-1");
    struct kube_items all = cache_items(&fixture->cache);
    struct kube_items red = cache_find(&fixture->cache, "colour", "red");
    cache_list_commit(&fixture->cache);

    expect_items(all, "ns/a=red-1 ns/b=2 ");
    expect_items(red, "ns/a=red-1 ");
    expect_items(cache_items(&fixture->cache), "");
}

static void an_index_follows_each_change(void **state)
{
    struct fixture *fixture = *state;
    struct cache *cache = &fixture->cache;

    give(fixture, cache_put, "c", "red-1");
    give(fixture, cache_put, "a", "red-2");
    give(fixture, cache_put, "d", "blue-3");
    give(fixture, cache_put, "b", "4");
    expect_items(cache_find(cache, "colour", "red"), "ns/a=red-2 ns/c=red-1 ");
    expect_items(cache_find(cache, "colour", "green"), "");
    expect_items(cache_find(cache, "colour", NULL), "ns/d=blue-3 ns/a=red-2 ns/c=red-1 ");

    give(fixture, cache_put, "a", "red-5");
    give(fixture, cache_put, "c", "blue-6");
    give(fixture, cache_put, "d", "7");
    expect_items(cache_find(cache, "colour", "red"), "ns/a=red-5 ");
    expect_items(cache_find(cache, "colour", "blue"), "ns/c=blue-6 ");

    give(fixture, cache_put, "a", "unwanted");
    expect_items(cache_find(cache, "colour", NULL), "ns/c=blue-6 ");
    assert_int_equal(cache->shown.indexes[0].count, 1);
}

static void an_index_shows_a_list_once_it_is_committed(void **state)
{
    struct fixture *fixture = *state;
    struct cache *cache = &fixture->cache;

    give(fixture, cache_put, "same", "red-1");
    give(fixture, cache_put, "gone", "red-2");
    give(fixture, cache_list_add, "discarded", "red-3");
    cache_list_discard(cache);
    give(fixture, cache_list_add, "same", "red-1");
    give(fixture, cache_list_add, "new", "red-4");
    expect_items(cache_find(cache, "colour", "red"), "ns/gone=red-2 ns/same=red-1 ");

    cache_list_commit(cache);
    expect_items(cache_find(cache, "colour", "red"), "ns/new=red-4 ns/same=red-1 ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_list_announces_only_differences_and_only_once_committed,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_item_outlives_its_removal_while_it_is_held, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(listed_and_found_items_are_those_of_one_moment, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_index_follows_each_change, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_index_shows_a_list_once_it_is_committed, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
