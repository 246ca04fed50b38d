/* Reads a port's IDs, sensors and errors from sysfs, and judges whether it works. */
#include "region.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* What the FPGA manager says of the card's current or last load. */
enum manager_state {
    MANAGER_SILENT, /* the driver has none */
    MANAGER_IDLE,
    MANAGER_LOADING,
    MANAGER_FAILED, /* until the card's next load */
};

bool intel_port_is_gone(const struct fpga_port *port)
{
    return access(port->class_path, F_OK) < 0 || access(port->sysfs_path, F_OK) < 0;
}

/* The kernel gives each device a driver_override, and its driver adds the rest. */
bool intel_is_driven(const char *device_path)
{
    return !sysfs_exists(device_path, "driver_override") || sysfs_exists(device_path, "id") ||
           sysfs_exists(device_path, "ports_num");
}

bool intel_is_behind_virtual_function(const struct fpga_port *port)
{
    return port->card.id[0] && !text_equal(port->pci_address, port->card.id);
}

static enum manager_state read_manager_state(const struct fpga_port *port)
{
    const char *pattern = variant_of(port->driver)->layout->manager_pattern;
    struct attribute state;

    if (!pattern || !port->card.name[0])
        return MANAGER_SILENT;

    AUTO_GLOB glob_t managers = sysfs_glob(port->card.sysfs_path, pattern);

    if (managers.gl_pathc == 0 || sysfs_read(managers.gl_pathv[0], "state", &state) < 0)
        return MANAGER_SILENT;
    if (text_ends_with(state.text, "error"))
        return MANAGER_FAILED;
    return text_starts_with(state.text, "write") || text_equal(state.text, "parse header")
               ? MANAGER_LOADING
               : MANAGER_IDLE;
}

/* Whether a port of the PCI function that has this port or FME gives EBUSY. */
static bool is_any_port_busy(const struct fpga_port *port, const char *device_path)
{
    AUTO_FREE char *container = sysfs_parent(device_path);
    AUTO_GLOB glob_t ports = sysfs_glob(container, variant_of(port->driver)->layout->port_pattern);
    struct attribute afu_id;

    for (size_t i = 0; i < ports.gl_pathc; i++) {
        if (sysfs_read(ports.gl_pathv[i], "afu_id", &afu_id) < 0 && errno == EBUSY)
            return true;
    }
    return false;
}

/*
 * The kernel disables only the physical function's side of a port, so behind a virtual function it
 * still reads. The manager does not say which port failed, so any that cannot show it may have.
 */
bool intel_has_failed_behind_virtual_function(const struct fpga_port *port)
{
    const struct layout *layout = variant_of(port->driver)->layout;

    if (read_manager_state(port) != MANAGER_FAILED || is_any_port_busy(port, port->card.sysfs_path))
        return false;

    AUTO_FREE char *pattern =
        xasprintf(INTEL_PCI_FUNCTION "virtfn*/%s/*/%s", layout->class_name, layout->port_pattern);
    AUTO_GLOB glob_t virtual_ports = sysfs_glob(port->card.sysfs_path, pattern);

    return intel_is_behind_virtual_function(port) || virtual_ports.gl_pathc > 0;
}

static int report_dead(const char *what, struct error *err)
{
    return error_set_code(
        err, ENODEV, "the %s reads as all f, so the card does not answer; power-cycle the node",
        what);
}

int intel_read_afu_id_file(const struct fpga_port *port, struct attribute *value)
{
    return sysfs_read(port->sysfs_path, "afu_id", value);
}

static int read_afu_id(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE],
                       struct error *err)
{
    struct attribute value;
    uint64_t errors = 0;

    if (variant_of(port->driver)->read_afu_id(port, &value) < 0) {
        if (errno == ENOENT)
            return error_set_code(err, ENOENT,
                                  "the port has no AFU ID: the card's image gives it no afu_id "
                                  "file");
        if (errno != EBUSY)
            return error_set_errno(err, "the AFU ID is unreadable");
        /* The kernel says that from its own records, even of a card that is dead. */
        if (sysfs_read_bits(port->sysfs_path, "errors/errors", &errors) < 0 || errors != UINT64_MAX)
            return error_set_code(err, EBUSY, "the card is being loaded; try again shortly");
        TEXT_COPY(value.text, DEAD_ID);
    }
    if (bitstream_id_parse(value.text, afu_id, err) < 0)
        return error_wrap(err, "the AFU ID is unreadable");
    return text_equal(afu_id, DEAD_ID) ? report_dead("AFU ID", err) : 0;
}

/*
 * A load disables the port a moment before the manager's state shows it, and enables it a moment
 * after. The FME is locked for all of that time, so reading its errors waits such a load out.
 */
static void await_any_load(const struct fpga_port *port)
{
    struct attribute errors;

    sysfs_read(port->card.sysfs_path, variant_of(port->driver)->layout->fme_errors, &errors);
}

static bool has_ended(enum manager_state state)
{
    return state == MANAGER_IDLE || state == MANAGER_FAILED;
}

static int report_disabled(const struct fpga_port *port, enum manager_state state,
                           struct error *err)
{
    error_set_code(err, ESHUTDOWN, "%s",
                   state == MANAGER_FAILED
                       ? "a failed load left the port disabled"
                       : "the port is disabled, after a failed load or a reset that it did not "
                         "acknowledge");
    return driver_advise_reset(port, err);
}

/* The kernel reads this one from the card each time, and the interface ID only once. */
static bool is_fme_silent(const struct fpga_port *port)
{
    uint64_t bits = 0;

    return sysfs_read_bits(port->card.sysfs_path, "bitstream_id", &bits) == 0 && bits == UINT64_MAX;
}

/* Its configuration space is outside the logic that blocks traffic. */
static bool answers_on_pcie(const struct fpga_port *port)
{
    AUTO_FREE char *path = xasprintf("%s/" INTEL_PCI_FUNCTION "config", port->sysfs_path);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint16_t vendor;

    return fd >= 0 && read(fd, &vendor, sizeof vendor) == sizeof vendor && vendor != UINT16_MAX;
}

/*
 * After a function has broken the protocol, the card answers every read with all ones, the FME's
 * too. Writes still arrive, and the port's soft reset ends it. That is what closing the port does,
 * with which a reset of the card begins.
 */
static int report_blocked(const struct fpga_port *port, struct error *err)
{
    error_set_code(err, ESHUTDOWN,
                   "the card blocks the function's traffic, since that broke the PCIe protocol");
    return driver_advise_reset(port, err);
}

/* All that such a port shows without being opened. A missed acknowledgement is not among it. */
static int check_hidden_function(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE],
                                 struct error *err)
{
    enum manager_state state = read_manager_state(port);
    uint64_t bits = 0;

    if (is_fme_silent(port)) {
        if (answers_on_pcie(port))
            return report_blocked(port, err);
        text_copy(afu_id, BITSTREAM_ID_SIZE, DEAD_ID);
        return report_dead("FME's bitstream_id", err);
    }
    if (state == MANAGER_LOADING)
        return error_set_code(err, EBUSY, "the card is being loaded; try again shortly");
    if (state == MANAGER_FAILED)
        return report_disabled(port, state, err);
    if (sysfs_read_bits(port->sysfs_path, "errors/errors", &bits) == 0 && bits == UINT64_MAX)
        return report_blocked(port, err);
    return 0;
}

int intel_identify(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE], struct error *err)
{
    afu_id[0] = '\0';
    if (intel_port_is_gone(port))
        return error_set_code(err, ENODEV, "the port is gone from sysfs");
    if (port->hides_function)
        return check_hidden_function(port, afu_id, err);

    int result = read_afu_id(port, afu_id, err);

    if (result < 0 && err->code == EBUSY && has_ended(read_manager_state(port))) {
        await_any_load(port);
        result = read_afu_id(port, afu_id, err);

        enum manager_state state = read_manager_state(port);

        if (result < 0 && err->code == EBUSY && has_ended(state))
            return report_disabled(port, state, err);
    }
    if (result == 0 && intel_is_behind_virtual_function(port) &&
        intel_has_failed_behind_virtual_function(port)) {
        afu_id[0] = '\0';
        return report_disabled(port, MANAGER_FAILED, err);
    }
    return result;
}

static int check_modules(const struct fpga_card *fme, struct error *err)
{
    const struct layout *layout = variant_of(fme->driver)->layout;
    const char *missing = intel_is_driven(fme->sysfs_path) ? NULL : layout->fme_module;

    for (const struct fme_part *part = layout->parts; part && part->pattern && !missing; part++) {
        AUTO_GLOB glob_t devices = sysfs_glob(fme->sysfs_path, part->pattern);

        if (devices.gl_pathc > 0 && !sysfs_exists(devices.gl_pathv[0], part->proof))
            missing = part->module;
    }
    if (missing)
        return error_set(err,
                         "%s cannot load the card without the kernel module %s; run `modprobe %s`",
                         fme->name, missing, missing);
    return 0;
}

int intel_read_fme_interface(const struct fpga_card *fme, char interface_id[BITSTREAM_ID_SIZE],
                             struct error *err)
{
    const char *pattern = variant_of(fme->driver)->layout->interface_id_pattern;
    /* DFL has a file for each port, and they all say the same. */
    AUTO_GLOB glob_t files = sysfs_glob(fme->sysfs_path, pattern);
    struct attribute value;

    interface_id[0] = '\0';
    if (files.gl_pathc == 0 && check_modules(fme, err) < 0)
        return -1;
    if (files.gl_pathc == 0)
        return error_set(err,
                         "%s shows no interface ID: the card's image or its driver lacks "
                         "partial reconfiguration",
                         fme->name);

    AUTO_FREE char *directory = sysfs_parent(files.gl_pathv[0]);

    if (sysfs_read(directory, basename(files.gl_pathv[0]), &value) < 0)
        return error_set_errno(err, "the interface ID is unreadable");
    if (bitstream_id_parse(value.text, interface_id, err) < 0)
        return error_wrap(err, "the interface ID is unreadable");
    return check_modules(fme, err);
}

int intel_read_interface(const struct fpga_port *port, char interface_id[BITSTREAM_ID_SIZE],
                         struct error *err)
{
    if (!port->card.name[0])
        return error_set(err, "the port has no FME (management engine) on this machine, so its "
                              "interface ID is unknown and it cannot be loaded");
    if (intel_read_fme_interface(&port->card, interface_id, err) < 0)
        return -1;
    return text_equal(interface_id, DEAD_ID) ? report_dead("interface ID", err) : 0;
}

static int report_undriven(const char *root, const struct fpga_port *port, struct error *err)
{
    const struct layout *layout = variant_of(port->driver)->layout;
    AUTO_FREE char *drivers = xasprintf("%s/sys/bus/platform/drivers", root);

    if (!sysfs_exists(drivers, layout->port_driver))
        return error_set(err, "%s has no driver without the kernel module %s; run `modprobe %s`",
                         port->name, layout->port_module, layout->port_module);
    error_set_code(err, ESHUTDOWN, "%s has no driver, as after it was released and assigned again",
                   port->name);
    return driver_advise_reset(port, err);
}

/* Fails with what ails the port most, with a code as fpga_identify() has. */
static int read_ids(const char *root, struct fpga_port *port, struct error *why)
{
    struct error card_problem = { 0 };
    int card_result = intel_read_interface(port, port->interface_id, &card_problem);

    port->hides_function = region_is_hidden(port);
    if (!intel_is_driven(port->sysfs_path))
        return report_undriven(root, port, why);

    int result = intel_identify(port, port->afu_id, why);

    if (result < 0 && why->code == ENODEV)
        return -1;
    if (card_result < 0) {
        *why = card_problem;
        return -1;
    }
    if (port->number < 0)
        return error_set(why, "the port's number is unreadable: see %s/id", port->name);
    if (port->hides_function && region_read(port, &card_problem) < 0) {
        *why = card_problem;
        return -1;
    }
    return result;
}

static uint64_t add_register(struct fpga_port *port, const char *name, const char *directory,
                             const char *file)
{
    uint64_t bits = 0;
    /* All ones is no answer, from a card that has died since its AFU ID was read. */
    bool known = directory && sysfs_read_bits(directory, file, &bits) == 0 && bits != UINT64_MAX;

    port->errors[port->error_count++] = (struct fpga_register){ name, known, known ? bits : 0 };
    return known ? bits : 0;
}

/* Returns the bits of the card's fatal errors. */
static uint64_t read_sensors_and_errors(struct fpga_port *port)
{
    const struct layout *layout = variant_of(port->driver)->layout;
    /* The kernel locks the FME for a whole load, and reading its errors would wait for that. */
    const char *fme = port->card_is_loading ? NULL : port->card.sysfs_path;
    uint64_t power_state = 0;

    port->throttled =
        sysfs_read_bits(port->sysfs_path, "power_state", &power_state) == 0 && power_state != 0;
    add_register(port, "port", port->sysfs_path, "errors/errors");
    if (!port->card.name[0])
        return 0;
    layout->read_sensors(port->card.sysfs_path, port);
    add_register(port, "fme", fme, layout->fme_errors);
    add_register(port, "pcie0", fme, "errors/pcie0_errors");
    add_register(port, "pcie1", fme, "errors/pcie1_errors");
    add_register(port, "nonfatal", fme, "errors/nonfatal_errors");
    return add_register(port, "catfatal", fme, "errors/catfatal_errors");
}

void intel_read_state(const char *root, struct fpga_port *port)
{
    struct error why = { 0 };

    if (read_ids(root, port, &why) == 0)
        why = (struct error){ 0 };

    enum manager_state state = read_manager_state(port);

    /* Without a manager, only a port that gives no AFU ID shows that the card is being loaded. */
    port->card_is_loading = why.code == EBUSY || state == MANAGER_LOADING ||
                            (state == MANAGER_SILENT && is_any_port_busy(port, port->sysfs_path));
    port->memory = intel_read_memory(port);
    if (!why.text[0] && port->card_is_loading && intel_is_behind_virtual_function(port)) {
        error_set_code(&why, EBUSY, "the card is being loaded");
        port->afu_id[0] = '\0';
    }

    /* What a dead card's other registers read as means nothing. */
    bool is_silent = why.code == ENODEV || (port->hides_function && is_fme_silent(port));
    uint64_t fatal_errors = is_silent ? 0 : read_sensors_and_errors(port);

    if (fatal_errors && !why.text[0]) {
        error_set_code(&why, ESHUTDOWN, "the card reports a fatal error (catfatal 0x%" PRIx64 ")",
                       fatal_errors);
        driver_advise_reset(port, &why);
    }
    /* Also during a load, which would otherwise make the card look healthy for its time. */
    if (port->card.name[0] && (!why.text[0] || why.code == EBUSY))
        port->memory_has_failed = intel_check_memory(port, &why) < 0;
    port->has_fatal_error = fatal_errors != 0;
    port->busy = why.code == EBUSY;
    port->needs_setup = why.code == REGION_NEEDS_SETUP;
    port->needs_reset = why.code == ESHUTDOWN;
    port->healthy = !why.text[0] || port->busy;
    TEXT_COPY(port->reason, why.text);
}
