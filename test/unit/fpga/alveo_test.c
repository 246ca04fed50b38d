/* Who is blamed for an Alveo's failed load, which decides whether a file is banned or a card reset.
 */
#include "../base/scratch.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/sysfs.h>
#include <kubefpga/fpga/emulated.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define INTERFACE "b7ac1abe1e3e1cb686d5a81232452676"
#define UUID "1a2b3c4d5e6f40718293a4b5c6d7e8f9"

static struct bitstream *make_card_and_file(const char *root)
{
    const struct emulated_card card = { .interface_id = INTERFACE, .ports = 1, .shell = "u55c" };
    const struct emulated_bitstream description = {
        .format = BITSTREAM_XCLBIN, .interface_id = INTERFACE, .afu_id = UUID, .file_size = 4096
    };
    AUTO_FREE char *path = xasprintf("%s/vadd.xclbin", root);
    AUTO_BUFFER struct buffer file = { 0 };
    char address[FPGA_NAME_SIZE];
    struct error err = { 0 };

    assert_int_equal(emulate_card(root, &card, address, &err), 0);
    assert_int_equal(emulate_bitstream(&description, &file, &err), 0);
    assert_int_equal(file_replace(path, file.data, file.length, 0644, &err), 0);
    return bitstream_open(path, &err);
}

static void each_errno_blames_the_file_the_card_or_nothing(void **state)
{
    static const struct {
        const char *order;
        int blame;
    } cases[] = {
        { "EBUSY", FPGA_LOAD_REFUSED },           { "EPERM", FPGA_LOAD_REFUSED },
        { "E2BIG", FPGA_LOAD_REFUSED },           { "EOPNOTSUPP", FPGA_LOAD_REFUSED },
        { "ENOMEM", FPGA_LOAD_REFUSED },          { "EAGAIN", FPGA_LOAD_REFUSED },
        { "EINVAL", FPGA_LOAD_FILE_FAULT },       { "ENODATA", FPGA_LOAD_FILE_FAULT },
        { "EKEYREJECTED", FPGA_LOAD_FILE_FAULT }, { "EDEADLK", FPGA_LOAD_CARD_HUNG },
        { "ETIMEDOUT", FPGA_LOAD_CARD_FAULT },    { "EIO", FPGA_LOAD_CARD_FAULT },
    };
    AUTO(bitstream_close) struct bitstream *bitstream = make_card_and_file(".");
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };
    struct error err = { 0 };

    (void)state;
    assert_int_equal(fpga_scan(".", &scan, &err), 0);

    AUTO(fpga_release) struct fpga_hold *hold = fpga_hold(&scan.ports[0], &err);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        sysfs_write(scan.ports[0].sysfs_path, "emulated/fail_next", cases[i].order);
        assert_int_equal(fpga_load(hold, bitstream, &err), -1);
        if (err.code != cases[i].blame)
            fail_msg("%s gives %d: %s", cases[i].order, err.code, err.text);
    }
    assert_int_equal(fpga_load(hold, bitstream, &err), 0);
}

static enum fpga_memory scan_memory(void)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };

    assert_int_equal(fpga_scan(".", &scan, &(struct error){ 0 }), 0);
    return scan.ports[0].memory;
}

static void a_refused_clearing_file_is_passed_over_until_it_changes(void **state)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };
    struct error err = { 0 };

    (void)state;
    bitstream_close(make_card_and_file("."));
    assert_int_equal(fpga_scan(".", &scan, &err), 0);

    AUTO(bitstream_close)
    struct bitstream *file = bitstream_open("opt/kubefpga/" INTERFACE ".xclbin", &err);
    AUTO(fpga_release) struct fpga_hold *hold = fpga_hold(&scan.ports[0], &err);
    const char *card = scan.ports[0].sysfs_path;
    AUTO_FREE char *switch_path = xasprintf("%s/emulated/fail_clearing_file", card);
    const char *spare = "opt/kubefpga/spare.xclbin";

    assert_int_equal(file_replace(spare, file->file, file->file_size, 0644, &err), 0);
    assert_int_equal(file_replace(switch_path, "1", 1, 0644, &err), 0);
    sysfs_write(card, "emulated/fail_next", "EBUSY");
    assert_int_equal(fpga_clear_memory(hold, &err), -1);
    sysfs_write(card, "emulated/fail_next", "EKEYREJECTED");
    assert_int_equal(fpga_clear_memory(hold, &err), -1);
    assert_int_equal(scan_memory(), FPGA_MEMORY_CLEARABLE);
    sysfs_write(card, "emulated/fail_next", "EINVAL");
    assert_int_equal(fpga_clear_memory(hold, &err), -1);
    assert_non_null(strstr(err.text, spare));
    assert_int_equal(scan_memory(), FPGA_MEMORY_UNCLEARABLE);

    assert_int_equal(file_replace(spare, file->file, file->file_size, 0644, &err), 0);
    assert_int_equal(fpga_clear_memory(hold, &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_errno_blames_the_file_the_card_or_nothing,
                                        scratch_enter, scratch_leave),
        cmocka_unit_test_setup_teardown(a_refused_clearing_file_is_passed_over_until_it_changes,
                                        scratch_enter, scratch_leave),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
