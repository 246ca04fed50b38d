#include "kube/object.h"
#include "kube/stream.h"

#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* `names` has each visited object's "n"; NULL where the input must be refused. */
struct stream_case {
    const char *name;
    const char *input;
    const char *names;
};

static const struct stream_case lists[] = {
    { "two items", "{\"items\":[{\"n\":\"a\"},{\"n\":\"b\"}],\"metadata\":{\"x\":[1]}}", "ab" },
    { "white space", " {\n\"items\" : [ { \"n\": \"a\" } ,\n {\"n\":\"b\"} ] }\n", "ab" },
    { "brackets in strings", "{\"k\":\"[{\",\"items\":[{\"n\":\"}],\\\"\\\\\"}]}", "}],\"\\" },
    { "items inside an item", "{\"items\":[{\"items\":[{\"n\":\"x\"}],\"n\":\"a\"}]}", "a" },
    { "an array in the metadata", "{\"metadata\":{\"x\":[{\"n\":\"x\"}]},\"items\":[]}", "" },
    { "null for no items", "{\"items\":null}", "" },
    { "NUL in a value", "{\"items\":[{\"v\":\"\\u0000\",\"n\":\"a\"}]}", "a" },
    { "NUL in a key", "{\"items\":[{\"\\u0000\":1,\"n\":\"\\\\u0000\"}]}", "\\u0000" },
    { "a huge number", "{\"items\":[{\"v\":1e999,\"n\":\"a\"},{\"n\":\"b\"}]}", "ab" },
    { "a broken item", "{\"items\":[{\"v\":},{\"n\":\"b\"}]}", NULL },
    { "cut inside an item", "{\"items\":[{\"n\":\"a\"},{\"n\"", NULL },
    { "cut after an item", "{\"items\":[{\"n\":\"a\"}", NULL },
    { "a Status", "{\"kind\":\"Status\"}", NULL },
    { "nothing", "", NULL },
};

static const struct stream_case watches[] = {
    { "two events", "{\"n\":\"a\"}\n{\"n\":\"b\"}\n", "ab" },
    { "empty lines", "\n{\"n\":\"a\"}\n\n", "a" },
    { "an unfinished event", "{\"n\":\"a\"}\n{\"n\":\"b\"}", "a" },
    { "a broken event", "{\"n\":\n", NULL },
    { "not an object", "[]\n", NULL },
};

static int collect_name(const struct buffer *text, void *names, struct error *err)
{
    json_auto_t *object =
        object_read_answer(&(struct kube_target){ .resource = &kube_pods }, text, err);

    buffer_append_text(names, JSON_TEXT_AT(object, "n"));
    return object ? 0 : -1;
}

static bool read_list(const char *input, size_t split, struct buffer *names)
{
    struct list_stream stream = { .visit = collect_name, .context = names };
    struct error err = { 0 };
    bool fed = list_stream_feed(&stream, input, split, &err) == 0 &&
               list_stream_feed(&stream, input + split, strlen(input) - split, &err) == 0;
    json_auto_t *list = fed ? list_stream_finish(&stream, &err) : NULL;

    list_stream_release(&stream);
    return list != NULL;
}

static bool read_watch(const char *input, size_t split, struct buffer *names)
{
    struct line_stream stream = { .visit = collect_name, .context = names };
    struct error err = { 0 };
    bool fed = line_stream_feed(&stream, input, split, &err) == 0 &&
               line_stream_feed(&stream, input + split, strlen(input) - split, &err) == 0;

    line_stream_release(&stream);
    return fed;
}

static void check_every_split(const struct stream_case *row,
                              bool (*read)(const char *, size_t, struct buffer *))
{
    for (size_t split = 0; split <= strlen(row->input); split++) {
        AUTO_BUFFER struct buffer names = { 0 };
        const char *got = read(row->input, split, &names) ? buffer_text(&names) : NULL;

        if (!text_equal(got, row->names))
            fail_msg("%s, split at %zu: got %s", row->name, split, got ? got : "a refusal");
    }
}

static void lists_are_cut_into_items(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        check_every_split(&lists[i], read_list);
}

static void watches_are_cut_into_events(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(watches); i++)
        check_every_split(&watches[i], read_watch);
}

static int note_length(const struct buffer *text, void *lengths, struct error *err)
{
    (void)err;
    buffer_printf(lengths, "%zu ", text->length);
    return 0;
}

static void a_huge_item_is_cut_off_and_the_next_is_whole(void **state)
{
    static const char start[] = "{\"items\":[{", end[] = "},{}]}";
    static char filler[1 << 20];
    AUTO_BUFFER struct buffer lengths = { 0 };
    struct list_stream stream = { .visit = note_length, .context = &lengths };
    struct error err = { 0 };

    (void)state;
    memset(filler, ' ', sizeof filler);
    assert_int_equal(list_stream_feed(&stream, start, strlen(start), &err), 0);
    for (size_t fed = 0; fed <= KUBE_MAX_OBJECT_BYTES; fed += sizeof filler)
        assert_int_equal(list_stream_feed(&stream, filler, sizeof filler, &err), 0);
    assert_int_equal(list_stream_feed(&stream, end, strlen(end), &err), 0);
    assert_string_equal(buffer_text(&lengths), "16777216 2 ");
    list_stream_release(&stream);
}

static void a_huge_event_is_cut_off_at_once_and_the_next_is_whole(void **state)
{
    static const char end[] = "}\n{}\n";
    static char filler[1 << 20];
    AUTO_BUFFER struct buffer lengths = { 0 };
    struct line_stream stream = { .visit = note_length, .context = &lengths };
    struct error err = { 0 };

    (void)state;
    memset(filler, ' ', sizeof filler);
    for (size_t fed = 0; fed <= KUBE_MAX_OBJECT_BYTES; fed += sizeof filler)
        assert_int_equal(line_stream_feed(&stream, filler, sizeof filler, &err), 0);
    assert_string_equal(buffer_text(&lengths), "16777216 ");
    assert_int_equal(line_stream_feed(&stream, end, strlen(end), &err), 0);
    assert_string_equal(buffer_text(&lengths), "16777216 2 ");
    line_stream_release(&stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_are_cut_into_items),
        cmocka_unit_test(watches_are_cut_into_events),
        cmocka_unit_test(a_huge_item_is_cut_off_and_the_next_is_whole),
        cmocka_unit_test(a_huge_event_is_cut_off_at_once_and_the_next_is_whole),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
