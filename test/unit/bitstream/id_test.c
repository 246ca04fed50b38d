#include <kubefpga/bitstream/bitstream.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define ID "f7df405cbd7acf7222f144b0b93acd18"
#define HASH ID "0123abcd"

static void ids_are_normalised_or_refused(void **state)
{
    static const struct {
        const char *text;
        const char *as_id; /* "" where it is refused */
        const char *as_store_id;
    } cases[] = {
        { ID, ID, ID },
        { "F7DF405C-BD7A-CF72-22F1-44B0B93ACD18", ID, ID },
        { HASH, "", HASH },
        { "", "", "" },
        { "f7df405c", "", "" },
        { ID "0", "", "" },
        { HASH "0", "", "" },
        { HASH HASH HASH, "", "" },
        { "0x" ID, "", "" },
        { ID "\n", "", "" },
        { "../df405cbd7acf7222f144b0b93acd18", "", "" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char id[BITSTREAM_ID_SIZE] = "";
        char store_id[BITSTREAM_STORE_ID_SIZE] = "";
        struct error err = { 0 };

        assert_int_equal(bitstream_id_parse(cases[i].text, id, &err), cases[i].as_id[0] ? 0 : -1);
        assert_string_equal(id, cases[i].as_id);
        assert_int_equal(bitstream_store_id_parse(cases[i].text, store_id, &err),
                         cases[i].as_store_id[0] ? 0 : -1);
        assert_string_equal(store_id, cases[i].as_store_id);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(ids_are_normalised_or_refused) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
