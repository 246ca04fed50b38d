/* What only callers in C can see. test/cli compares reading and writing with kubectl. */
#include <kubefpga/base/yaml.h>

#include <string.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const json_t *parse(const char *text, struct yaml_objects *objects)
{
    struct error err = { 0 };

    if (yaml_parse_documents("f", text, strlen(text), objects, &err) < 0)
        fail_msg("%s", err.text);
    return objects->items[objects->count - 1].value;
}

static void expect_place(const struct yaml_object *object, const json_t *value, const char *place)
{
    struct error err = { 0 };

    yaml_locate_error(object, value, &err);
    assert_string_equal(err.text, place);
}

static void values_know_their_lines(void **state __attribute__((unused)))
{
    AUTO_YAML_OBJECTS struct yaml_objects objects = { 0 };
    const json_t *value = parse("a: 1\n---\n# note\nb: true\nc:\n  d: x\n", &objects);

    expect_place(&objects.items[1], JSON_AT(value, "c", "d"), "f:6");
    expect_place(&objects.items[1], JSON_AT(value, "b"), "f:4");
    expect_place(&objects.items[1], NULL, "f:4");

    parse("{\"a\":\n1}\n\n{\"b\": 2}", &objects);
    assert_int_equal(objects.count, 4);
    expect_place(&objects.items[3], NULL, "f:4");
}

static void numbers_keep_their_text_through_a_merge(void **state __attribute__((unused)))
{
    AUTO_YAML_OBJECTS struct yaml_objects objects = { 0 };
    const json_t *value = parse("a: &a {id: 0010, text: x}\nb: {<<: *a}", &objects);

    assert_int_equal(json_integer_value(JSON_AT(value, "b", "id")), 8);
    assert_string_equal(yaml_number_text(&objects.items[0], JSON_AT(value, "b", "id")), "0010");
    assert_null(yaml_number_text(&objects.items[0], JSON_AT(value, "b", "text")));
}

static void an_alias_can_be_changed_alone(void **state __attribute__((unused)))
{
    AUTO_YAML_OBJECTS struct yaml_objects objects = { 0 };
    const json_t *value = parse("a: &a {list: [1]}\nb: *a", &objects);

    assert_int_equal(json_array_clear(JSON_AT(value, "b", "list")), 0);
    assert_int_equal(json_array_size(JSON_AT(value, "a", "list")), 1);
}

static void the_layout_is_kubectls(void **state __attribute__((unused)))
{
    json_auto_t *value = json_pack("{s:[{s:s}, [], {}], s:s, s:f, s:f}", "list", "on", "1", "text",
                                   "a\nb\n", "tenth", 0.1, "large", 1e30);
    AUTO_BUFFER struct buffer text = { 0 };

    yaml_write(value, &text);
    assert_string_equal(text.data, "list:\n- \"on\": \"1\"\n- []\n- {}\ntext: |\n  a\n  b\n"
                                   "tenth: 0.1\nlarge: 1.0e+30\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_know_their_lines),
        cmocka_unit_test(numbers_keep_their_text_through_a_merge),
        cmocka_unit_test(an_alias_can_be_changed_alone),
        cmocka_unit_test(the_layout_is_kubectls),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
