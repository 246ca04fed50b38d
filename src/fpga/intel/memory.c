/*
 * A card's own memory, which is a feature of its FME. The kernel's dfl-emif gives each bank the
 * files infN_init_done and infN_cal_fail, and infN_clear where the hardware can clear it, which no
 * OFS image can.
 */
#include "family.h"

#include <kubefpga/base/text.h>

#define BANKS "dfl*/inf[0-9]_init_done"
#define CLEARABLE_BANKS "dfl*/inf[0-9]_clear"
#define CALIBRATION_FAILURES "dfl*/inf[0-9]_cal_fail"

/* The FPGAs in a Xeon's package, by PCI device ID. They use the host's memory alone. */
static const char *const integrated_devices[] = { "0xbcbd", "0xbcc0" };

static bool is_integrated(const struct fpga_card *fme)
{
    struct attribute device;

    sysfs_read(fme->sysfs_path, INTEL_PCI_FUNCTION "device", &device);
    return TEXT_IS_AMONG(device.text, integrated_devices);
}

static size_t count_banks(const struct fpga_card *fme, const char *pattern)
{
    AUTO_GLOB glob_t files = sysfs_glob(fme->sysfs_path, pattern);

    return files.gl_pathc;
}

enum fpga_memory intel_read_memory(const struct fpga_port *port)
{
    const struct fpga_card *fme = &port->card;

    if (!fme->name[0])
        return FPGA_MEMORY_UNCLEARABLE;

    size_t banks = count_banks(fme, BANKS);

    if (banks > 0 && count_banks(fme, CLEARABLE_BANKS) == banks)
        return FPGA_MEMORY_CLEARABLE;
    /* A real card shows no bank under intel-fpga, without dfl-emif, or with some images. */
    if (banks == 0 && (fpga_is_emulated(port) || is_integrated(fme)))
        return FPGA_MEMORY_NONE;
    return FPGA_MEMORY_UNCLEARABLE;
}

int intel_check_memory(const struct fpga_port *port, struct error *err)
{
    AUTO_GLOB glob_t banks = sysfs_glob(port->card.sysfs_path, CALIBRATION_FAILURES);

    for (size_t i = 0; i < banks.gl_pathc; i++) {
        AUTO_FREE char *feature = sysfs_parent(banks.gl_pathv[i]);
        const char *name = basename(banks.gl_pathv[i]);

        if (sysfs_read_index(feature, name) == 1)
            return error_set(err,
                             "bank %c of the card's memory has failed its calibration; power-cycle "
                             "the node, and if it fails again, reseat or replace the card's memory",
                             name[strlen("inf")]);
    }
    return 0;
}

int intel_clear_memory(struct fpga_hold *hold, struct error *err)
{
    const struct fpga_port *port = &hold->port;
    AUTO_GLOB glob_t banks = sysfs_glob(port->card.sysfs_path, CLEARABLE_BANKS);

    if (banks.gl_pathc == 0 || banks.gl_pathc != count_banks(&port->card, BANKS))
        return error_set(err, "the kernel cannot clear the card's memory; see that dfl-emif is "
                              "loaded");
    for (size_t i = 0; i < banks.gl_pathc; i++) {
        AUTO_FREE char *feature = sysfs_parent(banks.gl_pathv[i]);

        if (sysfs_write(feature, basename(banks.gl_pathv[i]), "1") < 0)
            return error_set_errno(err, "clear the card's memory through %s", banks.gl_pathv[i]);
    }
    return 0;
}
