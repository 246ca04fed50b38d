#include "sriov.h"

#include "../pci.h"
#include "region_table.h"

#include <kubefpga/base/text.h>

#define AUTOPROBE "sriov_drivers_autoprobe"

static void note_bound_functions(const char *function, struct sriov_setup *setup)
{
    AUTO_GLOB glob_t links = sysfs_glob(function, "virtfn*/driver");

    setup->bound = xcalloc(links.gl_pathc + 1, sizeof *setup->bound);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        AUTO_FREE char *link = sysfs_parent(links.gl_pathv[i]);
        AUTO_FREE char *path = realpath(link, NULL);
        AUTO_FREE char *driver = realpath(links.gl_pathv[i], NULL);
        struct attribute override;

        if (!path || !driver)
            continue;

        struct virtual_function *noted = &setup->bound[setup->bound_count++];

        TEXT_COPY(noted->address, basename(path));
        TEXT_COPY(noted->driver, basename(driver));
        sysfs_read(path, "driver_override", &override);
        noted->has_override = text_equal(override.text, noted->driver);
    }
}

struct sriov_setup sriov_note(const struct reset_request *request)
{
    AUTO_FREE char *function = pci_function_path(request->root, request->card_id);
    struct sriov_setup setup = { .count = sysfs_read_index(function, "sriov_numvfs") };
    int total = sysfs_read_index(request->card->sysfs_path, "ports_num");
    bool may_have_ports = setup.count > 0 && !text_equal(pci_model_of(function).text, OFS_MODEL);

    /* A released port that no virtual function has is given back. Those of OFS have none. */
    for (int number = 0; number < total && number < INTEL_MAX_PORTS; number++)
        setup.was_released[number] = may_have_ports;
    for (size_t i = 0; i < request->port_count; i++) {
        const struct fpga_port *port = &request->ports[i];

        if (port->number >= 0 && port->number < INTEL_MAX_PORTS)
            setup.was_released[port->number] = intel_is_behind_virtual_function(port);
    }
    note_bound_functions(function, &setup);
    return setup;
}

int sriov_unbind(const struct reset_request *request, const struct sriov_setup *setup,
                 struct error *err)
{
    for (size_t i = 0; i < setup->bound_count; i++) {
        if (pci_unbind(request->root, setup->bound[i].address, err) < 0)
            return -1;
    }
    return 0;
}

static int release_ports(const struct reset_request *request, const struct sriov_setup *setup,
                         struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };

    if (fpga_scan(request->root, &scan, err) < 0)
        return -1;

    const struct fpga_card *fme = fpga_scan_find_card(&scan, request->card_id);

    for (int number = 0; fme && number < INTEL_MAX_PORTS; number++) {
        if (setup->was_released[number] && intel_release_port(fme, number, err) < 0)
            return -1;
    }
    return 0;
}

/* Left to itself the kernel would give each the card's driver, and so offer its port to pods. */
int sriov_add_unbound_functions(const char *root, const char *card_id, int count, struct error *err)
{
    AUTO_FREE char *function = pci_function_path(root, card_id);
    AUTO_FREE char *number = xasprintf("%d", count);
    struct attribute autoprobe;
    int result = 0;

    if (sysfs_read(function, AUTOPROBE, &autoprobe) < 0 ||
        sysfs_write(function, AUTOPROBE, "0") < 0)
        return error_set_errno(err, "turn off " AUTOPROBE);
    if (sysfs_write(function, "sriov_numvfs", number) < 0)
        result = error_set_errno(err, "write %s to sriov_numvfs", number);
    if (sysfs_write(function, AUTOPROBE, autoprobe.text) < 0)
        result = error_set_errno(err, "put back " AUTOPROBE);
    return result;
}

static int bind_as_before(const char *root, const struct virtual_function *noted, struct error *err)
{
    if (noted->has_override && pci_override_driver(root, noted->address, noted->driver, err) < 0)
        return -1;
    return pci_bind(root, noted->address, noted->driver, err);
}

int sriov_restore(const struct reset_request *request, const struct sriov_setup *setup,
                  struct error *err)
{
    if (release_ports(request, setup, err) < 0 ||
        (setup->count > 0 &&
         sriov_add_unbound_functions(request->root, request->card_id, setup->count, err) < 0))
        return -1;
    for (size_t i = 0; i < setup->bound_count; i++) {
        if (bind_as_before(request->root, &setup->bound[i], err) < 0)
            return -1;
    }
    return 0;
}
