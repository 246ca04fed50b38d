/*
 * The runtime reads a port's file at each start of a container, and kubelet makes no call at a
 * restart. So the file is there just while the port is prepared and still holds what was granted:
 * without it, no container starts.
 */
#include "parts.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>
#include <kubefpga/frontend/handover.h>
#include <kubefpga/kube/queue.h>

#include <errno.h>
#include <unistd.h>

#define CDI_KIND DRA_DRIVER "/port"
#define FILE_PREFIX DRA_DRIVER "-"

struct cdi {
    const struct node *node;
    const char *directory;
    struct kube_queue *queue;
    pthread_mutex_t lock; /* from a look at the ports to the change of a file that rests on it */
};

/* Runtimes cache by name, so no two claims have the same. The caller frees it. */
static char *device_name(const struct port *port)
{
    return xasprintf("%s-%s", port->owner.resource_claim.uid, dra_device_name(port->seen.id).text);
}

static char *file_path(const struct cdi *cdi, const struct port *port)
{
    AUTO_FREE char *name = device_name(port);

    return xasprintf("%s/" FILE_PREFIX "%s.json", cdi->directory, name);
}

static void add_mount(json_t *edits, const char *host_path, const char *container_path)
{
    json_array_append_new(JSON_AT(edits, "mounts"),
                          json_pack("{s:o, s:s, s:[s, s, s, s]}", "hostPath",
                                    json_string_lossy(host_path), "containerPath", container_path,
                                    "options", "bind", "ro", "nosuid", "nodev"));
}

static void add_variable(json_t *edits, const char *name, const char *value)
{
    json_array_append_new(JSON_AT(edits, "env"), json_sprintf("%s=%s", name, value));
}

static void add_bitstream(json_t *edits, const struct node *node, const struct port *port)
{
    AUTO_FREE char *file = broker_loaded_file(node->broker, port->seen.id);

    if (!file)
        return;

    AUTO_FREE char *path = xasprintf("/run/kubefpga/bitstreams/%s", port->seen.id);
    add_mount(edits, file, path);
    add_variable(edits, "KUBEFPGA_BITSTREAM", path);
}

static json_t *describe(const struct node *node, const struct port *port)
{
    const struct handover handover = handover_describe(node, &port->seen, port_gives_card(port));
    AUTO_FREE char *name = device_name(port);
    json_t *edits = json_pack("{s:[], s:[], s:[]}", "env", "deviceNodes", "mounts");

    add_variable(edits, handover.variable, handover.nodes[0].container_path);
    add_variable(edits, "KUBEFPGA_VENDOR", fpga_driver_vendor(port->seen.driver));
    for (size_t i = 0; i < handover.node_count; i++)
        json_array_append_new(JSON_AT(edits, "deviceNodes"),
                              json_pack("{s:s, s:o, s:s}", "path", handover.nodes[i].container_path,
                                        "hostPath", json_string_lossy(handover.nodes[i].host_path),
                                        "permissions", "rw"));
    for (size_t i = 0; i < handover.mount_count; i++)
        add_mount(edits, handover.read_only_mounts[i].host_path,
                  handover.read_only_mounts[i].container_path);
    add_bitstream(edits, node, port);
    return json_pack("{s:s, s:s, s:[{s:s, s:o}]}", "cdiVersion", "0.5.0", "kind", CDI_KIND,
                     "devices", "name", name, "containerEdits", edits);
}

static bool is_due(const struct port *port)
{
    return port->owner.resource_claim.uid[0] && port_has_started(port) &&
           port->watch.state == WATCH_RUNNING && port_intact(port).good;
}

/* An agent that has lost its state cannot tell what was prepared, and leaves such files alone. */
static bool may_stay(const struct cdi *cdi, const struct port_table *table, const char *path)
{
    PORTS_EACH (port, table) {
        AUTO_FREE char *own = file_path(cdi, port);
        bool is_unsure = !port->started_uid[0] && port->watch.state != WATCH_PAUSED;

        if (text_equal(own, path))
            return is_due(port) || (is_unsure && port_intact(port).good);
        if (port->mode == NODE_MODE_NONE && strstr(path, dra_device_name(port->seen.id).text))
            return true;
    }
    return false;
}

static int remove_stale_files(const struct cdi *cdi, const struct port_table *table,
                              struct error *err)
{
    AUTO_GLOB glob_t files = sysfs_glob(cdi->directory, FILE_PREFIX "*");

    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *path = files.gl_pathv[i];

        if (!may_stay(cdi, table, path) && unlink(path) < 0 && errno != ENOENT)
            return error_set_errno(err, "remove %s", path);
    }
    return 0;
}

static int check_due(const struct port *port, const char *claim_uid, struct error *err)
{
    if (!is_due(port) || !port->present || !text_equal(port->owner.resource_claim.uid, claim_uid))
        return error_set_code(err, REASON_NOT_OFFERED,
                              "FPGA device %s has changed since it was prepared", port->seen.id);
    return 0;
}

static int put_file(struct cdi *cdi, const struct port *port, const char *text, struct error *err)
{
    AUTO_FREE char *path = file_path(cdi, port);

    LOCK_SCOPE(&cdi->lock);
    AUTO_PORT_TABLE struct port_table now = broker_copy_table(cdi->node->broker);
    if (check_due(port_find(&now, port->seen.id), port->owner.resource_claim.uid, err) < 0)
        return -1;
    if (remove_stale_files(cdi, &now, err) < 0 ||
        file_make_directories(cdi->directory, 0755, err) < 0 ||
        file_replace(path, text, strlen(text), 0644, err) < 0) {
        err->code = REASON_NOT_OFFERED;
        return error_wrap(err, "tell the container runtime of FPGA device %s", port->seen.id);
    }
    return 0;
}

char *cdi_write(struct cdi *cdi, const char *port_id, const char *claim_uid, struct error *err)
{
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(cdi->node->broker);
    const struct port *port = port_find(&table, port_id);

    if (check_due(port, claim_uid, err) < 0 || handover_write_files(cdi->node, port, err) < 0)
        return NULL;

    /* Before the lock, since it looks into the store. */
    json_auto_t *description = describe(cdi->node, port);
    AUTO_FREE char *text = json_dumps(description, JSON_INDENT(2));
    AUTO_FREE char *name = device_name(port);
    return put_file(cdi, port, text, err) < 0 ? NULL : xasprintf(CDI_KIND "=%s", name);
}

static int sweep(struct cdi *cdi, struct error *err)
{
    LOCK_SCOPE(&cdi->lock);
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(cdi->node->broker);

    return remove_stale_files(cdi, &table, err);
}

/* Kubelet does not prepare a claim again when its file is lost, or its port has recovered. */
static int reconcile(const char *key, void *context, struct error *err)
{
    struct cdi *cdi = context;
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(cdi->node->broker);
    int result = sweep(cdi, err);

    (void)key;
    PORTS_EACH (port, &table) {
        AUTO_FREE char *path = file_path(cdi, port);

        if (!is_due(port) || !port->present || access(path, F_OK) == 0)
            continue;

        AUTO_FREE char *id = cdi_write(cdi, port->seen.id, port->owner.resource_claim.uid, err);
        result = id ? result : -1;
    }
    return result;
}

struct cdi *cdi_start(const struct node *node, const char *directory)
{
    struct cdi *cdi = xmalloc(sizeof *cdi);

    *cdi = (struct cdi){ node, directory, kube_queue_new("cdi"), PTHREAD_MUTEX_INITIALIZER };
    kube_queue_start(cdi->queue, 1, reconcile, cdi);
    return cdi;
}

void cdi_stop(struct cdi *cdi)
{
    kube_queue_free(cdi->queue);
    free(cdi);
}

void cdi_refresh(struct cdi *cdi)
{
    kube_queue_add(cdi->queue, cdi->directory);
}
