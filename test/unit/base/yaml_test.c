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

static void append_numbered(struct buffer *text, const char *before, const char *after, int count)
{
    for (int i = 0; i < count; i++)
        buffer_printf(text, "%s%d%s", before, i, after);
}

static void append_repeated(struct buffer *text, const char *part, int count)
{
    for (int i = 0; i < count; i++)
        buffer_append_text(text, part);
}

/* Also empties the text. */
static void expect_refusal(struct buffer *text, const char *cause)
{
    AUTO_YAML_OBJECTS struct yaml_objects objects = { 0 };
    struct error err = { 0 };

    yaml_parse_manifests("file", text->data, text->length, &objects, &err);
    if (!strstr(err.text, cause))
        fail_msg("wanted \"%s\" in \"%s\"", cause, err.text);
    buffer_release(text);
}

static void directives_are_limited_in_each_document(void **state __attribute__((unused)))
{
    AUTO_YAML_OBJECTS struct yaml_objects objects = { 0 };
    AUTO_BUFFER struct buffer text = { 0 };

    for (int i = 0; i < 2; i++) {
        append_numbered(&text, "%TAG !t", "! x:\n", YAML_MAX_TAG_DIRECTIVES);
        buffer_append_text(&text, "---\na: !t7!b c\n...\n");
    }
    assert_string_equal(JSON_TEXT_AT(parse(text.data, &objects), "a"), "c");

    append_numbered(&text, "%TAG !t", "! x:\n", YAML_MAX_TAG_DIRECTIVES + 1);
    buffer_append_text(&text, "---\na: b\n");
    expect_refusal(&text, "more than 64 %TAG directives");

    append_numbered(&text, "%TAG !t", "! x:\r", 100000);
    expect_refusal(&text, "more than 64 %TAG directives");
}

static void what_multiplies_the_work_is_refused(void **state __attribute__((unused)))
{
    AUTO_BUFFER struct buffer text = { 0 };

    buffer_append_text(&text, "%TAG !t! ");
    append_repeated(&text, "x", 1 << 20);
    buffer_append_text(&text, "\n---\n");
    append_repeated(&text, "- !t!a []\n", 100);
    expect_refusal(&text, "expand to more than 64 MiB");

    append_repeated(&text, "{<<: ", 100);
    buffer_append_text(&text, "{? ");
    append_repeated(&text, "x", 1 << 20);
    append_repeated(&text, "}", 101);
    expect_refusal(&text, "<< merges more than");

    buffer_append_text(&text, "apiVersion: v1\nitems: [{}]\nkind: ");
    append_repeated(&text, "List", 1000);
    expect_refusal(&text, "kind or apiVersion is longer");

    /* Only jansson reads this one, and it would come to the fault at the end first. */
    buffer_append_text(&text, "{\"\u2028\": [");
    append_repeated(&text, "0,", YAML_MAX_VALUES + 1);
    expect_refusal(&text, "more than 1000000 values");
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
        cmocka_unit_test(directives_are_limited_in_each_document),
        cmocka_unit_test(what_multiplies_the_work_is_refused),
        cmocka_unit_test(the_layout_is_kubectls),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
