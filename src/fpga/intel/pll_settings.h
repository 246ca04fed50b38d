/*
 * What to write to the PLL that makes a port's two user clocks from 100 MHz. Pure.
 *
 * OPAE keeps these settings as tables with a row for each MHz, in its usrclk/fpga_user_clk_freq.h
 * and, up to version 2.0, usrclk/user_clk_pgm_uclock_freq_template.h. The rules here give the same.
 */
#pragma once

#include <kubefpga/fpga/clocks.h>

enum pll_family {
    PLL_ARRIA_10, /* a fractional PLL; the next two are I/O PLLs */
    PLL_STRATIX_10,
    PLL_AGILEX_7,
};

/* As the kernel's `frequency` file takes it. */
struct iopll_settings {
    uint32_t low_khz;
    /* Each counter is made of the fields below. */
    uint32_t multiplier;
    uint32_t predivider;
    uint32_t low_divider;
    uint32_t high_divider;
    uint32_t loop_filter;
    uint32_t charge_pump;
    uint32_t ripple_capacitor;
};

enum {
    IOPLL_HIGH_COUNT_SHIFT = 8, /* the low count is below it */
    IOPLL_BYPASS = 1 << 16,
    IOPLL_ODD = 1 << 17, /* evens out the duty cycle */
    FPLL_FIELDS = 14,
};

/* Some bits of one of a PLL's registers. */
struct pll_field {
    uint16_t address;
    uint8_t mask;
    uint8_t value;
};

struct pll_settings {
    enum pll_family family;
    struct fpga_clocks clocks; /* that they give */
    union {
        struct iopll_settings iopll;
        struct pll_field fpll[FPLL_FIELDS];
    };
};

/* The fastest that exceed neither limit. At least one is named. Fails if all are too fast. */
int pll_choose_settings(enum pll_family family, struct fpga_clocks limits,
                        struct pll_settings *settings, struct error *err);

/* For an I/O PLL to pass through, since it may not lock after a jump across its range. */
struct pll_settings pll_middle_settings(enum pll_family family);
