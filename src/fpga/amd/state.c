/*
 * Reads a card's shell, function and sensors from sysfs, and judges whether it works. It leaves
 * alone what waits for a load to end (memstat, kds_stat), and ulp_uuids, which can crash the
 * driver.
 */
#include "xocl.h"

#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/xclbin.h>

#include <errno.h>
#include <stdio.h>

/* Shells that come in two stages have no DMA engine in the name of the first. */
#define FIRST_STAGES "^xilinx_u2[058]0_gen3x16_base"

/* The driver numbers its subdevices anew as it makes them, so their folders go by a pattern. */
static int read_part(const struct fpga_port *port, const char *pattern, struct attribute *value)
{
    AUTO_GLOB glob_t files = sysfs_glob(port->sysfs_path, pattern);

    value->text[0] = '\0';
    if (files.gl_pathc == 0)
        return -1;

    AUTO_FREE char *folder = sysfs_parent(files.gl_pathv[0]);

    return sysfs_read(folder, basename(files.gl_pathv[0]), value);
}

/* 0 where there is none. */
static uint64_t read_part_number(const struct fpga_port *port, const char *pattern)
{
    struct attribute value;

    read_part(port, pattern, &value);
    return strtoull(value.text, NULL, 10);
}

/* A reset takes this file away for a while, with nearly all the others. */
bool xocl_is_offline(const struct fpga_port *port)
{
    if (xocl_calls_of(port)->catch_up)
        xocl_calls_of(port)->catch_up(port);
    return sysfs_read_index(port->sysfs_path, "dev_offline") != 0;
}

bool xocl_is_ready(const struct fpga_port *port)
{
    return sysfs_read_index(port->sysfs_path, "ready") == 1;
}

static int check_online(const struct fpga_port *port, struct error *err)
{
    if (!sysfs_exists(port->class_path, "user_pf"))
        return error_set_code(err, ENODEV, "the card is gone from sysfs, or has lost its driver");
    if (xocl_is_offline(port))
        return error_set_code(err, EAGAIN,
                              "the card is in the middle of a reset, which can take five minutes; "
                              "if it lasts longer, power-cycle the node");
    return 0;
}

static int read_interface(const struct fpga_port *port, struct fpga_shell *shell,
                          char interface_id[BITSTREAM_ID_SIZE], struct error *err)
{
    struct attribute lines;

    sysfs_read_lines(port->sysfs_path, "interface_uuids", &lines);
    TEXT_COPY(shell->interfaces, lines.text);
    lines.text[strcspn(lines.text, "\n")] = '\0';
    if (lines.text[0] && bitstream_id_parse(lines.text, interface_id, err) < 0)
        return error_wrap(err, "shell %s is too old, so flash a newer one: its interface UUID",
                          shell->name);
    if (!lines.text[0] && !shell->timestamp)
        return error_set(err,
                         "shell %s shows neither an interface UUID nor a timestamp; see that its "
                         "platform's packages are installed, and load xclmgmt again",
                         shell->name);
    if (!lines.text[0])
        xclbin_timestamp_id(shell->timestamp, interface_id);
    return 0;
}

int xocl_check_supported(const struct fpga_shell *shell, struct error *err)
{
    if (text_starts_with(shell->name, "xilinx_aws"))
        return error_set(err, "AWS's cards are not supported; use AWS's own tools for this one");
    if (strstr(shell->name, "_u30_"))
        return error_set(err, "a U30 is not supported, since whoever has one of its FPGAs can "
                              "reset both; use AMD's own tools for this one");
    return 0;
}

int xocl_read_shell(const struct fpga_port *port, struct fpga_shell *shell,
                    char interface_id[BITSTREAM_ID_SIZE], struct error *err)
{
    AUTO_FREE char *root = xocl_root_of(port);
    struct attribute name;

    if (check_online(port, err) < 0)
        return -1;
    read_part(port, "rom.u.*/VBNV", &name);
    TEXT_COPY(shell->name, name.text);
    shell->timestamp = read_part_number(port, "rom.u.*/timestamp");

    if (!port->driver->emulated && xocl_check_version(root, err) < 0)
        return -1;
    if (xocl_check_supported(shell, err) < 0)
        return -1;
    if (!xocl_is_ready(port))
        return error_set(err, "the card's management side does not answer; run `modprobe xclmgmt`, "
                              "or in a virtual machine start XRT's mpd");
    if (!shell->name[0])
        return error_set(err, "the card shows no shell; install its platform's packages, and see "
                              "what `xbmgmt examine` says");
    if (text_matches(shell->name, FIRST_STAGES))
        return error_set(err,
                         "the card has only the first stage of its shell (%s); load the second "
                         "with `xbmgmt program --shell`, as after each power cycle",
                         shell->name);
    if (!port->name[0])
        return error_set(err, "the card has no render node; the kernel's log may say why");
    return read_interface(port, shell, interface_id, err);
}

static int read_uuid(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE],
                     struct error *err)
{
    struct attribute uuid;
    struct attribute statistics;

    /* Of several slots the first is the logic's. */
    if (sysfs_read(port->sysfs_path, "xclbinuuid", &uuid) < 0)
        return error_set_errno(err, "the xclbin's UUID is unreadable");
    /* It is empty both for a blank card and during a load, so a load may end between two reads. */
    if (!uuid.text[0] && sysfs_read(port->sysfs_path, "kdsstat", &statistics) == 0 &&
        text_starts_with(statistics.text, XOCL_LOADING))
        return error_set_code(err, EBUSY, "the card is being loaded; try again shortly");
    if (!uuid.text[0])
        sysfs_read(port->sysfs_path, "xclbinuuid", &uuid);
    if (bitstream_id_parse(uuid.text[0] ? uuid.text : FPGA_BLANK_ID, afu_id, err) < 0)
        return error_wrap(err, "the xclbin's UUID is unreadable");
    return 0;
}

int xocl_identify(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE], struct error *err)
{
    afu_id[0] = '\0';
    if (check_online(port, err) < 0 || read_uuid(port, afu_id, err) < 0)
        return -1;
    if (sysfs_read_index(port->sysfs_path, "device_bad_state") != 1)
        return 0;
    error_set_code(err, ESHUTDOWN, "a compute unit has hung");
    return driver_advise_reset(port, err);
}

/* The card's controller gives 0 for a sensor that it lacks. */
static struct fpga_reading read_sensor(const struct fpga_port *port, const char *pattern,
                                       double per_unit)
{
    uint64_t value = read_part_number(port, pattern);

    return (struct fpga_reading){ value > 0, (double)value / per_unit };
}

/* The driver asks the management side for these, and would wait for one that does not answer. */
static void read_sensors(struct fpga_port *port)
{
    struct attribute serial;

    if (read_part(port, "xmc.u.*/serial_num", &serial) < 0)
        read_part(port, "hwmon_sdm.u.*/serial_num", &serial);
    TEXT_COPY(port->serial, serial.text);
    port->celsius = read_sensor(port, "xmc.u.*/xmc_fpga_temp", 1);
    port->watts = read_sensor(port, "xmc.u.*/xmc_power", 1e6);
}

/* The driver resets the card after a trip by itself, so one is no reason for another reset. */
static struct fpga_register read_firewall(const struct fpga_port *port, bool answers)
{
    struct attribute status = { "" };

    if (answers)
        read_part(port, "firewall.u.*/detected_status", &status);
    return (struct fpga_register){ "firewall", status.text[0] != '\0',
                                   strtoull(status.text, NULL, 10) };
}

static int read_lanes(const struct fpga_port *port, const char *name)
{
    int lanes = sysfs_read_index(port->sysfs_path, name);

    return lanes > 0 ? lanes : 0;
}

void xocl_read_state(const char *root, struct fpga_port *port)
{
    struct error why = { 0 };

    if (xocl_read_shell(port, &port->shell, port->interface_id, &why) == 0)
        xocl_identify(port, port->afu_id, &why);

    port->busy = port->card_is_loading = why.code == EBUSY;
    port->needs_reset = why.code == ESHUTDOWN;
    port->healthy = !why.text[0] || port->busy;
    TEXT_COPY(port->reason, why.text);
    port->memory = xocl_read_memory(root, port);
    port->link_width = read_lanes(port, "link_width");
    port->max_link_width = read_lanes(port, "link_width_max");

    bool answers = why.code != EAGAIN && !port->busy && xocl_is_ready(port);

    if (answers)
        read_sensors(port);
    port->errors[port->error_count++] = read_firewall(port, answers);
}
