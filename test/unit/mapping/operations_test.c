/* A patch has as few operations as the order of its changes allows. */
#include "fixtures.h"
#include "mapping/operations.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void assert_patch(const struct patch *patch, const char *expected_text)
{
    json_auto_t *operations = json_loads(buffer_text(&patch->operations), 0, NULL);
    json_auto_t *expected = fixture_json(expected_text);

    if (!json_equal(operations, expected))
        fail_msg("got %s", buffer_text(&patch->operations));
}

static void test_what_is_absent_is_added_whole_and_only_if_it_is_used(void **state)
{
    AUTO_PATCH struct patch patch = { 0 };
    struct place root = place_root(&patch);
    struct place outer = place_object(&root, "outer", NULL);
    struct place unused = place_object(&outer, "unused", NULL);
    struct place list = place_list(&outer, "a/b", json_true());

    (void)state, (void)unused;
    place_put(&list, NULL, json_true());
    place_put(&list, NULL, json_false());
    place_put_string(&outer, "\"", "text");
    assert_patch(&patch,
                 "[{'op':'add','path':'/outer','value':{'a/b':[true,false],'\\'':'text'}}]");
}

static void test_a_new_place_is_not_extended_once_something_follows_it(void **state)
{
    AUTO_PATCH struct patch patch = { 0 };
    struct place root = place_root(&patch);
    struct place outer = place_object(&root, "outer", NULL);
    struct place list = place_list(&outer, "a/~", NULL);

    (void)state;
    place_put(&list, NULL, json_true());
    place_put(&outer, "sibling", NULL);
    place_put(&list, NULL, json_false());
    place_put(&outer, "last", NULL);
    assert_patch(&patch, "[{'op':'add','path':'/outer','value':{'a/~':[true],'sibling':null}},"
                         " {'op':'add','path':'/outer/a~1~0/1','value':false},"
                         " {'op':'add','path':'/outer/last','value':null}]");
}

static void test_an_item_goes_to_the_end_of_what_is_left_of_a_list(void **state)
{
    AUTO_PATCH struct patch patch = { 0 };
    json_auto_t *present = fixture_json("[0,1,2]");
    struct place root = place_root(&patch);
    struct place item = place_item(&root, "items", 12);
    struct place list = place_list(&item, "list", present);

    (void)state;
    place_remove_item(&list, 1);
    place_put(&list, NULL, json_true());
    assert_patch(&patch, "[{'op':'remove','path':'/items/12/list/1'},"
                         " {'op':'add','path':'/items/12/list/2','value':true}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_is_absent_is_added_whole_and_only_if_it_is_used),
        cmocka_unit_test(test_a_new_place_is_not_extended_once_something_follows_it),
        cmocka_unit_test(test_an_item_goes_to_the_end_of_what_is_left_of_a_list),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
