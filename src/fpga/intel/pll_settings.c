#include "pll_settings.h"

#include <sys/param.h>

enum {
    KILO = 1000,
    REFERENCE_MHZ = 100,

    IOPLL_MIN_MHZ = 10,
    IOPLL_MIN_OSCILLATOR_MHZ = 600,
    IOPLL_MAX_PREDIVIDER = 10,

    FPLL_MIN_MHZ = 25,
    FPLL_MAX_MHZ = 1200,
    FPLL_MAX_DIVIDED_MHZ = 600,     /* above it, the high clock bypasses its counter */
    FPLL_MIN_OSCILLATOR_MHZ = 3000, /* as the counters see it */
};

/* Frequencies are of the low clock. The high one is twice that up to `doubled_mhz`, then equal. */
static const struct iopll {
    int max_mhz;
    int doubled_mhz;
    int max_oscillator_mhz;
} iopll_families[] = {
    /* The nearest to 301 MHz is 300, which can still be doubled. */
    [PLL_STRATIX_10] = { 600, 301, 1600 },
    [PLL_AGILEX_7] = { 800, 400, 1434 },
};

/* The analogue settings depend on the multiplier alone. */
static const struct loop {
    int max_multiplier;
    uint32_t filter;
    uint32_t charge_pump;
    uint32_t ripple_capacitor;
} loops[] = {
    { 15, 0xc0, 4, 0 },  { 23, 0xc0, 4, 2 },   { 43, 0x100, 4, 0 },
    { 64, 0x140, 4, 2 }, { 124, 0x180, 4, 2 }, { 160, 0x180, 6, 2 },
};

/* The oscillator runs at the reference * multiplier / predivider, and the clock at that / divider.
 */
struct ratio {
    int multiplier;
    int predivider;
    int divider;
};

/* The faster clock wins, and then the faster oscillator, which jitters less. */
static bool is_better(struct ratio one, struct ratio other)
{
    int lead = one.multiplier * other.predivider * other.divider -
               other.multiplier * one.predivider * one.divider;

    return lead > 0 || (lead == 0 && one.divider > other.divider);
}

static struct ratio find_ratio(const struct iopll *pll, int mhz)
{
    int step = mhz <= pll->doubled_mhz ? 2 : 1; /* the high clock's divider is half of it */
    struct ratio best = { 0, 1, step };

    for (int divider = step; (divider - step) * mhz < pll->max_oscillator_mhz; divider += step) {
        int oscillator_mhz = MIN(mhz * divider, pll->max_oscillator_mhz);

        for (int predivider = 1; predivider <= IOPLL_MAX_PREDIVIDER; predivider++) {
            struct ratio ratio = { oscillator_mhz * predivider / REFERENCE_MHZ, predivider,
                                   divider };

            if (REFERENCE_MHZ * ratio.multiplier >= IOPLL_MIN_OSCILLATOR_MHZ * predivider &&
                is_better(ratio, best))
                best = ratio;
        }
    }
    return best;
}

static uint32_t encode_counter(int count)
{
    if (count == 1)
        return IOPLL_BYPASS;
    return (count % 2 ? IOPLL_ODD : 0) | (count + 1) / 2 << IOPLL_HIGH_COUNT_SHIFT | count / 2;
}

static struct pll_settings iopll_settings_for(enum pll_family family, int mhz)
{
    const struct iopll *pll = &iopll_families[family];
    struct ratio ratio = find_ratio(pll, mhz);
    int high_divider = mhz <= pll->doubled_mhz ? ratio.divider / 2 : ratio.divider;
    int oscillator_khz = REFERENCE_MHZ * KILO * ratio.multiplier / ratio.predivider;
    const struct loop *loop = loops;

    while (ratio.multiplier > loop->max_multiplier)
        loop++;
    return (struct pll_settings){
        .family = family,
        .clocks = { oscillator_khz / ratio.divider, oscillator_khz / high_divider },
        .iopll = {
            .low_khz = oscillator_khz / ratio.divider,
            .multiplier = encode_counter(ratio.multiplier),
            .predivider = encode_counter(ratio.predivider),
            .low_divider = encode_counter(ratio.divider),
            .high_divider = encode_counter(high_divider),
            .loop_filter = loop->filter,
            .charge_pump = loop->charge_pump,
            .ripple_capacitor = loop->ripple_capacitor,
        },
    };
}

/* `mhz` is of the high clock, and the low one is half of it. */
static struct pll_settings fpll_settings_for(int mhz)
{
    bool is_divided = mhz <= FPLL_MAX_DIVIDED_MHZ;
    int high_divider = howmany(FPLL_MIN_OSCILLATOR_MHZ / 2, mhz);
    int low_divider = is_divided ? 2 * high_divider : howmany(FPLL_MIN_OSCILLATOR_MHZ, mhz);
    uint64_t multiplier = ((uint64_t)mhz * low_divider << 32) / REFERENCE_MHZ; /* fixed point */
    uint32_t fraction = MAX((uint32_t)multiplier, 1U);

    return (struct pll_settings){
        .family = PLL_ARRIA_10,
        .clocks = { (int64_t)mhz * KILO / 2, (int64_t)mhz * KILO },
        .fpll = {
            { 0x10f, 0xff, is_divided ? high_divider : 0xff },
            { 0x110, 0xff, low_divider },
            { 0x111, 0xff, is_divided ? 0x30 : 0x10 },
            { 0x12a, 0xfc, 0xe4 },
            { 0x12b, 0xff, multiplier >> 32 },
            { 0x12c, 0xff, 0x08 },
            { 0x12d, 0xff, fraction & 0xff },
            { 0x12e, 0xff, fraction >> 8 & 0xff },
            { 0x12f, 0xff, fraction >> 16 & 0xff },
            { 0x130, 0xff, fraction >> 24 },
            { 0x133, 0x7f, 0x0a },
            { 0x134, 0x7c, 0x10 },
            { 0x135, 0xff, 0x03 },
            { 0x142, 0x7f, 0x04 },
        },
    };
}

/* In whole MHz, as OPAE takes them. A clock that is not named may go as fast as the PLL does. */
static int cap(int64_t limit_khz, int max_mhz)
{
    return limit_khz > 0 ? (int)MIN(limit_khz / KILO, max_mhz) : max_mhz;
}

static int choose_low_mhz(const struct iopll *pll, struct fpga_clocks limits)
{
    int low_mhz = cap(limits.low_khz, limits.low_khz > 0 ? pll->max_mhz : pll->max_mhz / 2);
    int high_mhz = cap(limits.high_khz, 2 * pll->max_mhz);
    int mhz = MIN(low_mhz, high_mhz);

    return mhz <= pll->doubled_mhz ? MIN(mhz, high_mhz / 2) : mhz;
}

int pll_choose_settings(enum pll_family family, struct fpga_clocks limits,
                        struct pll_settings *settings, struct error *err)
{
    if (family == PLL_ARRIA_10) {
        int mhz = MIN(cap(limits.high_khz, FPLL_MAX_MHZ), cap(2 * limits.low_khz, FPLL_MAX_MHZ));

        if (mhz < FPLL_MIN_MHZ)
            return error_set(err, "the card's high clock goes no lower than %d MHz", FPLL_MIN_MHZ);
        *settings = fpll_settings_for(mhz);
        return 0;
    }

    int mhz = choose_low_mhz(&iopll_families[family], limits);

    if (mhz < IOPLL_MIN_MHZ)
        return error_set(err, "the card's low clock goes no lower than %d MHz", IOPLL_MIN_MHZ);
    *settings = iopll_settings_for(family, mhz);
    return 0;
}

struct pll_settings pll_middle_settings(enum pll_family family)
{
    return iopll_settings_for(family, iopll_families[family].max_mhz / 4);
}
