#include "bitstream/snapshot.h"

#include "../fpga/bench.h"

#include <kubefpga/bitstream/bitstream.h>

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void it_is_a_file_with_no_name_or_else_memory(void **state)
{
    const char *const folders[] = { *state, "/nonexistent", NULL };

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        struct snapshot snapshot = SNAPSHOT_NONE;
        struct error err = { 0 };
        struct stat status;

        assert_int_equal(snapshot_begin(&snapshot, folders[i], 4, &err), 0);
        assert_int_equal(snapshot_append(&snapshot, "ab", 2, &err), 0);
        assert_int_equal(snapshot_append(&snapshot, "cdef", 4, &err), 0);
        assert_int_equal(snapshot.fd >= 0, i == 0);
        if (i == 0) {
            assert_int_equal(fstat(snapshot.fd, &status), 0);
            assert_int_equal(status.st_nlink, 0);
            assert_int_equal(status.st_size, 4);
        }
        snapshot_end(&snapshot);
        assert_memory_equal(snapshot.bytes, "abcd", 4);
        snapshot_free(snapshot.bytes, snapshot.size);
    }
}

static void what_was_checked_stays_when_the_file_is_written_over(void **state)
{
    AUTO_FREE char *path = xasprintf("%s/file.gbs", (char *)*state);
    char before[BITSTREAM_DIGEST_SIZE];
    char after[BITSTREAM_DIGEST_SIZE];
    struct error err = { 0 };

    bench_write_bitstream(path, BENCH_INTERFACE, BENCH_NLB3);

    AUTO(bitstream_close) struct bitstream *bitstream = bitstream_open(path, &err);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

    assert_non_null(bitstream);
    bitstream_file_sha256(bitstream, before);
    assert_int_equal(pwrite(fd, "evil", 4, (off_t)bitstream->file_size - 4), 4);
    bitstream_file_sha256(bitstream, after);
    assert_string_equal(after, before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(it_is_a_file_with_no_name_or_else_memory),
        BENCH_TEST(what_was_checked_stays_when_the_file_is_written_over),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
