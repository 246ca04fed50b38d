/* Which functions a region has, and what of them a container gets. */
#include "fpga/intel/region_table.h"

#include "bench.h"
#include "fpga/driver.h"

#include <kubefpga/base/text.h>

#define OTHER_INTERFACE "00112233445566778899aabbccddeeff"

static void assert_region(const struct image_traits *image, const char *want)
{
    const struct region *region = region_table_find(image);
    AUTO_BUFFER struct buffer names = { 0 };

    for (size_t i = 0; region && i < region->count; i++)
        buffer_printf(&names, "%s%s%d", i ? "," : "", region->members[i].is_virtual ? "vf" : "pf",
                      region->members[i].number);
    assert_string_equal(buffer_text(&names), want);
}

static void only_reference_images_are_known(void **state)
{
    static const struct {
        struct image_traits image;
        const char *region;
    } cases[] = {
        { { "", OFS_MODEL, 0x1770, 3, 5, OFS_MODEL }, "vf0,vf1,vf2" },
        { { "", OFS_MODEL, 0x0001, 1, 1, "" }, "vf0" },
        { { "", OFS_MODEL, 0x1771, 0, 2, OFS_MODEL }, "pf1" },
        { { "", OFS_MODEL, 0x17d4, 3, 1, "" }, "vf0,vf1,vf2" },
        { { "", OFS_MODEL, 0x138d, 3, 1, "" }, "vf1,vf2" },
        /* PF1 is a board's controller, with SR-IOV and without. */
        { { "", OFS_MODEL, 0x1771, 1, 2, "12ba:0070" }, "vf0" },
        { { "", OFS_MODEL, 0x1771, 0, 2, "12ba:0070" }, "" },
        /* The full image under a kernel that shows no SR-IOV: its PF1 is static. */
        { { "", OFS_MODEL, 0x1771, 0, 5, OFS_MODEL }, "" },
        /* An F2000X as its host sees it. */
        { { "", OFS_MODEL, 0x17d4, 0, 2, OFS_MODEL }, "" },
        { { "", OFS_MODEL, 0x1771, 4, 5, OFS_MODEL }, "" },
        { { "", OFS_MODEL, 0x138d, 1, 1, "" }, "" },
        { { "", OFS_MODEL, 0, 3, 5, OFS_MODEL }, "" },
        { { "", "1c2c:1000", 0x1771, 3, 5, OFS_MODEL }, "" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_region(&cases[i].image, cases[i].region);
}

static void an_override_holds_for_its_interface_alone(void **state)
{
    const char *const good[] = { "00112233-4455-6677-8899-AABBCCDDEEFF=vf12,pf7,vf0" };
    const char *const bad[] = { BENCH_INTERFACE "=vf1", "vf0" };
    const struct image_traits other = { OTHER_INTERFACE, OFS_MODEL, 0x1771, 3, 5, OFS_MODEL };
    const struct image_traits usual = { BENCH_INTERFACE, OFS_MODEL, 0x1771, 3, 5, OFS_MODEL };
    struct error err = { 0 };

    (void)state;
    assert_int_equal(fpga_override_regions(good, ARRAY_SIZE(good), &err), 0);
    assert_int_equal(fpga_override_regions(bad, ARRAY_SIZE(bad), &err), -1);
    assert_region(&other, "vf12,pf7,vf0");
    assert_region(&usual, "vf0,vf1,vf2");
    assert_int_equal(fpga_override_regions(NULL, 0, &err), 0);
    assert_region(&other, "vf0,vf1,vf2");
}

static void each_mistake_in_an_override_is_named(void **state)
{
    static const struct {
        const char *text;
        const char *complaint;
    } cases[] = {
        { "", "write INTERFACE_ID=FUNCTIONS" },
        { "n6001=vf0", "the interface ID" },
        { OTHER_INTERFACE "=", "\"\" is no PCI function" },
        { OTHER_INTERFACE "=vf0,", "\"\" is no PCI function" },
        { OTHER_INTERFACE "=vf0, vf1", "\" vf1\" is no PCI function" },
        { OTHER_INTERFACE "=vf-1", "is no PCI function" },
        { OTHER_INTERFACE "=vf4294967296", "is no PCI function" },
        { OTHER_INTERFACE "=pf0", "pf0 manages the card" },
        { OTHER_INTERFACE "=pf8", "the last is pf7" },
        { OTHER_INTERFACE "=vf1,pf1,vf1", "vf1 is named twice" },
        { OTHER_INTERFACE "=vf0,vf1,vf2,vf3,vf4,vf5,vf6,vf7,vf8", "at most 8 functions" },
        { BENCH_INTERFACE "=vf1", "has two regions" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *const texts[] = { BENCH_INTERFACE "=vf0", cases[i].text };
        struct error err = { 0 };

        assert_int_equal(fpga_override_regions(texts, ARRAY_SIZE(texts), &err), -1);
        if (!strstr(err.text, cases[i].complaint))
            fail_msg("%s: %s", cases[i].text, err.text);
    }
}

static void a_container_gets_each_group_once_and_never_the_fme(void **state)
{
    const struct fpga_port port = {
        .driver = &dfl_driver,
        .name = "dfl-port.1",
        .card.name = "dfl-fme.1",
        .hides_function = true,
        .functions = { { .group = 317 }, { .group = 0 }, { .group = 317 } },
        .function_count = 3,
    };
    const char *const want[] = { "/dev/dfl-port.1", "/dev/vfio/vfio", "/dev/vfio/317",
                                 "/dev/vfio/0" };

    (void)state;
    for (int manage_card = 0; manage_card < 2; manage_card++) {
        const struct fpga_access access = fpga_describe_access(&port, manage_card);

        assert_int_equal(access.node_count, ARRAY_SIZE(want));
        for (size_t i = 0; i < ARRAY_SIZE(want); i++) {
            assert_string_equal(access.nodes[i].host_path, want[i]);
            assert_string_equal(access.nodes[i].container_path, want[i]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_reference_images_are_known),
        cmocka_unit_test(an_override_holds_for_its_interface_alone),
        cmocka_unit_test(each_mistake_in_an_override_is_named),
        cmocka_unit_test(a_container_gets_each_group_once_and_never_the_fme),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
