/* The kernel's own driver, Device Feature List. */
#include "family.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <linux/fpga-dfl.h>
#include <sys/ioctl.h>

/* The FPGA manager reports the status register as lines of text, and only these bits. */
static const struct {
    const char *line;
    enum load_status bit;
} status_lines[] = {
    { "reconfig operation error", LOAD_STATUS_OPERATION },
    { "reconfig CRC error", LOAD_STATUS_CRC },
    { "reconfig incompatible image", LOAD_STATUS_INCOMPATIBLE },
    { "reconfig IP protocol error", LOAD_STATUS_PROTOCOL },
    { "reconfig fifo overflow error", LOAD_STATUS_OVERFLOW },
};

void dfl_format_load_status(uint64_t status, struct buffer *lines)
{
    for (size_t i = 0; i < ARRAY_SIZE(status_lines); i++) {
        if (status & status_lines[i].bit)
            buffer_printf(lines, "%s%s", lines->length ? "\n" : "", status_lines[i].line);
    }
}

uint64_t dfl_read_load_status(const struct fpga_card *fme)
{
    AUTO_GLOB glob_t managers = sysfs_glob(fme->sysfs_path, dfl_layout.manager_pattern);
    struct attribute lines;
    uint64_t status = 0;

    if (managers.gl_pathc == 0 || sysfs_read_lines(managers.gl_pathv[0], "status", &lines) < 0)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(status_lines); i++) {
        if (strstr(lines.text, status_lines[i].line))
            status |= status_lines[i].bit;
    }
    return status;
}

static int load(const struct load_request *request, uint64_t *status)
{
    struct dfl_fpga_fme_port_pr argument = {
        .argsz = sizeof argument,
        .port_id = (uint32_t)request->port->number,
        .buffer_size = (uint32_t)request->payload_size,
        .buffer_address = (uintptr_t)request->payload,
    };

    if (ioctl(request->fme_fd, DFL_FPGA_FME_PORT_PR, &argument) == 0)
        return 0;
    /* After any other failure the register may still describe an earlier load. */
    if (errno == EIO) {
        *status = dfl_read_load_status(&request->port->card);
        errno = EIO;
    }
    return -1;
}

static int clear_port_errors(const struct fpga_port *port, const char *bits)
{
    return sysfs_write(port->sysfs_path, "errors/errors", bits);
}

static int release_port(int fme_fd, int number)
{
    return ioctl(fme_fd, DFL_FPGA_FME_PORT_RELEASE, &number);
}

static int assign_port(int fme_fd, int number)
{
    return ioctl(fme_fd, DFL_FPGA_FME_PORT_ASSIGN, &number);
}

static const struct fme_part parts[] = {
    { "dfl-fme-mgr.*", "fpga_manager", "dfl-fme-mgr" },
    { "dfl-fme-bridge.*", "fpga_bridge", "dfl-fme-br" },
    { "dfl-fme-region.*", "fpga_region", "dfl-fme-region" },
    { 0 },
};

const struct layout dfl_layout = {
    .class_name = "fpga_region",
    .fme_pattern = "dfl-fme.[0-9]*",
    .port_pattern = "dfl-port.[0-9]*",
    .fme_module = "dfl-fme",
    .port_module = "dfl-afu",
    .port_driver = "dfl-port",
    .parts = parts,
    .interface_id_pattern = "dfl-fme-region.*/fpga_region/region*/compat_id",
    .fme_errors = "errors/fme_errors",
    .manager_pattern = "dfl-fme-mgr.*/fpga_manager/fpga*",
    .read_sensors = hwmon_read_sensors,
};

static const struct variant variant = {
    .layout = &dfl_layout,
    .pci_driver = "dfl-pci",
    .read_afu_id = intel_read_afu_id_file,
    .open_port = intel_open_port_node,
    .open_fme = intel_open_fme_node,
    .clear_port_errors = clear_port_errors,
    .load = load,
    .release_port = release_port,
    .assign_port = assign_port,
    .vfio = &kernel_vfio,
};

const struct fpga_driver dfl_driver = {
    .name = "dfl",
    .vendor = "intel",
    .variant = &variant,
    .describe_access = intel_describe_access,
    .can_bind = intel_can_bind,
    .reset = intel_reset,
    INTEL_OPERATIONS,
};
