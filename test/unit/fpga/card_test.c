/* The codes that the agent branches on, and loads from several threads. */
#include <kubefpga/fpga/card.h>

#include "bench.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>
#include <kubefpga/fpga/emulated.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

/* Returns the port of a new card, which is the last of a scan. */
static struct fpga_port add_card(const char *root, const char *interface_id)
{
    struct emulated_card card = { .index = -1, .afu_id = BENCH_NLB0, .ports = 1 };
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };
    char pci_address[FPGA_NAME_SIZE];
    struct error err = { 0 };

    TEXT_COPY(card.interface_id, interface_id);
    assert_int_equal(emulate_card(root, &card, pci_address, &err), 0);
    assert_int_equal(fpga_scan(root, &scan, &err), 0);
    return scan.ports[scan.port_count - 1];
}

static struct bitstream *open_nlb3(const char *root)
{
    AUTO_FREE char *path = xasprintf("%s/nlb3.gbs", root);
    struct error err = { 0 };

    bench_write_bitstream(path, BENCH_INTERFACE, BENCH_NLB3);
    return bitstream_open(path, &err);
}

/* Returns the error's code, or 0. */
static int load(const struct fpga_port *port, const struct bitstream *bitstream)
{
    struct error err = { 0 };
    AUTO(fpga_release) struct fpga_hold *hold = fpga_hold(port, &err);

    return hold && fpga_load(hold, bitstream, &err) == 0 ? 0 : err.code;
}

static void assert_afu_id(const struct fpga_port *port, const char *want)
{
    char afu_id[BITSTREAM_ID_SIZE];
    struct error err = { 0 };

    assert_int_equal(fpga_identify(port, afu_id, &err), 0);
    assert_string_equal(afu_id, want);
}

static void the_code_says_what_is_to_blame(void **state)
{
    static const struct {
        const char *failure;
        enum fpga_load_failure want;
    } cases[] = {
        { "EINVAL", FPGA_LOAD_REFUSED },       { "EFAULT", FPGA_LOAD_REFUSED },
        { "ENOMEM", FPGA_LOAD_REFUSED },       { "EBUSY", FPGA_LOAD_REFUSED },
        { "EPERM", FPGA_LOAD_REFUSED },        { "ENODEV", FPGA_LOAD_CARD_FAULT },
        { "ETIMEDOUT", FPGA_LOAD_CARD_FAULT }, { "EIO", FPGA_LOAD_CARD_FAULT },
        { "EIO 0x01", FPGA_LOAD_CARD_FAULT },  { "EIO 0x02", FPGA_LOAD_FILE_FAULT },
        { "EIO 0x04", FPGA_LOAD_FILE_FAULT },  { "EIO 0x08", FPGA_LOAD_CARD_FAULT },
        { "EIO 0x10", FPGA_LOAD_CARD_FAULT },  { "EIO 0x20", FPGA_LOAD_CARD_FAULT },
        { "EIO 0x40", FPGA_LOAD_CARD_FAULT },  { "EIO 0x80", FPGA_LOAD_CARD_FAULT },
        { "EIO 0x0b", FPGA_LOAD_FILE_FAULT },
    };
    AUTO(bitstream_close) struct bitstream *bitstream = open_nlb3(*state);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct fpga_port port = add_card(*state, BENCH_INTERFACE);

        bench_write_text(port.sysfs_path, "../emulated/fail_next", cases[i].failure);

        int code = load(&port, bitstream);

        if (code != (int)cases[i].want)
            fail_msg("%s gave %d", cases[i].failure, code);
        if (code == FPGA_LOAD_REFUSED)
            assert_afu_id(&port, BENCH_NLB0);
    }
}

static void the_interface_is_read_again_under_the_hold(void **state)
{
    AUTO(bitstream_close) struct bitstream *bitstream = open_nlb3(*state);
    struct fpga_port port = add_card(*state, BENCH_OTHER_INTERFACE);

    TEXT_COPY(port.interface_id, BENCH_INTERFACE);
    assert_int_equal(load(&port, bitstream), FPGA_LOAD_REFUSED);
    assert_afu_id(&port, BENCH_NLB0);
}

static void a_wrong_read_back_blames_the_file(void **state)
{
    AUTO(bitstream_close) struct bitstream *bitstream = open_nlb3(*state);
    struct fpga_port port = add_card(*state, BENCH_INTERFACE);
    struct bitstream mislabelled = *bitstream;

    TEXT_COPY(mislabelled.afu_id, BENCH_NLB0);
    assert_int_equal(load(&port, &mislabelled), FPGA_LOAD_FILE_FAULT);
}

static void a_silent_port_has_a_code_and_blames_the_card(void **state)
{
    static const struct {
        const char *afu_id;
        int code;
    } cases[] = { { "", ESHUTDOWN }, { "ffffffffffffffffffffffffffffffff", ENODEV } };
    AUTO(bitstream_close) struct bitstream *bitstream = open_nlb3(*state);
    struct fpga_port port = add_card(*state, BENCH_INTERFACE);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char afu_id[BITSTREAM_ID_SIZE];
        struct error err = { 0 };

        bench_write_text(port.sysfs_path, "afu_id", cases[i].afu_id);
        assert_int_equal(fpga_identify(&port, afu_id, &err), -1);
        assert_int_equal(err.code, cases[i].code);
        assert_int_equal(load(&port, bitstream), FPGA_LOAD_CARD_FAULT);
    }
}

static void a_port_has_one_holder_and_none_once_it_is_gone(void **state)
{
    AUTO(bitstream_close) struct bitstream *bitstream = open_nlb3(*state);
    struct fpga_port port = add_card(*state, BENCH_INTERFACE);
    struct error err = { 0 };
    struct fpga_hold *hold = fpga_hold(&port, &err);

    assert_non_null(hold);
    assert_int_equal(load(&port, bitstream), EBUSY);
    fpga_release(hold);
    assert_int_equal(load(&port, bitstream), 0);
    assert_int_equal(unlink(port.class_path), 0);
    assert_int_equal(load(&port, bitstream), ENODEV);
}

static void a_scan_that_runs_out_of_descriptors_fails_or_is_whole(void **state)
{
    struct rlimit limit;
    int failures = 0;

    add_card(*state, BENCH_INTERFACE);
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    for (rlim_t allowed = 0; allowed < 32; allowed++) {
        AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };
        struct error err = { 0 };

        assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ allowed, limit.rlim_max }), 0);
        int result = fpga_scan(*state, &scan, &err);
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);

        failures += result < 0;
        assert_true(result < 0 ? err.code == EMFILE : scan.port_count == 1 && scan.ports->healthy);
    }
    assert_in_range(failures, 1, 31);
}

struct job {
    struct fpga_port port;
    const struct bitstream *bitstream;
    int code;
};

static void *run_job(void *argument)
{
    struct job *job = argument;

    job->code = load(&job->port, job->bitstream);
    return NULL;
}

static void a_stalled_card_delays_no_other(void **state)
{
    AUTO(bitstream_close) struct bitstream *bitstream = open_nlb3(*state);
    struct job stalled = { add_card(*state, BENCH_INTERFACE), bitstream, -1 };
    struct fpga_port other = add_card(*state, BENCH_INTERFACE);
    /* As the load of another of the card's ports would. */
    AUTO_CLOSE int fme = open(stalled.port.card.sysfs_path, O_RDONLY | O_CLOEXEC);

    assert_int_equal(flock(fme, LOCK_EX), 0);

    pthread_t thread = xthread_start("load", run_job, &stalled);

    for (int round = 0; round < 5; round++)
        assert_int_equal(load(&other, bitstream), 0);
    assert_afu_id(&stalled.port, BENCH_NLB0);
    assert_int_equal(flock(fme, LOCK_UN), 0);
    pthread_join(thread, NULL);
    assert_int_equal(stalled.code, 0);
    assert_afu_id(&stalled.port, BENCH_NLB3);
}

static void add_file(const char *directory, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
    struct error err = { 0 };

    assert_int_equal(file_make_directories(directory, 0755, &err), 0);
    assert_int_equal(file_replace(path, "", 0, 0644, &err), 0);
}

static void assert_attribute(const char *directory, const char *name, const char *want)
{
    struct attribute value;

    assert_int_equal(sysfs_read(directory, name, &value), 0);
    assert_string_equal(value.text, want);
}

static void clearing_succeeds_only_if_every_bank_was_cleared(void **state)
{
    struct fpga_port port = add_card(*state, BENCH_INTERFACE);
    AUTO_FREE char *feature = xasprintf("%s/dfl_dev.2", port.card.sysfs_path);
    AUTO_FREE char *last_bank = xasprintf("%s/inf3_clear", feature);
    struct error err = { 0 };
    AUTO(fpga_release) struct fpga_hold *hold = fpga_hold(&port, &err);

    assert_int_equal(fpga_clear_memory(hold, &err), -1);
    add_file(feature, "inf0_init_done");
    add_file(feature, "inf0_clear");
    add_file(feature, "inf3_init_done");
    assert_int_equal(fpga_clear_memory(hold, &err), -1);
    assert_int_equal(symlink("/dev/full", last_bank), 0);
    assert_int_equal(fpga_clear_memory(hold, &err), -1);
    assert_non_null(strstr(err.text, last_bank));

    add_file(feature, "inf0_clear");
    add_file(feature, "inf3_clear");
    assert_int_equal(fpga_clear_memory(hold, &err), 0);
    assert_attribute(feature, "inf0_clear", "1");
    assert_attribute(feature, "inf3_clear", "1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(the_code_says_what_is_to_blame),
        BENCH_TEST(the_interface_is_read_again_under_the_hold),
        BENCH_TEST(a_wrong_read_back_blames_the_file),
        BENCH_TEST(a_silent_port_has_a_code_and_blames_the_card),
        BENCH_TEST(a_port_has_one_holder_and_none_once_it_is_gone),
        BENCH_TEST(a_scan_that_runs_out_of_descriptors_fails_or_is_whole),
        BENCH_TEST(a_stalled_card_delays_no_other),
        BENCH_TEST(clearing_succeeds_only_if_every_bank_was_cleared),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
