/*
 * A port's two user clocks, which its function may run on. Neither a load nor a reset changes them,
 * and a build that runs faster than it was made for can give wrong results with no error.
 */
#pragma once

#include <kubefpga/fpga/card.h>

/* 0 for one that is not known, or of limits, not named. */
struct fpga_clocks {
    int64_t low_khz;
    int64_t high_khz;
};

/* Start from `{ 0 }`. */
struct fpga_clock_report {
    struct fpga_clocks before;
    struct fpga_clocks measured; /* at the end, also after a failure */
    bool changed;
    char warning[FPGA_REASON_SIZE]; /* why they are not as the bitstream asks; or "" */
};

/* The fastest that it may run at. */
struct fpga_clocks fpga_clock_limits(const struct bitstream *bitstream);

/* Such as "low 156.25 MHz, high 312.5 MHz", or "". The caller frees it. */
char *fpga_describe_clocks(struct fpga_clocks clocks);

/*
 * Sets them as near to the limits as the card allows, and measures them. With no limit named, it
 * only slows them to the default of the card's images. Call it before each fpga_load(), which sets
 * them back if the load is refused. It may also be called with no load to follow.
 *
 * It fails if a function with these limits must not run, and says what to do. That is the fault of
 * neither the file nor the port's function, and no reset mends it.
 */
int fpga_set_clocks(struct fpga_hold *hold, struct fpga_clocks limits,
                    struct fpga_clock_report *report, struct error *err);

/*
 * For a function that stays after all. Undoes the above as far as it can, and never to faster than
 * they were. Returns what they then measure; zeroes if there was nothing to undo.
 */
struct fpga_clocks fpga_restore_clocks(struct fpga_hold *hold);
