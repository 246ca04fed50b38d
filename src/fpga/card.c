/* What is the same for every driver, and the order of a load: check, load, read back. */
#include "driver.h"
#include "pci.h"

#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/xclbin.h>

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

const struct fpga_driver *const fpga_drivers[] = {
    &dfl_driver, &intel_fpga_driver, &xocl_driver, &emulated_driver, &emulated_alveo_driver, NULL,
};

const char *fpga_driver_name(const struct fpga_driver *driver)
{
    return driver->name;
}

const char *fpga_driver_vendor(const struct fpga_driver *driver)
{
    return driver->vendor;
}

bool fpga_is_emulated(const struct fpga_port *port)
{
    return port->driver->emulated;
}

const char *fpga_iommu_problem(enum fpga_iommu iommu)
{
    switch (iommu) {
    case FPGA_IOMMU_MISSING:
        return "the port is behind no IOMMU, so its function can reach all of the node's memory; "
               "turn on VT-d or AMD-Vi in the firmware, and boot with intel_iommu=on";
    case FPGA_IOMMU_IDENTITY:
        return "the port's IOMMU group is of type identity, so its function can reach all of the "
               "node's memory; boot with iommu.passthrough=0 and without iommu=pt";
    case FPGA_IOMMU_UNKNOWN:
        return "the kernel does not show that the port's IOMMU group translates, so its function "
               "may reach all of the node's memory; use Linux 5.3 or later";
    case FPGA_IOMMU_NOT_NEEDED:
    case FPGA_IOMMU_TRANSLATING:
        break;
    }
    return NULL;
}

enum fpga_iommu driver_read_iommu(const struct fpga_driver *driver, const char *function_path)
{
    struct attribute type;

    if (!sysfs_exists(function_path, "iommu_group"))
        return driver->emulated ? FPGA_IOMMU_NOT_NEEDED : FPGA_IOMMU_MISSING;
    sysfs_read(function_path, "iommu_group/type", &type);
    if (text_equal(type.text, "DMA") || text_equal(type.text, "DMA-FQ"))
        return FPGA_IOMMU_TRANSLATING;
    return text_equal(type.text, "identity") ? FPGA_IOMMU_IDENTITY : FPGA_IOMMU_UNKNOWN;
}

static int compare_ports(const void *left, const void *right)
{
    const struct fpga_port *a = left;
    const struct fpga_port *b = right;
    int order = strcmp(a->pci_address, b->pci_address);

    return order != 0 ? order
                      : strverscmp(a->id + strlen(a->pci_address), b->id + strlen(b->pci_address));
}

static int compare_cards(const void *left, const void *right)
{
    return strcmp(((const struct fpga_card *)left)->id, ((const struct fpga_card *)right)->id);
}

/* A port's path leads from its root complex to or through its PCI function. */
static void read_pci_identity(struct fpga_port *port)
{
    AUTO_FREE char *step = xasprintf("/%s/", port->pci_address);
    AUTO_FREE char *whole = xasprintf("%s/", port->sysfs_path);
    const char *top = strstr(whole, "/sys/devices/pci");
    const char *function = top ? strstr(top, step) : NULL;

    if (!function)
        return;
    top += strlen("/sys/devices/");
    snprintf(port->pcie_root, sizeof port->pcie_root, "%.*s", (int)strcspn(top, "/"), top);

    AUTO_FREE char *path = xstrndup(whole, function - whole + strlen(step));

    TEXT_COPY(port->model, pci_model_of(path).text);
}

int fpga_scan(const char *root, struct fpga_scan *scan, struct error *err)
{
    AUTO_FREE char *prefix = xstrdup(root);

    while (text_ends_with(prefix, "/"))
        prefix[strlen(prefix) - 1] = '\0';
    fpga_scan_release(scan);
    sysfs_take_shortage();
    for (const struct fpga_driver *const *driver = fpga_drivers; *driver; driver++) {
        if ((*driver)->scan(*driver, prefix, scan, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < scan->port_count; i++)
        read_pci_identity(&scan->ports[i]);
    errno = sysfs_take_shortage();
    if (errno != 0)
        return error_set_errno(err, "read %s/sys", prefix);

    if (scan->ports)
        qsort(scan->ports, scan->port_count, sizeof *scan->ports, compare_ports);
    if (scan->cards)
        qsort(scan->cards, scan->card_count, sizeof *scan->cards, compare_cards);
    return 0;
}

void fpga_scan_release(struct fpga_scan *scan)
{
    free(scan->ports);
    free(scan->cards);
    *scan = (struct fpga_scan){ 0 };
}

/* A path may be a link to the node, such as those in /dev/char. */
static bool names_device(const char *given, const char *kernel_name)
{
    AUTO_FREE char *resolved = strchr(given, '/') ? realpath(given, NULL) : NULL;

    return kernel_name[0] && text_equal(basename(resolved ? resolved : given), kernel_name);
}

const struct fpga_port *fpga_scan_find_port(const struct fpga_scan *scan, const char *name)
{
    for (size_t i = 0; i < scan->port_count; i++) {
        if (strcasecmp(scan->ports[i].id, name) == 0 || names_device(name, scan->ports[i].name))
            return &scan->ports[i];
    }
    return NULL;
}

const struct fpga_card *fpga_scan_find_card(const struct fpga_scan *scan, const char *name)
{
    for (size_t i = 0; i < scan->card_count; i++) {
        const struct fpga_card *card = &scan->cards[i];

        if (strcasecmp(card->id, name) == 0 || names_device(name, card->name))
            return card;
    }
    return NULL;
}

int fpga_identify(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE], struct error *err)
{
    return port->driver->identify(port, afu_id, err);
}

int fpga_identify_held(struct fpga_hold *hold, char afu_id[BITSTREAM_ID_SIZE], struct error *err)
{
    const struct fpga_port *port = &hold->port;

    if (fpga_identify(port, afu_id, err) < 0)
        return -1;
    return port->hides_function ? port->driver->read_hidden_function(hold, afu_id, err) : 0;
}

struct fpga_access fpga_describe_access(const struct fpga_port *port, bool manage_card)
{
    return port->driver->describe_access(port, manage_card);
}

int driver_explain_open_failure(const char *node_path, struct error *err)
{
    int code = errno;

    switch (code) {
    case EBUSY:
        return error_set_code(err, code, "%s is in use: another process has it open", node_path);
    case ENOENT:
        return error_set_code(err, code, "%s does not exist; a container needs the host's /dev",
                              node_path);
    case EACCES:
    case EPERM:
        return error_set_code(err, code,
                              "no permission to open %s; that takes root, and in a "
                              "container privilege",
                              node_path);
    default:
        return error_set_errno(err, "open %s", node_path);
    }
}

struct fpga_hold *fpga_hold(const struct fpga_port *port, struct error *err)
{
    AUTO(fpga_release) struct fpga_hold *hold = xcalloc(1, sizeof *hold);

    hold->port = *port;
    return port->driver->hold(hold, err) < 0 ? NULL : STEAL(hold);
}

void fpga_release(struct fpga_hold *hold)
{
    if (hold && hold->fd_count > 0 && hold->port.driver->release)
        hold->port.driver->release(hold);
    for (size_t i = 0; hold && i < hold->fd_count; i++)
        close(hold->fds[i]);
    free(hold);
}

int fpga_check_released(const struct fpga_port *port, struct error *err)
{
    char afu_id[BITSTREAM_ID_SIZE];
    struct error silence = { 0 };

    if (fpga_identify(port, afu_id, &silence) == 0 || silence.code != ESHUTDOWN)
        return 0;
    *err = silence;
    return error_wrap(err, "on closing the port");
}

int driver_blame(enum fpga_load_failure failure, struct error *err)
{
    err->code = failure;
    return -1;
}

int driver_advise_reset(const struct fpga_port *port, struct error *err)
{
    const struct error cause = *err;

    return error_set_code(err, cause.code, "%s; the card needs a reset (" FPGA_RESET_COMMAND ")",
                          cause.text, port->card.id[0] ? port->card.id : port->pci_address);
}

/* Anywhere in the payload, since signing puts blocks before it. */
static bool has_emulated_payload(const struct bitstream *bitstream)
{
    return memmem(bitstream->payload, bitstream->payload_size, EMULATED_PAYLOAD_MARK,
                  strlen(EMULATED_PAYLOAD_MARK)) != NULL;
}

static int check_interface(const struct fpga_port *port, const struct bitstream *bitstream,
                           struct error *err)
{
    char interface_id[BITSTREAM_ID_SIZE];

    /* The kernel does not check the interface ID, and the scan's may be stale. */
    if (port->driver->check_load(port, interface_id, err) < 0)
        return -1;
    if (bitstream->xclbin) {
        xclbin_refuse_on_intel(bitstream, interface_id, err);
        return driver_blame(FPGA_LOAD_REFUSED, err);
    }
    if (!text_equal(interface_id, bitstream->interface_id))
        return error_set_code(err, FPGA_LOAD_REFUSED,
                              "the bitstream is for interface %s, but the card has interface %s; "
                              "use a build for that one",
                              bitstream->interface_id, interface_id);
    return 0;
}

int fpga_check_load(const struct fpga_port *port, const struct bitstream *bitstream,
                    struct error *err)
{
    char afu_id[BITSTREAM_ID_SIZE];

    if (!fpga_is_emulated(port) && has_emulated_payload(bitstream))
        return error_set_code(err, FPGA_LOAD_REFUSED,
                              "the bitstream is for emulated cards, and would disable this real "
                              "one; use a build from the card's own tools");
    if (port->needs_reset || port->memory_has_failed)
        return error_set_code(err, FPGA_LOAD_CARD_FAULT, "%s", port->reason);
    if ((port->driver->check_fit ?: check_interface)(port, bitstream, err) < 0)
        return -1;
    if (fpga_identify(port, afu_id, err) == 0)
        return 0;
    /* The port must show its AFU ID, or no load could be confirmed. */
    return driver_blame(FPGA_LOAD_CARD_FAULT, err);
}

int fpga_load(struct fpga_hold *hold, const struct bitstream *bitstream, struct error *err)
{
    const struct fpga_port *port = &hold->port;
    char afu_id[BITSTREAM_ID_SIZE];

    if (fpga_check_load(port, bitstream, err) < 0 || port->driver->load(hold, bitstream, err) < 0) {
        if (err->code == FPGA_LOAD_REFUSED)
            fpga_restore_clocks(hold);
        return -1;
    }
    if (fpga_identify_held(hold, afu_id, err) < 0) {
        error_wrap(err, "after the load");
        return driver_blame(FPGA_LOAD_CARD_FAULT, err);
    }
    if (!text_equal(afu_id, bitstream->afu_id))
        return error_set_code(err, FPGA_LOAD_FILE_FAULT,
                              "after the load the port shows AFU ID %s, not the %s that the file "
                              "declares; package the file again with its accelerator's own ID",
                              afu_id, bitstream->afu_id);
    return 0;
}

int fpga_clear_memory(struct fpga_hold *hold, struct error *err)
{
    return hold->port.driver->clear_memory(hold, err);
}
