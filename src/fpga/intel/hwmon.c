/* A DFL card's sensors, which belong to its FME or to the board's management controller. */
#include "family.h"

#include <kubefpga/base/text.h>

#include <fts.h>

#define MILLI 1e3
#define MICRO 1e6

enum {
    /* A D5005's controller hangs off an SPI bus, which puts its hwmon folder 7 levels down. */
    MAX_DEPTH = 8,
};

/* What the management controllers of the D5005 and of the N3000 call the FPGA's temperature. */
static const char *const core_labels[] = { "FPGA Core Temperature", "FPGA Die Temperature" };

static struct fpga_reading read_scaled(const char *directory, const char *name, double scale)
{
    int64_t raw = 0;

    if (sysfs_read_integer(directory, name, &raw) < 0)
        return (struct fpga_reading){ 0 };
    return (struct fpga_reading){ .known = true, .value = (double)raw / scale };
}

static struct fpga_reading read_fme_sensor(const char *fme_path, const char *name, double scale)
{
    AUTO_GLOB glob_t monitors = sysfs_glob(fme_path, "hwmon/hwmon*");
    struct fpga_reading reading = { 0 };

    for (size_t i = 0; i < monitors.gl_pathc && !reading.known; i++)
        reading = read_scaled(monitors.gl_pathv[i], name, scale);
    return reading;
}

static bool labels_the_core(const char *monitor, const char *name)
{
    struct attribute label;

    if (sysfs_read(monitor, name, &label) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(core_labels); i++) {
        if (text_equal(label.text, core_labels[i]))
            return true;
    }
    return false;
}

static struct fpga_reading read_labelled_core(const char *monitor)
{
    AUTO_GLOB glob_t labels = sysfs_glob(monitor, "temp*_label");

    for (size_t i = 0; i < labels.gl_pathc; i++) {
        const char *name = basename(labels.gl_pathv[i]);

        if (labels_the_core(monitor, name)) {
            AUTO_FREE char *input = xasprintf("%.*s_input", (int)strcspn(name, "_"), name);

            return read_scaled(monitor, input, MILLI);
        }
    }
    return (struct fpga_reading){ 0 };
}

static struct fpga_reading read_controller_temperature(const char *fme_path)
{
    char *const roots[] = { (char *)fme_path, NULL };
    /* sysfs is full of links that lead back up, so none is followed. */
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    struct fpga_reading reading = { 0 };
    FTSENT *entry;

    if (!walk)
        return reading;
    while (!reading.known && (entry = fts_read(walk))) {
        if (entry->fts_info != FTS_D)
            continue;
        if (text_equal(entry->fts_parent->fts_name, "hwmon"))
            reading = read_labelled_core(entry->fts_path);
        if (entry->fts_level >= MAX_DEPTH)
            fts_set(walk, entry, FTS_SKIP);
    }
    fts_close(walk);
    return reading;
}

void hwmon_read_sensors(const char *fme_path, struct fpga_port *port)
{
    port->watts = read_fme_sensor(fme_path, "power1_input", MICRO);
    port->celsius = read_fme_sensor(fme_path, "temp1_input", MILLI);
    /* An FME with no sensor wired to its register shows 0. */
    if (!port->celsius.known || port->celsius.value == 0)
        port->celsius = read_controller_temperature(fme_path);
}
