/* The metrics that describe each port, taken at every scrape. */
#include "parts.h"

#include <kubefpga/base/metrics.h>

static struct metric info = {
    .name = "kubefpga_device_info",
    .help = "Always 1; the labels describe the port.",
    .type = METRIC_GAUGE,
    .labels = { "device", "driver", "interface_id", "afu_id" },
};
static struct metric healthy = {
    .name = "kubefpga_device_healthy",
    .help = "Whether the port works.",
    .type = METRIC_GAUGE,
    .labels = { "device" },
};
static struct metric held = {
    .name = "kubefpga_device_held",
    .help = "Whether a pod holds the port.",
    .type = METRIC_GAUGE,
    .labels = { "device" },
};
static struct metric holder_failed = {
    .name = "kubefpga_device_holder_failed",
    .help = "Whether the port has failed, or lost its function, under the pod that holds it.",
    .type = METRIC_GAUGE,
    .labels = { "device" },
};
static struct metric resets_exhausted = {
    .name = "kubefpga_device_resets_exhausted",
    .help = "Whether the port needs a reset of its card, and the agent has given up making them.",
    .type = METRIC_GAUGE,
    .labels = { "device" },
};
static struct metric cordoned = {
    .name = "kubefpga_device_cordoned",
    .help = "Whether an administrator has cordoned the port's card.",
    .type = METRIC_GAUGE,
    .labels = { "device" },
};
static struct metric temperature = {
    .name = "kubefpga_device_temperature_celsius",
    .help = "The temperature of the port's FPGA, where the card reports it.",
    .type = METRIC_GAUGE,
    .labels = { "device" },
};
static struct metric threshold = {
    .name = "kubefpga_device_temperature_threshold_celsius",
    .help = "The card's own thresholds for that temperature, by level: warning or critical.",
    .type = METRIC_GAUGE,
    .labels = { "device", "level" },
};
static struct metric power = {
    .name = "kubefpga_device_power_watts",
    .help = "The power that the port's card draws, or its FPGA where only that is reported.",
    .type = METRIC_GAUGE,
    .labels = { "device" },
};
static struct metric user_clock = {
    .name = "kubefpga_device_user_clock_hertz",
    .help = "The port's low and high user clock, as measured at its last load or container start.",
    .type = METRIC_GAUGE,
    .labels = { "device", "clock" },
};
static struct metric throttled = {
    .name = "kubefpga_device_throttled",
    .help = "Whether the port is slowed down for heat or power.",
    .type = METRIC_GAUGE,
    .labels = { "device" },
};
static struct metric lanes = {
    .name = "kubefpga_device_link_lanes",
    .help = "The PCIe lanes that an Alveo card has got.",
    .type = METRIC_GAUGE,
    .labels = { "device" },
};
static struct metric max_lanes = {
    .name = "kubefpga_device_link_max_lanes",
    .help = "The PCIe lanes that an Alveo card could use.",
    .type = METRIC_GAUGE,
    .labels = { "device" },
};
static struct metric errors = {
    .name = "kubefpga_device_errors",
    .help = "How many bits are set in each of the card's error registers.",
    .type = METRIC_GAUGE,
    .labels = { "device", "register" },
};

static void collect_readings(const struct fpga_port *seen)
{
    const char *driver = fpga_driver_name(seen->driver);

    series_set(METRIC_SERIES(&info, seen->id, driver, seen->interface_id, seen->afu_id), 1);
    series_set(METRIC_SERIES(&throttled, seen->id), seen->throttled);
    if (seen->celsius.known)
        series_set(METRIC_SERIES(&temperature, seen->id), seen->celsius.value);
    if (seen->warning_celsius.known)
        series_set(METRIC_SERIES(&threshold, seen->id, "warning"), seen->warning_celsius.value);
    if (seen->critical_celsius.known)
        series_set(METRIC_SERIES(&threshold, seen->id, "critical"), seen->critical_celsius.value);
    if (seen->watts.known)
        series_set(METRIC_SERIES(&power, seen->id), seen->watts.value);
    if (seen->link_width > 0 && seen->max_link_width > 0) {
        series_set(METRIC_SERIES(&lanes, seen->id), seen->link_width);
        series_set(METRIC_SERIES(&max_lanes, seen->id), seen->max_link_width);
    }
    for (size_t i = 0; i < seen->error_count; i++) {
        if (seen->errors[i].known)
            series_set(METRIC_SERIES(&errors, seen->id, seen->errors[i].name),
                       __builtin_popcountll(seen->errors[i].bits));
    }
}

static void collect_clocks(const struct port *port)
{
    const struct fpga_clocks clocks = port_clocks(port);

    if (clocks.low_khz == 0)
        return;
    series_set(METRIC_SERIES(&user_clock, port->seen.id, "low"), (double)clocks.low_khz * 1e3);
    series_set(METRIC_SERIES(&user_clock, port->seen.id, "high"), (double)clocks.high_khz * 1e3);
}

void gauges_collect(void *context)
{
    static struct metric *const all[] = {
        &info,     &healthy,     &held,      &holder_failed, &resets_exhausted,
        &cordoned, &temperature, &threshold, &power,         &throttled,
        &errors,   &lanes,       &max_lanes, &user_clock,
    };
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(context);

    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        metric_reset(all[i]);

    PORTS_EACH (port, &table) {
        series_set(METRIC_SERIES(&healthy, port->seen.id), port_health(port).good);
        series_set(METRIC_SERIES(&resets_exhausted, port->seen.id), port_is_given_up(port));
        series_set(METRIC_SERIES(&held, port->seen.id), port->holder != HOLDER_FREE);
        series_set(METRIC_SERIES(&holder_failed, port->seen.id), !port_intact(port).good);
        series_set(METRIC_SERIES(&cordoned, port->seen.id), port->cordon != CORDON_NONE);
        collect_clocks(port);
        if (port->present)
            collect_readings(&port->seen);
    }
}
