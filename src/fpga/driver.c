#include "driver.h"

#include <fcntl.h>

const struct driver *driver_for(enum fpga_driver driver)
{
    static const struct driver *const drivers[] = {
        [FPGA_DRIVER_DFL] = &dfl_driver,
        [FPGA_DRIVER_INTEL_FPGA] = &intel_fpga_driver,
        [FPGA_DRIVER_EMULATED] = &emulated_driver,
    };

    return drivers[driver];
}

const char *fpga_driver_name(enum fpga_driver driver)
{
    return driver_for(driver)->name;
}

int driver_read_afu_id(const struct fpga_port *port, struct attribute *value)
{
    return sysfs_read(port->sysfs_path, "afu_id", value);
}

int driver_open_port(const struct fpga_port *port)
{
    return open(port->node_path, O_RDWR | O_EXCL | O_CLOEXEC);
}

int driver_open_fme(const struct fpga_fme *fme)
{
    return open(fme->node_path, O_RDWR | O_CLOEXEC);
}
