/*
 * A folder for each port tells its container what the port holds. The device plugin's variables
 * cannot, since kubelet fixes them at Allocate, before each port has been granted its function.
 */
#include <kubefpga/frontend/handover.h>

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>
#include <kubefpga/broker/reports.h>

#include <ctype.h>
#include <stdio.h>

static struct fpga_binding bind_folder(const struct node *node, const struct fpga_port *port)
{
    struct fpga_binding folder;

    snprintf(folder.host_path, sizeof folder.host_path, "%s/devices/%s",
             node->options.state_directory, port->id);
    snprintf(folder.container_path, sizeof folder.container_path, "/run/kubefpga/devices/%s",
             port->id);
    return folder;
}

struct handover handover_describe(const struct node *node, const struct fpga_port *port,
                                  bool manage_card)
{
    const struct fpga_access access = fpga_describe_access(port, manage_card);
    struct handover handover = { .node_count = access.node_count };

    memcpy(handover.nodes, access.nodes, sizeof handover.nodes);
    if (access.read_only_mount.host_path[0])
        handover.read_only_mounts[handover.mount_count++] = access.read_only_mount;
    handover.read_only_mounts[handover.mount_count++] = bind_folder(node, port);

    /* One for each port, since a container keeps only one value where two devices set one. */
    snprintf(handover.variable, sizeof handover.variable, "KUBEFPGA_DEVICE_%s", port->id);
    for (char *letter = handover.variable; *letter; letter++) {
        if (!isalnum((unsigned char)*letter))
            *letter = '_';
    }
    return handover;
}

static int write_line(const char *folder, const char *name, const char *text, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_FREE char *line = xasprintf("%s\n", text);

    return file_replace(path, line, strlen(line), 0644, err);
}

int handover_write_files(const struct node *node, const struct port *port, struct error *err)
{
    const struct fpga_binding binding = bind_folder(node, &port->seen);
    const struct fpga_access access = fpga_describe_access(&port->seen, false);
    const char *folder = binding.host_path;

    if (file_make_directories(folder, 0755, err) < 0 ||
        write_line(folder, "path", access.nodes[0].container_path, err) < 0 ||
        write_line(folder, "mapping", port->grant.name, err) < 0 ||
        write_line(folder, "function", port_granted_function(port), err) < 0) {
        err->code = REASON_LOADING;
        return error_wrap(err, "tell the container what FPGA device %s holds", port->seen.id);
    }
    return 0;
}

void handover_report_wait(const struct node *node, const struct owner *pod, const struct error *why)
{
    const struct kube_subject subject = reports_pod(pod);

    kube_events_record(node->events, &subject, KUBE_EVENT_NORMAL, "WaitingForPort", "%s",
                       why->text);
}
