/* Gives a port the user clocks that a bitstream allows, and judges those that it then has. */
#include "family.h"
#include "pll.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <stdio.h>

/* In thousandths. Files say 312 MHz of an image's 312.5, and the card's counter is a little off. */
enum {
    ALLOWED_EXCESS = 2,
    COUNTER_ERROR = 1,
    DEFAULT_SHORTFALL = 5, /* a PAC starts at 155.87 MHz */
};

/* What images start with, and so what a build for them that names no clock was built to bear. */
static const struct fpga_clocks card_default = { .low_khz = 156250, .high_khz = 312500 };
static const struct fpga_clocks integrated_default = { .low_khz = 200000, .high_khz = 400000 };

static bool exceeds(int64_t khz, int64_t limit_khz)
{
    return limit_khz > 0 && khz - limit_khz > limit_khz * ALLOWED_EXCESS / 1000;
}

static bool is_too_fast(struct fpga_clocks clocks, struct fpga_clocks limits)
{
    return exceeds(clocks.low_khz, limits.low_khz) || exceeds(clocks.high_khz, limits.high_khz);
}

static bool is_near(int64_t khz, int64_t wanted_khz)
{
    return llabs(khz - wanted_khz) <= wanted_khz * COUNTER_ERROR / 1000;
}

static bool are_near(struct fpga_clocks clocks, struct fpga_clocks wanted)
{
    return is_near(clocks.low_khz, wanted.low_khz) && is_near(clocks.high_khz, wanted.high_khz);
}

/* Leaves clocks alone that are right already. Either way, `report` has what they are at the end. */
static int adjust(const struct pll *pll, struct fpga_clocks limits,
                  struct fpga_clock_report *report, struct error *err)
{
    struct pll_settings settings;
    enum pll_family family;

    if (pll_identify(pll, &family, err) < 0 ||
        pll_choose_settings(family, limits, &settings, err) < 0)
        return -1;
    if (are_near(report->measured, settings.clocks))
        return 0;
    report->changed = true;
    if (pll_set(pll, &settings, err) < 0) {
        pll_measure(pll, &report->measured, &(struct error){ 0 });
        return -1;
    }
    if (pll_measure(pll, &report->measured, err) < 0)
        return -1;
    return is_too_fast(report->measured, limits) ? error_set(err, "their PLL ignores its settings")
                                                 : 0;
}

/* Only as captures of their sysfs show it, and else NULL. Other boards share the N6001's IDs. */
static const struct fpga_clocks *find_default(const struct fpga_port *port)
{
    const char *fme = port->card.sysfs_path;
    struct attribute device;
    struct attribute subsystem;

    sysfs_read(fme, INTEL_PCI_FUNCTION "device", &device);
    sysfs_read(fme, INTEL_PCI_FUNCTION "subsystem_device", &subsystem);

    bool is_pac = TEXT_IS_ONE_OF(device.text, "0x09c4", "0x0b2b");
    bool is_n600x = port->hides_function && TEXT_IS_ONE_OF(subsystem.text, "0x1770", "0x1771") &&
                    sysfs_read_index(fme, INTEL_PCI_FUNCTION "sriov_totalvfs") == 3;

    if (is_pac || is_n600x)
        return &card_default;
    return text_equal(device.text, "0xbcc0") ? &integrated_default : NULL;
}

static bool falls_short(struct fpga_clocks clocks, struct fpga_clocks wanted)
{
    return wanted.low_khz - clocks.low_khz > wanted.low_khz * DEFAULT_SHORTFALL / 1000;
}

/* Slower only costs speed, so where the default is not known they are merely kept to the usual. */
static void set_default(const struct fpga_port *port, const struct pll *pll,
                        struct fpga_clock_report *report)
{
    const struct fpga_clocks *known = find_default(port);
    const struct fpga_clocks wanted = known ? *known : card_default;
    bool is_too_slow =
        known ? falls_short(report->measured, wanted) : report->measured.low_khz == 0;
    struct error obstacle = { 0 };

    if ((!is_too_slow && !is_too_fast(report->measured, wanted)) ||
        adjust(pll, wanted, report, &obstacle) == 0)
        return;

    AUTO_FREE char *measured = fpga_describe_clocks(report->measured);

    snprintf(report->warning, sizeof report->warning,
             "the bitstream names no clock, and the user clocks (%s) may not suit it and were not "
             "set: %.180s",
             measured[0] ? measured : "stopped", obstacle.text);
}

static int judge_unset(struct fpga_clocks limits, const char *obstacle,
                       struct fpga_clock_report *report, struct error *err)
{
    AUTO_FREE char *allowed = fpga_describe_clocks(limits);
    AUTO_FREE char *measured = fpga_describe_clocks(report->measured);

    if (report->measured.low_khz == 0)
        return error_set(err,
                         "the user clocks can be neither set nor measured: %s; use another card, "
                         "and power-cycle this one's node if that lasts",
                         obstacle);
    if (is_too_fast(report->measured, limits))
        return error_set(err,
                         "the user clocks (%s) are faster than the bitstream allows (%s), which "
                         "can give wrong results, and cannot be set: %s; slow them with OPAE's "
                         "`userclk`, or use another card or a build for this speed",
                         measured, allowed, obstacle);
    snprintf(report->warning, sizeof report->warning,
             "the user clocks stay at %s, where the bitstream allows %s: %.200s", measured, allowed,
             obstacle);
    return 0;
}

int intel_set_clocks(const struct fpga_port *port, struct fpga_clocks limits,
                     struct fpga_clock_report *report, struct error *err)
{
    bool is_named = limits.low_khz > 0 || limits.high_khz > 0;
    AUTO_PLL struct pll pll = { 0 };
    struct error obstacle = { 0 };

    if (pll_open(port, &pll, &obstacle) < 0) {
        if (is_named && obstacle.code != ENOTSUP)
            return error_set(err, "the user clocks cannot be reached: %s", obstacle.text);
        if (is_named)
            snprintf(report->warning, sizeof report->warning,
                     "the user clocks are neither set nor measured, and may be faster than the "
                     "bitstream allows: %.200s",
                     obstacle.text);
        return 0;
    }
    /* Setting them may mend what fails here. */
    pll_measure(&pll, &report->before, &obstacle);
    report->measured = report->before;
    if (!is_named) {
        set_default(port, &pll, report);
        return 0;
    }
    if (adjust(&pll, limits, report, &obstacle) == 0)
        return 0;
    return judge_unset(limits, obstacle.text, report, err);
}
