/* Intel's out-of-tree driver. No distribution ships its header, so its interface is spelt out. */
#include "family.h"

#include <sys/ioctl.h>

#define INTEL_FPGA_MAGIC 0xB5
#define INTEL_FPGA_FME_PORT_PR _IO(INTEL_FPGA_MAGIC, 0x80)
#define INTEL_FPGA_FME_PORT_RELEASE _IO(INTEL_FPGA_MAGIC, 0x81)
#define INTEL_FPGA_FME_PORT_ASSIGN _IO(INTEL_FPGA_MAGIC, 0x82)

struct load_argument {
    uint32_t argsz;
    uint32_t flags;
    uint32_t port_id;
    uint32_t buffer_size;
    uint64_t buffer_address;
    uint64_t status; /* set by the driver */
};

struct port_argument {
    uint32_t argsz;
    uint32_t flags;
    uint32_t port_id;
};

static int load(const struct load_request *request, uint64_t *status)
{
    struct load_argument argument = {
        .argsz = sizeof argument,
        .port_id = (uint32_t)request->port->number,
        .buffer_size = (uint32_t)request->payload_size,
        .buffer_address = (uintptr_t)request->payload,
    };
    int result = ioctl(request->fme_fd, INTEL_FPGA_FME_PORT_PR, &argument);

    *status = argument.status;
    return result;
}

static int clear_port_errors(const struct fpga_port *port, const char *bits)
{
    return sysfs_write(port->sysfs_path, "errors/clear", bits);
}

static int call_for_port(int fme_fd, unsigned long request, int number)
{
    struct port_argument argument = { .argsz = sizeof argument, .port_id = (uint32_t)number };

    return ioctl(fme_fd, request, &argument);
}

static int release_port(int fme_fd, int number)
{
    return call_for_port(fme_fd, INTEL_FPGA_FME_PORT_RELEASE, number);
}

static int assign_port(int fme_fd, int number)
{
    return call_for_port(fme_fd, INTEL_FPGA_FME_PORT_ASSIGN, number);
}

static struct fpga_reading read_sensor(const char *fme_path, const char *name)
{
    int64_t value = 0;

    if (sysfs_read_integer(fme_path, name, &value) < 0)
        return (struct fpga_reading){ 0 };
    return (struct fpga_reading){ .known = true, .value = (double)value };
}

/* 0 turns a threshold off. */
static struct fpga_reading read_threshold(const char *fme_path, const char *name)
{
    struct fpga_reading threshold = read_sensor(fme_path, name);

    threshold.known = threshold.value > 0;
    return threshold;
}

static void read_sensors(const char *fme_path, struct fpga_port *port)
{
    port->celsius = read_sensor(fme_path, "thermal_mgmt/temperature");
    port->warning_celsius = read_threshold(fme_path, "thermal_mgmt/threshold1");
    port->critical_celsius = read_threshold(fme_path, "thermal_mgmt/threshold2");
    port->watts = read_sensor(fme_path, "power_mgmt/consumed");
}

static const struct layout intel_fpga_layout = {
    .class_name = "fpga",
    .fme_pattern = "intel-fpga-fme.[0-9]*",
    .port_pattern = "intel-fpga-port.[0-9]*",
    .fme_module = "intel-fpga-fme",
    .port_module = "intel-fpga-afu",
    .port_driver = "intel-fpga-port",
    .interface_id_pattern = "pr/interface_id",
    .fme_errors = "errors/fme-errors/errors",
    .read_sensors = read_sensors,
};

static const struct variant variant = {
    .layout = &intel_fpga_layout,
    .pci_driver = "intel-fpga-pci",
    .read_afu_id = intel_read_afu_id_file,
    .open_port = intel_open_port_node,
    .open_fme = intel_open_fme_node,
    .clear_port_errors = clear_port_errors,
    .load = load,
    .release_port = release_port,
    .assign_port = assign_port,
};

const struct fpga_driver intel_fpga_driver = {
    .name = "intel-fpga",
    .vendor = "intel",
    .variant = &variant,
    .describe_access = intel_describe_access,
    .can_bind = intel_can_bind,
    .reset = intel_reset,
    INTEL_OPERATIONS,
};
