#include <kubefpga/base/map.h>

#include <kubefpga/base/buffer.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void values_are_put_replaced_and_removed(void **state __attribute__((unused)))
{
    struct map map = { 0 };
    char key[] = "a";
    int first = 0;
    int second = 0;

    assert_null(map_put(&map, key, &first));
    key[0] = 'b';
    assert_null(map_get(&map, "b"));
    assert_ptr_equal(map_put(&map, "a", &second), &first);
    assert_ptr_equal(map_get(&map, "a"), &second);
    assert_int_equal(map.count, 1);
    assert_ptr_equal(map_remove(&map, "a"), &second);
    assert_null(map_remove(&map, "a"));
    assert_int_equal(map.count, 0);
}

static void append_entry(const char *key, void *value, void *seen)
{
    buffer_printf(seen, "%s=%s ", key, (const char *)value);
}

static void visits_are_in_key_order(void **state __attribute__((unused)))
{
    static const char *const keys[] = { "d", "a", "e", "", "c", "b" };
    AUTO_BUFFER struct buffer seen = { 0 };
    struct map map = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        map_put(&map, keys[i], xasprintf("%zu", i));
    map_each(&map, append_entry, &seen);
    assert_string_equal(seen.data, "=3 a=1 b=5 c=4 d=0 e=2 ");
    map_clear(&map, free);
    assert_null(map_get(&map, "a"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_put_replaced_and_removed),
        cmocka_unit_test(visits_are_in_key_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
