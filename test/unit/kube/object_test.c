#include "kube/object.h"
#include "kube/stream.h"

#include <kubefpga/base/pick.h>
#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define IDENTITY "\"name\":\"a\",\"resourceVersion\":\"7\""
#define ONLY_IDENTITY "{\"metadata\":{" IDENTITY "}}"

static const struct pick_field node_name[] = { { PICK_KEY("nodeName") }, { 0 } };
static const struct pick_field node_fields[] = {
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = node_name },
    { 0 },
};

static const struct pick_field host_network[] = { { PICK_KEY("hostNetwork"), .type = PICK_ANY },
                                                  { 0 } };
static const struct pick_field network_fields[] = {
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = host_network },
    { 0 },
};

static const struct kube_target by_default = { .resource = &kube_pods };
static const struct kube_target keeping = { &kube_pods, .keeps_unreadable = true };
static const struct kube_target two_tables = { &kube_pods,
                                               .fields = { node_fields, network_fields } };

/* A text is `start`, `count` times `open`, as many times `close`, and `end`. */
static const struct reading {
    const char *name;
    const struct kube_target *target;
    const char *start, *open, *close;
    size_t count;
    const char *end;
    const char *expected; /* NULL: it counts as absent */
} readings[] = {
    { "deep managedFields", &by_default, "{\"metadata\":{\"managedFields\":", "[{\"]\":0,\"f\":",
      "}]", 5000, "," IDENTITY "}}", ONLY_IDENTITY },
    { "the same on many lines", &by_default, "{\"metadata\":{\"managedFields\":", "{\n\"f\":[\n",
      "]\n}", 5000, "," IDENTITY "}}", ONLY_IDENTITY },
    { "bad bytes in managedFields", &by_default, "{\"metadata\":{\"managedFields\":{\"\xff\":0},",
      "", "", 0, IDENTITY "}}", ONLY_IDENTITY },
    { "bad bytes in what is read", &by_default, "{\"k\xc3\\u0000\":[\"\xff\\n\",true,null,1.5],",
      "", "", 0, "\"metadata\":{" IDENTITY "}}",
      "{\"k\\ufffd\\ufffd\":[\"\\ufffd\\n\",true,null,1.5],\"metadata\":{" IDENTITY "}}" },
    { "an identity of the wrong type", &by_default, "{\"metadata\":{\"uid\":[1],", "", "", 0,
      IDENTITY "}}", "{\"metadata\":{\"uid\":[1]," IDENTITY "}}" },
    { "much that no table names", &two_tables, "{\"spec\":{\"terms\":[", "{},", "", 200000,
      "{}],\"nodeName\":\"n\",\"hostNetwork\":true},\"metadata\":{" IDENTITY "}}",
      "{\"spec\":{\"nodeName\":\"n\",\"hostNetwork\":true},\"metadata\":{" IDENTITY "}}" },
    { "too many values", &by_default, "{\"spec\":[", "{},", "", PICK_MAX_VALUES,
      "{}],\"metadata\":{" IDENTITY "}}", NULL },
    { "too many values, kept", &keeping, "{\"spec\":[", "{},", "", PICK_MAX_VALUES,
      "{}],\"metadata\":{" IDENTITY "}}", ONLY_IDENTITY },
    { "too deep", &by_default, "{\"spec\":", "[", "]", 5000, ",\"metadata\":{" IDENTITY "}}",
      NULL },
    { "too large, kept", &keeping, "{\"metadata\":{" IDENTITY "},\"spec\":\"", "0123456789abcdef",
      "", KUBE_MAX_OBJECT_BYTES / 16, "\"}", ONLY_IDENTITY },
};

static void append(struct buffer *text, const char *part, size_t count)
{
    for (size_t i = 0; i < count; i++)
        object_text_append(text, part, strlen(part));
}

static void append_object(struct buffer *text, const struct reading *row)
{
    append(text, row->start, 1);
    append(text, row->open, row->count);
    append(text, row->close, row->count);
    append(text, row->end, 1);
}

static void assert_json(const char *name, const json_t *got, const char *expected_text)
{
    json_auto_t *expected = json_loads(expected_text, 0, NULL);

    if (!json_equal(got, expected))
        fail_msg("%s: got %s", name, got ? json_dumps(got, 0) : "nothing");
}

static void items_are_read_or_left_out(void **state)
{
    (void)state;
    for (const struct reading *row = readings; row < readings + ARRAY_SIZE(readings); row++) {
        AUTO_BUFFER struct buffer text = { 0 };
        json_auto_t *item = NULL;
        struct error err = { 0 };

        append_object(&text, row);
        assert_int_equal(object_read_item(row->target, &text, &item, &err), 0);
        if (row->expected)
            assert_json(row->name, item, row->expected);
        else
            assert_null(item);
    }
}

static void an_unreadable_change_removes_the_older_version(void **state)
{
    (void)state;
    for (const struct reading *row = readings; row < readings + ARRAY_SIZE(readings); row++) {
        AUTO_BUFFER struct buffer text = { 0 };
        struct error err = { 0 };

        append(&text, "{\"type\":\"MODIFIED\",\"object\":", 1);
        append_object(&text, row);
        append(&text, "}", 1);

        json_auto_t *event = object_read_event(row->target, &text, &err);
        assert_string_equal(JSON_TEXT_AT(event, "type"), row->expected ? "MODIFIED" : "DELETED");
        assert_json(row->name, JSON_AT(event, "object"), row->expected ?: ONLY_IDENTITY);
    }
}

static void a_single_unreadable_object_is_an_error(void **state)
{
    (void)state;
    for (const struct reading *row = readings; row < readings + ARRAY_SIZE(readings); row++) {
        AUTO_BUFFER struct buffer text = { 0 };
        struct error err = { 0 };

        append_object(&text, row);

        json_auto_t *object = object_read_answer(row->target, &text, &err);
        if (row->expected && !row->target->keeps_unreadable)
            assert_json(row->name, object, row->expected);
        else
            assert_true(!object && err.code == KUBE_UNREADABLE);
    }
}

static void a_garbled_event_deletes_nothing(void **state)
{
    AUTO_BUFFER struct buffer text = { 0 };
    struct error err = { 0 };

    (void)state;
    append(&text, "{\"type\":\"MODIFIED\",\"object\":{\"metadata\":{" IDENTITY "},\"spec\"", 1);
    assert_null(object_read_event(&by_default, &text, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_are_read_or_left_out),
        cmocka_unit_test(an_unreadable_change_removes_the_older_version),
        cmocka_unit_test(a_single_unreadable_object_is_an_error),
        cmocka_unit_test(a_garbled_event_deletes_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
