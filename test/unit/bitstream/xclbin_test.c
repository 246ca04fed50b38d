/* What the driver is given with an xclbin, and which shells a file fits. */
#include "bitstream/xclbin_layout.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define FIRST "b7ac1abe1e3e1cb686d5a81232452676"
#define SECOND "807a580e5f507d48484d26c2217aa787"

DEFINE_CLEANUP(struct xclbin *, xclbin_free)

static void compare_with_libxrt(const char *folder, const char *name, const json_t *load)
{
    AUTO_FREE char *path = xasprintf("%s/xclbin/%s", folder, name);
    AUTO(bitstream_close) struct bitstream *bitstream = bitstream_open(path, &(struct error){ 0 });
    AUTO_BUFFER struct buffer kernels = { 0 };
    char sha256[BITSTREAM_DIGEST_SIZE];

    assert_non_null(bitstream);
    xclbin_append_kernel_buffer(bitstream->xclbin, &kernels);
    assert_int_equal(kernels.length, json_integer_value(JSON_AT(load, "ksize")));
    if (!json_is_object(load))
        return;
    bitstream_sha256(kernels.data, kernels.length, sha256);
    assert_string_equal(sha256, JSON_TEXT_AT(load, "kernelsSha256"));
    assert_int_equal(xclbin_slot_size(bitstream->xclbin),
                     json_integer_value(JSON_AT(load, "slotSize")));
    assert_int_equal(xclbin_scheduler_bits(bitstream->xclbin),
                     json_integer_value(JSON_AT(load, "kdsBits")));
}

static void test_each_sample_gives_the_driver_what_libxrt_does(void **state)
{
    const char *folder = getenv("KUBEFPGA_SAMPLES");
    const char *name;
    json_t *answer;

    (void)state;
    if (!folder || !folder[0])
        skip();

    AUTO_FREE char *path = xasprintf("%s/xclbin/expected.json", folder);
    json_auto_t *answers = json_load_file(path, 0, NULL);

    assert_true(json_object_size(answers) > 0);
    json_object_foreach (answers, name, answer)
        compare_with_libxrt(folder, name, JSON_AT(answer, "load"));
}

static void test_arguments_are_sorted_and_merged_by_id(void **state)
{
    static const char xml[] = "<project><platform><device><core><kernel name='k'>"
                              "<arg name='hidden' id='' offset='64' size='4'/>"
                              "<arg name='b' id='1' offset='040' size='8'/>"
                              "<arg name='high' id='0' offset='0x14' size='4'/>"
                              "<arg name='low' id='0' offset='0x10' size='4'/>"
                              "<port mode='master' range='1'/><port mode='slave' range='0x80'/>"
                              "<port mode='slave' range='2'/>"
                              "<other><arg name='nested' id='2'/></other>"
                              "</kernel></core><core><kernel name='of a second core'/></core>"
                              "</device></platform></project>";
    static const struct xclbin_argument wanted[] = { { "high", 16, 8 },
                                                     { "b", 32, 8 },
                                                     { "hidden", 64, 4 } };
    AUTO(xclbin_free) struct xclbin *xclbin = xcalloc(1, sizeof *xclbin);
    struct bytes text = { (const uint8_t *)xml, sizeof xml };

    (void)state;
    assert_int_equal(xclbin_read_xml(text, xclbin, &(struct error){ 0 }), 0);
    assert_string_equal(xclbin->flaw, "");
    assert_int_equal(xclbin->kernel_count, 1);
    assert_int_equal(xclbin->kernels[0].range, 128);
    assert_int_equal(xclbin->kernels[0].argument_count, ARRAY_SIZE(wanted));
    for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
        assert_string_equal(xclbin->kernels[0].arguments[i].name, wanted[i].name);
        assert_int_equal(xclbin->kernels[0].arguments[i].offset, wanted[i].offset);
        assert_int_equal(xclbin->kernels[0].arguments[i].size, wanted[i].size);
    }
}

static void test_the_slot_size_follows_the_units_and_the_largest_arguments(void **state)
{
    static const struct {
        size_t instances;
        uint64_t arguments_end;
        uint32_t slot_size;
    } cases[] = {
        { 0, 0, 4096 },    { 7, 64, 4096 },     { 8, 64, 2048 },
        { 16, 64, 1024 },  { 32, 64, 682 },     { 128, 64, 512 },
        { 1, 5000, 5041 }, { 128, 1100, 1024 }, { 1, 65536, 65536 },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct xclbin xclbin = { .instance_count = cases[i].instances,
                                       .arguments_end = cases[i].arguments_end };

        assert_int_equal(xclbin_slot_size(&xclbin), cases[i].slot_size);
    }
}

static void test_a_file_fits_only_the_shell_that_it_was_built_for(void **state)
{
    static const struct {
        const char *interfaces[2];
        uint64_t timestamp;
        enum xclbin_target target;
        struct xclbin_shell shell;
        const char *refusal;
    } cases[] = {
        { { FIRST }, 0, XCLBIN_HW, { "base", FIRST "\n", 0 }, NULL },
        { { FIRST }, 7, XCLBIN_HW, { "base", SECOND "\n" FIRST, 0 }, NULL },
        { { FIRST, SECOND }, 0, XCLBIN_HW, { "base", SECOND "\n" FIRST "\n", 0 }, NULL },
        { { NULL }, 255, XCLBIN_HW, { "base", "", 255 }, NULL },
        { { FIRST, SECOND },
          0,
          XCLBIN_HW,
          { "base", FIRST "\n", 0 },
          "built for platform with interface " FIRST " and " SECOND
          ", but the card has base with interface " FIRST ";" },
        { { FIRST }, 0, XCLBIN_HW, { "base", FIRST SECOND "\n", 0 }, "but the card has base" },
        { { NULL },
          255,
          XCLBIN_HW,
          { "base", "", 254 },
          "timestamp 255 (interface 00000000000000ff), but the card has base with timestamp 254" },
        { { NULL }, 255, XCLBIN_HW, { "base", FIRST "\n", 255 }, "but the card has base" },
        { { FIRST }, 255, XCLBIN_HW, { "base", "", 255 }, "but the card has base" },
        { { FIRST },
          0,
          XCLBIN_HW_EMU,
          { "base", FIRST "\n", 0 },
          "the card, which has base with interface " FIRST ": its target is hw_emu" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct xclbin xclbin = { .platform = "platform",
                                 .mode = XCLBIN_MODE_PARTIAL,
                                 .target = cases[i].target,
                                 .timestamp = cases[i].timestamp,
                                 .logic = (const uint8_t *)"logic",
                                 .kernel_count = 1 };
        const struct bitstream file = { .interface_id = "1", .afu_id = "1", .xclbin = &xclbin };
        struct error err = { 0 };

        for (size_t j = 0; j < 2 && cases[i].interfaces[j]; j++, xclbin.interface_count++)
            TEXT_COPY(xclbin.interfaces[j], cases[i].interfaces[j]);
        assert_int_equal(xclbin_check_fit(&file, &cases[i].shell, &err), cases[i].refusal ? -1 : 0);
        if (!strstr(err.text, cases[i].refusal ?: ""))
            fail_msg("case %zu: %s", i, err.text);
    }
}

static void test_an_alveo_takes_no_gbs_even_of_its_own_interface(void **state)
{
    const struct bitstream gbs = { .format = BITSTREAM_GBS, .interface_id = FIRST };
    struct error err = { 0 };

    (void)state;
    assert_int_equal(xclbin_check_fit(&gbs, &(struct xclbin_shell){ "base", FIRST, 0 }, &err), -1);
    assert_non_null(strstr(err.text, "a GBS for Intel cards"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_sample_gives_the_driver_what_libxrt_does),
        cmocka_unit_test(test_arguments_are_sorted_and_merged_by_id),
        cmocka_unit_test(test_the_slot_size_follows_the_units_and_the_largest_arguments),
        cmocka_unit_test(test_a_file_fits_only_the_shell_that_it_was_built_for),
        cmocka_unit_test(test_an_alveo_takes_no_gbs_even_of_its_own_interface),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
