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

static void note_change(const char *key, const void *before, const void *after, void *context)
{
    struct fixture *fixture = context;
    AUTO(kube_cached_release) struct kube_cached *shown = cache_get(&fixture->cache, key);

    assert_ptr_equal(shown ? shown->item : NULL, after);
    buffer_printf(&fixture->changes, "%s:%s>%s ", key, before ? (const char *)before : "",
                  after ? (const char *)after : "");
}

static int set_up(void **state)
{
    struct fixture *fixture = xcalloc(1, sizeof *fixture);

    fixture->options = (struct kube_informer_options){
        .compact = compact, .free_item = free, .changed = note_change, .context = fixture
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

static void remove_everything(const char *key, const void *item, void *context)
{
    struct fixture *fixture = context;

    cache_list_commit(&fixture->cache);
    buffer_printf(&fixture->changes, "saw %s=%s ", key, (const char *)item);
}

static void a_visit_sees_one_moment_and_holds_no_lock(void **state)
{
    struct fixture *fixture = *state;

    fixture->options.changed = NULL;
    give(fixture, cache_put, "b", "2");
    give(fixture, cache_put, "a", "1");
    cache_each(&fixture->cache, remove_everything, fixture);
    expect_changes(fixture, "saw ns/a=1 saw ns/b=2 ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_list_announces_only_differences_and_only_once_committed,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_item_outlives_its_removal_while_it_is_held, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_visit_sees_one_moment_and_holds_no_lock, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
