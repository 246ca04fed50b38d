#include <kubefpga/bitstream/store.h>

#include "../fpga/bench.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HASH BENCH_NLB3 "0123abcd"

static char *nlb3_path(const char *store)
{
    return xasprintf("%s/" BENCH_INTERFACE "/" BENCH_NLB3 ".gbs", store);
}

static struct store_entry find_nlb3(const char *store)
{
    struct store_entry entry;
    struct error err = { 0 };

    if (store_find(store, BENCH_INTERFACE, BENCH_NLB3, &entry, &err) < 0)
        fail_msg("%s", err.text);
    return entry;
}

static void a_missing_file_is_named(void **state)
{
    static const char *const names[][2] = {
        { BENCH_NLB3, BENCH_NLB3 ".gbs" },
        { HASH, HASH ".aocx" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_FREE char *path =
            xasprintf(" %s/" BENCH_INTERFACE "/%s ", (char *)*state, names[i][1]);
        struct store_entry entry;
        struct error err = { 0 };

        assert_int_equal(store_find(*state, BENCH_INTERFACE, names[i][0], &entry, &err), -1);
        assert_int_equal(err.code, ENOENT);
        assert_non_null(strstr(err.text, path));
    }
}

static void only_hex_becomes_a_path(void **state)
{
    static const char *const ids[][2] = { { "..", BENCH_NLB3 }, { BENCH_INTERFACE, "../x" } };

    for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
        struct store_entry entry;
        struct error err = { 0 };

        assert_int_equal(store_find(*state, ids[i][0], ids[i][1], &entry, &err), -1);
        assert_non_null(strstr(err.text, "is not hex"));
    }
}

static void contents_must_agree_with_the_name(void **state)
{
    static const char *const contents[][2] = {
        { BENCH_INTERFACE, BENCH_NLB0 },
        { BENCH_OTHER_INTERFACE, BENCH_NLB3 },
    };
    AUTO_FREE char *path = nlb3_path(*state);

    for (size_t i = 0; i < ARRAY_SIZE(contents); i++) {
        struct error err = { 0 };

        bench_write_bitstream(path, contents[i][0], contents[i][1]);

        struct store_entry entry = find_nlb3(*state);

        assert_null(store_open(&entry, &err));
        assert_non_null(strstr(err.text, "disagree with its name"));
        assert_non_null(strstr(err.text, contents[i][0]));
        assert_non_null(strstr(err.text, contents[i][1]));
    }
}

static void identity_changes_with_the_file(void **state)
{
    AUTO_FREE char *path = nlb3_path(*state);
    struct error err = { 0 };

    bench_write_bitstream(path, BENCH_INTERFACE, BENCH_NLB3);

    struct store_entry first = find_nlb3(*state);
    AUTO(bitstream_close) struct bitstream *bitstream = store_open(&first, &err);

    assert_non_null(bitstream);
    assert_true(bitstream_identity_equal(&first.identity, &bitstream->identity));
    bench_write_bitstream(path, BENCH_INTERFACE, BENCH_NLB3);

    struct store_entry second = find_nlb3(*state);

    assert_false(bitstream_identity_equal(&first.identity, &second.identity));
}

static void an_opened_bitstream_outlasts_its_file(void **state)
{
    AUTO_FREE char *path = nlb3_path(*state);
    struct error err = { 0 };

    bench_write_bitstream(path, BENCH_INTERFACE, BENCH_NLB3);

    AUTO(bitstream_close) struct bitstream *original = bitstream_open(path, &err);

    assert_non_null(original);
    assert_int_equal(truncate(path, 0), 0);
    assert_int_equal(store_install(*state, original, true, &err), STORE_WRITTEN);

    AUTO(bitstream_close) struct bitstream *restored = bitstream_open(path, &err);

    assert_non_null(restored);
    assert_string_equal(restored->payload_sha256, original->payload_sha256);
}

static void the_file_is_held_once_and_given_back(void **state)
{
    AUTO_FREE char *path = nlb3_path(*state);
    struct error err = { 0 };

    bench_write_bitstream(path, BENCH_INTERFACE, BENCH_NLB3);

    struct bitstream *bitstream = bitstream_open(path, &err);

    assert_non_null(bitstream);
    assert_ptr_equal(bitstream->payload + bitstream->payload_size,
                     bitstream->file + bitstream->file_size);

    void *pages = (void *)bitstream->file;
    unsigned char resident = 0;

    assert_int_equal(mincore(pages, 1, &resident), 0);
    bitstream_close(bitstream);
    assert_int_equal(mincore(pages, 1, &resident), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(a_missing_file_is_named),
        BENCH_TEST(only_hex_becomes_a_path),
        BENCH_TEST(contents_must_agree_with_the_name),
        BENCH_TEST(identity_changes_with_the_file),
        BENCH_TEST(an_opened_bitstream_outlasts_its_file),
        BENCH_TEST(the_file_is_held_once_and_given_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
