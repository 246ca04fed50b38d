/* An emulated card's reset. As on a real one, the whole card leaves sys/class and comes back. */
#include "controls.h"

#include "../pci.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <unistd.h>

#define MMIO_TIMEOUT "0x80"
#define REGION_PATTERN "fpga_region/region*/" EMULATED_CONTROLS

bool emulated_can_bind(const struct fpga_driver *driver, const char *function_path)
{
    AUTO_GLOB glob_t found = sysfs_glob(function_path, REGION_PATTERN);

    (void)driver;
    return found.gl_pathc > 0;
}

/* An OFS port's reset ends the blocking of its traffic. The error that caused it stays. */
static int unblock_port(const char *path)
{
    uint64_t errors = 0;

    sysfs_read_bits(path, "errors/errors", &errors);
    return errors == UINT64_MAX ? emulated_write(path, "errors/errors", MMIO_TIMEOUT) : 0;
}

/* On OFS, what a failed load has left of a function stays silent until the next load. */
static int revive_port(const char *path)
{
    struct attribute afu_id;
    AUTO_FREE char *kept = xasprintf("%s/" EMULATED_KEPT_AFU_ID, path);
    bool is_ofs = sysfs_exists(path, INTEL_PCI_FUNCTION "sriov_totalvfs");
    const char *destroyed = is_ofs ? DEAD_ID : FPGA_BLANK_ID;

    if (is_ofs && unblock_port(path) < 0)
        return -1;
    if (sysfs_read(path, "afu_id", &afu_id) < 0 || afu_id.text[0])
        return 0;
    sysfs_read(path, EMULATED_KEPT_AFU_ID, &afu_id);
    unlink(kept);
    return emulated_write(path, "afu_id", afu_id.text[0] ? afu_id.text : destroyed);
}

static int revive_card(const char *region, const char *controls)
{
    AUTO_GLOB glob_t fmes = sysfs_glob(region, dfl_layout.fme_pattern);
    AUTO_GLOB glob_t ports = sysfs_glob(region, dfl_layout.port_pattern);

    if (fmes.gl_pathc == 0 || emulated_is_set(controls, EMULATED_FAIL_RESET))
        return 0;
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        if (revive_port(ports.gl_pathv[i]) < 0)
            return -1;
    }
    if (emulated_write(fmes.gl_pathv[0], "errors/catfatal_errors", "0x0") < 0 ||
        emulated_write_manager(fmes.gl_pathv[0], "status", "") < 0)
        return -1;
    return emulated_write_manager(fmes.gl_pathv[0], "state", "unknown");
}

static int bind_again(const struct reset_request *request, struct error *err)
{
    AUTO_FREE char *sys = xasprintf("%s/sys", request->root);
    AUTO_FREE char *pattern = xasprintf("bus/pci/devices/%s/" REGION_PATTERN, request->card_id);
    AUTO_GLOB glob_t found = sysfs_glob(sys, pattern);
    AUTO_FREE char *controls = found.gl_pathc > 0 ? realpath(found.gl_pathv[0], NULL) : NULL;
    AUTO_FREE char *resolved_sys = realpath(sys, NULL);

    if (!controls || !resolved_sys || !text_starts_with(controls, resolved_sys))
        return error_set(err, "the card is not in %s/bus/pci/devices", sys);

    AUTO_FREE char *card = pci_function_path(request->root, request->card_id);
    AUTO_FREE char *region = sysfs_parent(controls);
    AUTO_FREE char *link = xasprintf("%s/class/fpga_region/%s", sys, basename(region));
    AUTO_FREE char *target = xasprintf("../..%s", region + strlen(resolved_sys));

    if ((unlink(link) < 0 && errno != ENOENT) || emulated_log(controls, EMULATED_RESET_LOG, "") < 0)
        return error_set_errno(err, "take away %s", link);
    if (emulated_remove_functions(request->root, card, err) < 0)
        return -1;
    emulated_take_time(controls, EMULATED_RESET_TIME);
    /* The driver finds nothing on a card that reads as all ones. */
    if (emulated_is_set(controls, EMULATED_DEAD))
        return 0;
    if (revive_card(region, controls) < 0 || symlink(target, link) < 0)
        return error_set_errno(err, "bring back %s", link);
    return 0;
}

/* A lock, unlike an open device, can be kept while the card is away. */
int emulated_reset(const struct reset_request *request, struct error *err)
{
    AUTO_CLOSE int fme = request->card ? emulated_lock(request->card->sysfs_path) : -1;
    AUTO_FREE int *ports = xcalloc(request->port_count + 1, sizeof *ports);
    AUTO_HELD_GROUPS struct held_groups groups = { 0 };
    size_t held = 0;

    if (request->card && fme < 0)
        return driver_explain_open_failure(request->card->node_path, err);
    if (vfio_hold_card(&emulated_vfio, request->root, request->card_id, &groups, err) < 0)
        return -1;
    while (held < request->port_count &&
           (ports[held] = emulated_lock(request->ports[held].sysfs_path)) >= 0)
        held++;

    int result = held < request->port_count
                     ? driver_explain_open_failure(request->ports[held].node_path, err)
                     : bind_again(request, err);

    while (held > 0)
        close(ports[--held]);
    return result;
}
