#include "driver.h"

#include <kubefpga/base/buffer.h>

#include <math.h>

#define KILO 1e3

/* Any number may stand in a file, and none must turn into 0 or overflow. */
static int64_t to_khz(double mhz)
{
    return mhz > 0 ? llround(fmin(fmax(mhz * KILO, 1), INT32_MAX)) : 0;
}

struct fpga_clocks fpga_clock_limits(const struct bitstream *bitstream)
{
    return (struct fpga_clocks){ to_khz(bitstream->clock_low_mhz),
                                 to_khz(bitstream->clock_high_mhz) };
}

char *fpga_describe_clocks(struct fpga_clocks clocks)
{
    AUTO_BUFFER struct buffer text = { 0 };

    if (clocks.low_khz > 0)
        buffer_printf(&text, "low %g MHz", (double)clocks.low_khz / KILO);
    if (clocks.high_khz > 0)
        buffer_printf(&text, "%shigh %g MHz", text.length ? ", " : "",
                      (double)clocks.high_khz / KILO);
    return xstrdup(buffer_text(&text));
}

int fpga_set_clocks(struct fpga_hold *hold, struct fpga_clocks limits,
                    struct fpga_clock_report *report, struct error *err)
{
    const struct fpga_port *port = &hold->port;

    if (!port->driver->set_clocks)
        return 0;

    int result = port->driver->set_clocks(port, limits, report, err);

    if (report->changed)
        hold->former_clocks = report->before;
    if (result < 0 && hold->former_clocks.low_khz > 0)
        report->measured = fpga_restore_clocks(hold);
    return result;
}

struct fpga_clocks fpga_restore_clocks(struct fpga_hold *hold)
{
    struct fpga_clock_report report = { 0 };

    if (hold->former_clocks.low_khz > 0)
        hold->port.driver->set_clocks(&hold->port, hold->former_clocks, &report,
                                      &(struct error){ 0 });
    return report.measured;
}
