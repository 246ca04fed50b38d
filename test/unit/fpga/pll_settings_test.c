/* The rules for a PLL's settings, against rows of the tables that OPAE keeps in their place. */
#include "fpga/intel/pll_settings.h"

#include "bench.h"

#include <string.h>

struct row {
    int mhz;
    struct iopll_settings want;
};

/* From iopll_freq_config in OPAE's usrclk/fpga_user_clk_freq.h, where a rule begins or ends. */
static const struct row stratix_rows[] = {
    { 10, { 10000, 0x808, 0x10000, 0x5050, 0x2828, 0xc0, 4, 2 } },
    { 11, { 11000, 0x22726, 0x20302, 0x4646, 0x2323, 0x180, 4, 2 } },
    { 15, { 15000, 0x2504f, 0x505, 0x3535, 0x21b1a, 0x180, 6, 2 } },
    { 18, { 18000, 0x2424, 0x20302, 0x2828, 0x1414, 0x180, 4, 2 } },
    { 27, { 27000, 0x20e0d, 0x101, 0x1919, 0x20d0c, 0x100, 4, 0 } },
    { 41, { 41000, 0x23e3d, 0x505, 0xf0f, 0x20807, 0x180, 4, 2 } },
    { 64, { 64000, 0x2020, 0x20302, 0xa0a, 0x505, 0x140, 4, 2 } },
    { 75, { 75000, 0x20807, 0x10000, 0xa0a, 0x505, 0xc0, 4, 0 } },
    { 81, { 81000, 0x22928, 0x505, 0x505, 0x20302, 0x180, 4, 2 } },
    { 86, { 86000, 0x21615, 0x20302, 0x505, 0x20302, 0x100, 4, 0 } },
    { 88, { 88000, 0x1616, 0x20302, 0x505, 0x20302, 0x140, 4, 2 } },
    { 100, { 100000, 0x808, 0x10000, 0x808, 0x404, 0xc0, 4, 2 } },
    { 150, { 150000, 0x20807, 0x10000, 0x505, 0x20302, 0xc0, 4, 0 } },
    { 156, { 156000, 0x2727, 0x20302, 0x505, 0x20302, 0x180, 4, 2 } },
    { 161, { 160937, 0x23433, 0x404, 0x404, 0x202, 0x180, 4, 2 } },
    { 162, { 161904, 0x2222, 0x20403, 0x303, 0x20201, 0x180, 4, 2 } },
    { 178, { 177777, 0x4040, 0x20504, 0x404, 0x202, 0x180, 6, 2 } },
    { 201, { 200000, 0x808, 0x10000, 0x404, 0x202, 0xc0, 4, 2 } },
    { 208, { 207500, 0x22a29, 0x505, 0x202, 0x101, 0x180, 4, 2 } },
    { 250, { 250000, 0x20807, 0x10000, 0x303, 0x20201, 0xc0, 4, 0 } },
    { 271, { 270833, 0x22120, 0x303, 0x202, 0x101, 0x180, 4, 2 } },
    { 274, { 272500, 0x23736, 0x505, 0x202, 0x101, 0x180, 4, 2 } },
    { 288, { 287500, 0x20c0b, 0x101, 0x202, 0x101, 0xc0, 4, 2 } },
    { 300, { 300000, 0x606, 0x10000, 0x202, 0x101, 0xc0, 4, 0 } },
    { 301, { 300000, 0x606, 0x10000, 0x202, 0x101, 0xc0, 4, 0 } },
    { 302, { 302000, 0x24c4b, 0x505, 0x20302, 0x20302, 0x180, 6, 2 } },
    { 313, { 312500, 0x23f3e, 0x404, 0x20302, 0x20302, 0x180, 6, 2 } },
    { 403, { 400000, 0x808, 0x10000, 0x202, 0x202, 0xc0, 4, 2 } },
    { 405, { 405000, 0x22928, 0x505, 0x101, 0x101, 0x180, 4, 2 } },
    { 483, { 481481, 0x4141, 0x20504, 0x20201, 0x20201, 0x180, 6, 2 } },
    { 599, { 595000, 0x23c3b, 0x505, 0x101, 0x101, 0x180, 4, 2 } },
    { 600, { 600000, 0x606, 0x10000, 0x101, 0x101, 0xc0, 4, 0 } },
};

/* Likewise from iopll_agilex_freq_config. */
static const struct row agilex_rows[] = {
    { 10, { 10000, 0x22423, 0x20302, 0x4747, 0x22423, 0x180, 4, 2 } },
    { 11, { 11000, 0x24847, 0x505, 0x4141, 0x22120, 0x180, 6, 2 } },
    { 12, { 12000, 0x2121, 0x20302, 0x3737, 0x21c1b, 0x180, 4, 2 } },
    { 24, { 24000, 0x606, 0x10000, 0x1919, 0x20d0c, 0xc0, 4, 0 } },
    { 72, { 72000, 0x1212, 0x20302, 0x505, 0x20302, 0x100, 4, 0 } },
    { 100, { 100000, 0x707, 0x10000, 0x707, 0x20403, 0xc0, 4, 0 } },
    { 143, { 143000, 0x24847, 0x505, 0x505, 0x20302, 0x180, 6, 2 } },
    { 144, { 143750, 0x20c0b, 0x101, 0x404, 0x202, 0xc0, 4, 2 } },
    { 151, { 150000, 0x606, 0x10000, 0x404, 0x202, 0xc0, 4, 0 } },
    { 156, { 155555, 0x3838, 0x20504, 0x404, 0x202, 0x180, 4, 2 } },
    { 179, { 178750, 0x24847, 0x505, 0x404, 0x202, 0x180, 6, 2 } },
    { 183, { 182500, 0x22524, 0x505, 0x202, 0x101, 0x180, 4, 2 } },
    { 197, { 196875, 0x2201f, 0x404, 0x202, 0x101, 0x140, 4, 2 } },
    { 200, { 200000, 0x606, 0x10000, 0x303, 0x20201, 0xc0, 4, 0 } },
    { 375, { 375000, 0x20807, 0x101, 0x101, 0x10000, 0xc0, 4, 0 } },
    { 399, { 395000, 0x22827, 0x505, 0x101, 0x10000, 0x180, 4, 2 } },
    { 400, { 400000, 0x404, 0x10000, 0x101, 0x10000, 0xc0, 4, 0 } },
    { 401, { 400000, 0x606, 0x10000, 0x20201, 0x20201, 0xc0, 4, 0 } },
    { 404, { 403703, 0x23736, 0x20504, 0x20201, 0x20201, 0x180, 4, 2 } },
    { 463, { 462962, 0x23f3e, 0x20504, 0x20201, 0x20201, 0x180, 6, 2 } },
    { 478, { 477777, 0x21615, 0x20201, 0x20201, 0x20201, 0x100, 4, 0 } },
    { 480, { 480000, 0x1818, 0x20302, 0x101, 0x101, 0x140, 4, 2 } },
    { 504, { 500000, 0x505, 0x10000, 0x101, 0x101, 0xc0, 4, 0 } },
    { 525, { 525000, 0x20b0a, 0x101, 0x101, 0x101, 0xc0, 4, 2 } },
    { 625, { 625000, 0x20d0c, 0x101, 0x101, 0x101, 0x100, 4, 0 } },
    { 689, { 688888, 0x3e3e, 0x20504, 0x101, 0x101, 0x180, 4, 2 } },
    { 719, { 716666, 0x21615, 0x20201, 0x101, 0x101, 0x100, 4, 0 } },
    { 720, { 720000, 0x1212, 0x20302, 0x10000, 0x10000, 0x100, 4, 0 } },
    { 734, { 733333, 0xb0b, 0x20201, 0x10000, 0x10000, 0xc0, 4, 2 } },
    { 799, { 790000, 0x22827, 0x505, 0x10000, 0x10000, 0x180, 4, 2 } },
    { 800, { 800000, 0x404, 0x10000, 0x10000, 0x10000, 0xc0, 4, 0 } },
};

/* The registers that vary in the 100 MHz column of usrclk/user_clk_pgm_uclock_freq_template.h. */
static const struct {
    int mhz;
    uint8_t x10f, x110, x111, x12b, x12d_to_x130[4];
} arria_rows[] = {
    { 25, 0x3c, 0x78, 0x30, 0x1e, { 0x01, 0x00, 0x00, 0x00 } },
    { 26, 0x3a, 0x74, 0x30, 0x1e, { 0x8f, 0xc2, 0xf5, 0x28 } },
    { 31, 0x31, 0x62, 0x30, 0x1e, { 0x14, 0xae, 0x47, 0x61 } },
    { 32, 0x2f, 0x5e, 0x30, 0x1e, { 0x47, 0xe1, 0x7a, 0x14 } },
    { 187, 0x09, 0x12, 0x30, 0x21, { 0x8f, 0xc2, 0xf5, 0xa8 } },
    { 188, 0x08, 0x10, 0x30, 0x1e, { 0x47, 0xe1, 0x7a, 0x14 } },
    { 200, 0x08, 0x10, 0x30, 0x20, { 0x01, 0x00, 0x00, 0x00 } },
    { 214, 0x08, 0x10, 0x30, 0x22, { 0xd7, 0xa3, 0x70, 0x3d } },
    { 215, 0x07, 0x0e, 0x30, 0x1e, { 0x99, 0x99, 0x99, 0x19 } },
    { 475, 0x04, 0x08, 0x30, 0x26, { 0x01, 0x00, 0x00, 0x00 } },
    { 499, 0x04, 0x08, 0x30, 0x27, { 0xb8, 0x1e, 0x85, 0xeb } },
    { 500, 0x03, 0x06, 0x30, 0x1e, { 0x01, 0x00, 0x00, 0x00 } },
    { 600, 0x03, 0x06, 0x30, 0x24, { 0x01, 0x00, 0x00, 0x00 } },
    { 601, 0xff, 0x05, 0x10, 0x1e, { 0xcc, 0xcc, 0xcc, 0x0c } },
    { 725, 0xff, 0x05, 0x10, 0x24, { 0x00, 0x00, 0x00, 0x40 } },
    { 749, 0xff, 0x05, 0x10, 0x25, { 0x33, 0x33, 0x33, 0x73 } },
    { 750, 0xff, 0x04, 0x10, 0x1e, { 0x01, 0x00, 0x00, 0x00 } },
    { 1199, 0xff, 0x03, 0x10, 0x23, { 0x85, 0xeb, 0x51, 0xf8 } },
    { 1200, 0xff, 0x03, 0x10, 0x24, { 0x01, 0x00, 0x00, 0x00 } },
};

static struct pll_settings choose(enum pll_family family, int64_t low_khz, int64_t high_khz)
{
    struct pll_settings settings = { 0 };

    pll_choose_settings(family, (struct fpga_clocks){ low_khz, high_khz }, &settings,
                        &(struct error){ 0 });
    return settings;
}

static void check_rows(enum pll_family family, const struct row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct pll_settings got = choose(family, rows[i].mhz * 1000L, 0);

        if (memcmp(&got.iopll, &rows[i].want, sizeof got.iopll) != 0)
            fail_msg("the row for %d MHz differs", rows[i].mhz);
    }
}

static void io_plls_get_opaes_rows(void **state)
{
    (void)state;
    check_rows(PLL_STRATIX_10, stratix_rows, ARRAY_SIZE(stratix_rows));
    check_rows(PLL_AGILEX_7, agilex_rows, ARRAY_SIZE(agilex_rows));
}

static void an_arria_gets_opaes_rows(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(arria_rows); i++) {
        struct pll_settings got = choose(PLL_ARRIA_10, 0, arria_rows[i].mhz * 1000L);
        uint8_t registers[0x200] = { 0 };

        for (size_t k = 0; k < FPLL_FIELDS; k++)
            registers[got.fpll[k].address] = got.fpll[k].value;
        assert_int_equal(registers[0x10f], arria_rows[i].x10f);
        assert_int_equal(registers[0x110], arria_rows[i].x110);
        assert_int_equal(registers[0x111], arria_rows[i].x111);
        assert_int_equal(registers[0x12b], arria_rows[i].x12b);
        assert_memory_equal(&registers[0x12d], arria_rows[i].x12d_to_x130, 4);
    }
}

static void limits_become_clocks(void **state)
{
    static const struct {
        enum pll_family family;
        struct fpga_clocks limits, want; /* zeroes where there are no settings */
    } cases[] = {
        { PLL_STRATIX_10, { 156250, 312500 }, { 156000, 312000 } },
        { PLL_STRATIX_10, { 0, 400000 }, { 200000, 400000 } },
        { PLL_STRATIX_10, { 0, 900000 }, { 300000, 600000 } },
        { PLL_STRATIX_10, { 200000, 200000 }, { 100000, 200000 } },
        { PLL_STRATIX_10, { 400000, 400000 }, { 400000, 400000 } },
        { PLL_STRATIX_10, { INT32_MAX, INT32_MAX }, { 600000, 600000 } },
        { PLL_STRATIX_10, { 9999, 0 }, { 0, 0 } },
        { PLL_AGILEX_7, { 400000, 800000 }, { 400000, 800000 } },
        { PLL_AGILEX_7, { 0, 1 }, { 0, 0 } },
        { PLL_ARRIA_10, { 156250, 312500 }, { 156000, 312000 } },
        { PLL_ARRIA_10, { 150500, 0 }, { 150500, 301000 } },
        { PLL_ARRIA_10, { 100000, 400000 }, { 100000, 200000 } },
        { PLL_ARRIA_10, { INT32_MAX, 0 }, { 600000, 1200000 } },
        { PLL_ARRIA_10, { 0, 24999 }, { 0, 0 } },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct fpga_clocks got =
            choose(cases[i].family, cases[i].limits.low_khz, cases[i].limits.high_khz).clocks;

        assert_int_equal(got.low_khz, cases[i].want.low_khz);
        assert_int_equal(got.high_khz, cases[i].want.high_khz);
    }
}

static void no_clock_exceeds_its_limit_and_none_is_far_below(void **state)
{
    (void)state;
    for (enum pll_family family = PLL_ARRIA_10; family <= PLL_AGILEX_7; family++) {
        for (int64_t low = 13000; low <= 600000; low += 500) {
            struct fpga_clocks doubled = choose(family, low, 2 * low).clocks;
            struct fpga_clocks equal = choose(family, low, low).clocks;

            assert_in_range(doubled.low_khz, low * 99 / 100 - 1000, low);
            assert_in_range(doubled.high_khz, doubled.low_khz, 2 * low);
            assert_in_range(equal.high_khz, equal.low_khz, low);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(io_plls_get_opaes_rows),
        cmocka_unit_test(an_arria_gets_opaes_rows),
        cmocka_unit_test(limits_become_clocks),
        cmocka_unit_test(no_clock_exceeds_its_limit_and_none_is_far_below),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
