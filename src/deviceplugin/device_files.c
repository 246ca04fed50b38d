/*
 * A folder for each port tells its container what the port holds. Variables cannot, since kubelet
 * fixes them at Allocate, before the controller has given each port its function.
 */
#include "plugin.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

static char *host_folder(const struct deviceplugin *plugin, const struct fpga_port *port)
{
    return xasprintf("%s/devices/%s", plugin->state_directory, port->id);
}

void device_files_mount(const struct deviceplugin *plugin, const struct fpga_port *port,
                        struct kubelet_allocation *allocation)
{
    AUTO_FREE char *on_host = host_folder(plugin, port);
    AUTO_FREE char *in_container = xasprintf("/run/kubefpga/devices/%s", port->id);

    kubelet_allocation_add_read_only_mount(allocation, on_host, in_container);
}

static int write_line(const char *folder, const char *name, const char *text, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_FREE char *line = xasprintf("%s\n", text);

    return file_replace(path, line, strlen(line), 0644, err);
}

int device_files_write(const struct deviceplugin *plugin, const struct port *port,
                       struct error *err)
{
    AUTO_FREE char *folder = host_folder(plugin, &port->seen);
    struct fpga_access access = fpga_describe_access(&port->seen, false);

    if (file_make_directories(folder, 0755, err) < 0 ||
        write_line(folder, "path", access.nodes[0].container_path, err) < 0 ||
        write_line(folder, "mapping", port->grant.name, err) < 0 ||
        write_line(folder, "function", port->grant.afu_id, err) < 0)
        return error_wrap(err, "tell the container what FPGA device %s holds", port->seen.id);
    return 0;
}
