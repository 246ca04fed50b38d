/* Writes an emulated card's tree, in the layout of the DFL driver. An Alveo has only the empty
 * region of that, for its index and its controls. */
#include <kubefpga/fpga/emulated.h>

#include "alveo.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <regex.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

/* What the card was made with. It is written last, so it also says that the tree is whole. */
#define DESCRIPTION EMULATED_CONTROLS "/description"

enum {
    FIRST_BUS = 5,
    FIRST_ROOT_PORT = 2,
    FUNCTIONS_PER_DEVICE = 8,
};

struct site {
    const char *root;
    const char *pci_path;
    const char *function;
    const char *region;
    int index;
};

bool emulate_is_pci_path(const char *path)
{
    regex_t form;

    if (regcomp(&form,
                "^pci[0-9a-f]{4}:[0-9a-f]{2}(/[0-9a-f]{4}:[0-9a-f]{2}:[01][0-9a-f]\\.[0-7])"
                "{1,16}$",
                REG_EXTENDED | REG_NOSUB) != 0)
        return false;

    bool matches = regexec(&form, path, 0, NULL, 0) == 0;

    regfree(&form);
    return matches;
}

int emulated_write_files(const char *directory, const struct emulated_file *files,
                         struct error *err)
{
    for (const struct emulated_file *file = files; file->name; file++) {
        AUTO_FREE char *path = xasprintf("%s/%s", directory, file->name);
        AUTO_FREE char *parent = sysfs_parent(path);
        AUTO_FREE char *line = xasprintf("%s%s", file->text, file->text[0] ? "\n" : "");

        if (file_make_directories(parent, 0755, err) < 0)
            return -1;

        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

        if (fd < 0 || file_write_all(fd, line, strlen(line)) < 0)
            return error_set_errno(err, "write %s", path);
    }
    return 0;
}

int emulated_link(const char *target, const char *link, struct error *err)
{
    AUTO_FREE char *parent = sysfs_parent(link);

    if (file_make_directories(parent, 0755, err) < 0)
        return -1;
    if (symlink(target, link) < 0 && errno != EEXIST)
        return error_set_errno(err, "create %s", link);
    return 0;
}

static char *bus_link(const char *root, const char *function)
{
    return xasprintf("%s/sys/bus/pci/devices/%s", root, basename(function));
}

static char *class_link(const struct site *site)
{
    return xasprintf("%s/sys/class/fpga_region/region%d", site->root, site->index);
}

/* The card's own function, and each bridge above it that is not there yet. */
static int write_pci_functions(const struct site *site, const struct emulated_card *card,
                               struct error *err)
{
    AUTO_FREE char *node = xasprintf("%d", card->numa_node);
    const char *vendor = card->shell ? "0x10ee" : "0x8086";
    const char *device = card->shell ? "0x505d" : "0x09c4";
    AUTO_FREE char *path = xstrdup(site->pci_path);

    for (bool is_card = true; strchr(path, '/'); is_card = false) {
        AUTO_FREE char *function = xasprintf("%s/sys/devices/%s", site->root, path);
        AUTO_FREE char *target = xasprintf("../../../devices/%s", path);
        AUTO_FREE char *link = bus_link(site->root, path);
        const struct emulated_file files[] = {
            { "class", is_card ? "0x120000" : "0x060400" },
            { "vendor", is_card ? vendor : "0x8086" },
            { "device", is_card ? device : "0x2030" },
            { "numa_node", node },
            { 0 },
        };

        if ((is_card || !sysfs_exists(function, "class")) &&
            emulated_write_files(function, files, err) < 0)
            return -1;
        if (emulated_link(target, link, err) < 0)
            return -1;
        *strrchr(path, '/') = '\0';
    }
    return 0;
}

/* An empty file stands for the device node. */
static int write_device(const struct site *site, const char *name,
                        const struct emulated_file *files, struct error *err)
{
    AUTO_FREE char *directory = xasprintf("%s/%s", site->region, name);
    AUTO_FREE char *node = xasprintf("dev/%s", name);

    if (emulated_write_files(directory, files, err) < 0)
        return -1;
    return emulated_write_files(site->root, (const struct emulated_file[]){ { node, "" }, { 0 } },
                                err);
}

static int write_fme(const struct site *site, const struct emulated_card *card, struct error *err)
{
    AUTO_FREE char *name = xasprintf("dfl-fme.%d", site->index);
    AUTO_FREE char *ports = xasprintf("%d", card->ports);
    const struct emulated_file files[] = {
        { "ports_num", ports },
        { "dfl-fme-region.0/fpga_region/region0/compat_id", card->interface_id },
        { "dfl-fme-mgr.0/fpga_manager/fpga0/state", "unknown" },
        { "dfl-fme-mgr.0/fpga_manager/fpga0/status", "" },
        { "hwmon/hwmon0/temp1_input", "45000" },
        { "hwmon/hwmon0/temp1_max", "90000" },
        { "hwmon/hwmon0/temp1_crit", "100000" },
        { "hwmon/hwmon1/power1_input", "30000000" },
        { "errors/fme_errors", "0x0" },
        { "errors/pcie0_errors", "0x0" },
        { "errors/pcie1_errors", "0x0" },
        { "errors/nonfatal_errors", "0x0" },
        { "errors/catfatal_errors", "0x0" },
        { EMULATED_LOCK, "" },
        { 0 },
    };

    return write_device(site, name, files, err);
}

static int write_port(const struct site *site, int number, const char *afu_id, struct error *err)
{
    AUTO_FREE char *name = xasprintf("dfl-port.%d", site->index * EMULATE_MAX_PORTS + number);
    AUTO_FREE char *id = xasprintf("%d", number);
    const struct emulated_file files[] = {
        { "id", id },
        { "afu_id", afu_id },
        { "power_state", "0x0" },
        { "dfl_dev.1/feature_rev", "1" },
        { "dfl_dev.1/userclk/frequency", "156250 312500" },
        { "errors/errors", "0x0" },
        { EMULATED_LOCK, "" },
        { 0 },
    };

    return write_device(site, name, files, err);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

int emulated_remove(const char *folder, struct error *err)
{
    if (nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) != 0)
        return error_set_errno(err, "remove %s", folder);
    return 0;
}

/* Removes the PCI function of the emulated card at `region`, if there is one. */
static int remove_card(const struct site *site, const char *region, struct error *err)
{
    if (access(region, F_OK) < 0)
        return 0;
    if (!sysfs_exists(region, EMULATED_CONTROLS))
        return error_set(err, "%s is a card that is not emulated; choose another index", region);

    AUTO_FREE char *class_folder = sysfs_parent(region);
    AUTO_FREE char *function = sysfs_parent(class_folder);
    AUTO_FREE char *from_bus = bus_link(site->root, function);
    AUTO_FREE char *from_class = class_link(site);

    unlink(from_class);
    unlink(from_bus);
    if (emulated_remove_ofs(site->root, function, err) < 0)
        return -1;
    return emulated_remove(function, err);
}

static int check_address_is_free(const struct site *site, struct error *err)
{
    AUTO_FREE char *link = bus_link(site->root, site->function);
    AUTO_FREE char *owner = realpath(link, NULL);
    AUTO_FREE char *region = xasprintf("fpga_region/region%d", site->index);
    const char *occupant = owner ? owner : site->function;

    if (access(occupant, F_OK) == 0 && !sysfs_exists(occupant, region))
        return error_set(err, "the PCI address %s is taken by %s", basename(link), occupant);
    return 0;
}

static int write_devices(const struct site *site, const struct emulated_card *card,
                         struct error *err)
{
    AUTO_FREE char *controls = xasprintf("fpga_region/region%d/" EMULATED_CONTROLS, site->index);

    if (card->shell)
        return emulated_write_alveo(site->root, site->function, controls, site->index, card, err);
    if (write_fme(site, card, err) < 0)
        return -1;
    for (int number = 0; number < card->ports; number++) {
        if (write_port(site, number, card->afu_id, err) < 0)
            return -1;
    }

    AUTO_FREE char *fme = xasprintf("%s/dfl-fme.%d", site->region, site->index);

    return card->is_ofs ? emulated_write_ofs(site->root, site->function, fme, site->index, err) : 0;
}

static int build_card(const struct site *site, const struct emulated_card *card,
                      const char *description, struct error *err)
{
    AUTO_FREE char *link = class_link(site);
    AUTO_FREE char *former = realpath(link, NULL);
    const struct emulated_file controls[] = {
        { EMULATED_CONTROLS "/" EMULATED_LOG, "" },
        { EMULATED_CONTROLS "/" EMULATED_RESET_LOG, "" },
        { EMULATED_CONTROLS "/" EMULATED_FAIL_NEXT, "" },
        { EMULATED_CONTROLS "/" EMULATED_FAIL_ALWAYS, "" },
        { 0 },
    };

    if (check_address_is_free(site, err) < 0 || (former && remove_card(site, former, err) < 0) ||
        remove_card(site, site->region, err) < 0)
        return -1;
    if (emulated_write_files(site->region, controls, err) < 0 ||
        write_pci_functions(site, card, err) < 0 || write_devices(site, card, err) < 0)
        return -1;
    return emulated_write_files(
        site->region, (const struct emulated_file[]){ { DESCRIPTION, description }, { 0 } }, err);
}

static int ensure_card(const struct site *site, const struct emulated_card *card, struct error *err)
{
    AUTO_FREE char *description = xasprintf(
        "interface=%s ports=%d numa=%d%s%s%s", card->interface_id, card->ports, card->numa_node,
        card->shell ? " shell=" : "", card->shell ?: "", card->is_ofs ? " ofs" : "");
    AUTO_FREE char *load_time = xasprintf("%" PRId64, card->load_time_ms);
    AUTO_FREE char *link = class_link(site);
    AUTO_FREE char *target =
        xasprintf("../../devices/%s/fpga_region/region%d", site->pci_path, site->index);
    const struct emulated_file settings[] = {
        { EMULATED_CONTROLS "/" EMULATED_LOAD_TIME, load_time }, { 0 }
    };
    struct attribute existing;
    bool exists = sysfs_read(site->region, DESCRIPTION, &existing) == 0 &&
                  text_equal(existing.text, description);

    if (!exists && build_card(site, card, description, err) < 0)
        return -1;
    if (emulated_write_files(site->region, settings, err) < 0)
        return -1;
    /* Scans go by this link, so they see the card whole or not at all. */
    return emulated_link(target, link, err);
}

/* A node keeps an index taken while its card has vanished from sys/class. */
static int lowest_free_index(const char *root, struct error *err)
{
    for (int index = 0; index < EMULATE_MAX_CARDS; index++) {
        AUTO_FREE char *node = xasprintf("dev/dfl-fme.%d", index);
        AUTO_FREE char *render_node =
            xasprintf("dev/dri/renderD%d", ALVEO_FIRST_RENDER_NODE + index);

        if (!sysfs_exists(root, node) && !sysfs_exists(root, render_node))
            return index;
    }
    return error_set(err, "%s has %d cards already", root, EMULATE_MAX_CARDS);
}

static char *default_pci_path(int index, const struct emulated_card *card)
{
    return xasprintf("pci0000:00/0000:00:%02x.%d/0000:%02x:00.%d",
                     FIRST_ROOT_PORT + index / FUNCTIONS_PER_DEVICE, index % FUNCTIONS_PER_DEVICE,
                     FIRST_BUS + index, card->shell ? 1 : 0);
}

int emulate_card(const char *root, const struct emulated_card *card,
                 char pci_address[FPGA_NAME_SIZE], struct error *err)
{
    if (file_make_directories(root, 0755, err) < 0)
        return -1;

    /* Cards that are added at the same moment must not take one index. */
    AUTO_CLOSE int lock = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return error_set_errno(err, "lock %s", root);

    int index = card->index >= 0 ? card->index : lowest_free_index(root, err);

    if (index < 0)
        return -1;

    AUTO_FREE char *pci_path =
        card->pci_path ? xstrdup(card->pci_path) : default_pci_path(index, card);
    AUTO_FREE char *function = xasprintf("%s/sys/devices/%s", root, pci_path);
    AUTO_FREE char *region = xasprintf("%s/fpga_region/region%d", function, index);

    text_copy(pci_address, FPGA_NAME_SIZE, basename(pci_path));
    return ensure_card(&(struct site){ root, pci_path, function, region, index }, card, err);
}
