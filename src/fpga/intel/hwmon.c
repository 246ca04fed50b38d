/* A DFL card's sensors, which belong to the board's management controller or to its FME. */
#include "family.h"

#include <kubefpga/base/text.h>

#define MILLI 1e3
#define MICRO 1e6

/* An OFS card's controller is a feature of the FME, and a PAC's hangs off an SPI bus. */
static const char *const controller_patterns[] = {
    "dfl*/*hwmon*/hwmon/hwmon*",
    "dfl*/*/spi_master/*/*/*hwmon*/hwmon/hwmon*",
};

/* How the labels of the FPGA's temperatures begin: on the D5005, the N3000 and the Agilex cards. */
static const char *const fpga_labels[] = { "FPGA Core Temperature", "FPGA Die Temperature",
                                           "FPGA FABRIC" };

/* `sensor` is such as temp1, and `item` such as input. */
static struct fpga_reading read_item(const char *monitor, const char *sensor, const char *item,
                                     double scale)
{
    AUTO_FREE char *name = xasprintf("%s_%s", sensor, item);
    int64_t raw = 0;

    if (sysfs_read_integer(monitor, name, &raw) < 0)
        return (struct fpga_reading){ 0 };
    return (struct fpga_reading){ .known = true, .value = (double)raw / scale };
}

/* A register with no sensor or limit behind it shows 0. */
static struct fpga_reading read_celsius(const char *monitor, const char *sensor, const char *item)
{
    struct fpga_reading reading = read_item(monitor, sensor, item, MILLI);

    reading.known = reading.value != 0;
    return reading;
}

/* The port shows its hottest sensor, with that one's thresholds. */
static void consider_temperature(const char *monitor, const char *sensor, struct fpga_port *port)
{
    struct fpga_reading celsius = read_celsius(monitor, sensor, "input");

    if (!celsius.known || (port->celsius.known && port->celsius.value >= celsius.value))
        return;
    port->celsius = celsius;
    port->warning_celsius = read_celsius(monitor, sensor, "max");
    port->critical_celsius = read_celsius(monitor, sensor, "crit");
}

/* Linux gives microwatts, but Intel's own driver milliwatts. No board runs on less than a watt. */
static struct fpga_reading read_board_power(const char *monitor, const char *sensor)
{
    struct fpga_reading reading = read_item(monitor, sensor, "input", 1);

    reading.value /= reading.value < MICRO ? MILLI : MICRO;
    return reading;
}

static bool labels_the_fpga(const char *label)
{
    for (size_t i = 0; i < ARRAY_SIZE(fpga_labels); i++) {
        if (text_starts_with(label, fpga_labels[i]))
            return true;
    }
    return false;
}

/* Numbers differ between cards and drivers, so sensors are chosen by their labels. */
static void read_controller(const char *monitor, struct fpga_port *port)
{
    AUTO_GLOB glob_t labels = sysfs_glob(monitor, "[tp]*_label");

    for (size_t i = 0; i < labels.gl_pathc; i++) {
        const char *name = basename(labels.gl_pathv[i]);
        AUTO_FREE char *sensor = xstrndup(name, strcspn(name, "_"));
        struct attribute label;

        sysfs_read(monitor, name, &label);
        if (text_starts_with(sensor, "temp") && labels_the_fpga(label.text))
            consider_temperature(monitor, sensor, port);
        else if (text_starts_with(sensor, "power") && text_equal(label.text, "Board Power"))
            port->watts = read_board_power(monitor, sensor);
    }
}

void hwmon_read_sensors(const char *fme_path, struct fpga_port *port)
{
    AUTO_GLOB glob_t own_monitors = sysfs_glob(fme_path, "hwmon/hwmon*");

    for (size_t i = 0; i < ARRAY_SIZE(controller_patterns); i++) {
        AUTO_GLOB glob_t monitors = sysfs_glob(fme_path, controller_patterns[i]);

        if (monitors.gl_pathc > 0)
            read_controller(monitors.gl_pathv[0], port);
    }
    for (size_t i = 0; i < own_monitors.gl_pathc; i++) {
        if (!port->celsius.known)
            consider_temperature(own_monitors.gl_pathv[i], "temp1", port);
        if (!port->watts.known)
            port->watts = read_item(own_monitors.gl_pathv[i], "power1", "input", MICRO);
    }
}
