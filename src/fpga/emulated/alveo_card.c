/* Writes an emulated Alveo's tree, and the file with which its memory is cleared. */
#include "alveo.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/xclbin.h>

#include <unistd.h>

enum {
    CLEARING_FILE_SIZE = 4096
};

static int write_clearing_file(const char *root, const char *interface_id, struct error *err)
{
    AUTO_FREE char *folder = xasprintf("%s/opt/kubefpga", root);
    AUTO_FREE char *path = xasprintf("%s/%s.xclbin", folder, interface_id);
    AUTO_BUFFER struct buffer file = { 0 };
    struct emulated_bitstream bitstream = {
        .format = BITSTREAM_XCLBIN,
        .afu_id = ALVEO_CLEARING_UUID,
        .file_size = CLEARING_FILE_SIZE,
        .uses_all_banks = true,
    };

    TEXT_COPY(bitstream.interface_id, interface_id);
    if (emulate_bitstream(&bitstream, &file, err) < 0 ||
        file_make_directories(folder, 0755, err) < 0)
        return -1;
    return file_replace(path, file.data, file.length, 0644, err);
}

static int write_attributes(const char *function, int index, const struct emulated_card *card,
                            struct error *err)
{
    bool is_old = strlen(card->interface_id) == BITSTREAM_TIMESTAMP_DIGITS;
    AUTO_FREE char *timestamp =
        xasprintf("%llu", is_old ? strtoull(card->interface_id, NULL, 16) : 0);
    AUTO_FREE char *serial = xasprintf("EMULATED%04d", index);
    const struct emulated_file files[] = {
        { "ready", "0x1" },
        { "dev_offline", "0" },
        { "device_bad_state", "0" },
        { "nodma", "0" },
        { "interface_uuids", is_old ? "" : card->interface_id },
        { "kdsstat", ALVEO_IDLE_STATISTICS },
        { "link_width", "16" },
        { "link_width_max", "16" },
        { "rom.u.0/VBNV", card->shell },
        { "rom.u.0/timestamp", timestamp },
        { "xmc.u.1/serial_num", serial },
        { "xmc.u.1/xmc_fpga_temp", "45" },
        { "xmc.u.1/xmc_power", "30000000" },
        { "firewall.u.2/detected_status", "0" },
        { strstr(card->shell, "qdma") ? "dma.qdma.u.3/uevent" : "dma.xdma.u.3/uevent", "" },
        { 0 },
    };

    return emulated_write_files(function, files, err);
}

static int link_in(const char *function, const char *name, const char *target, struct error *err)
{
    AUTO_FREE char *link = xasprintf("%s/%s", function, name);

    return symlink(target, link) < 0 ? error_set_errno(err, "create %s", link) : 0;
}

int emulated_write_alveo(const char *root, const char *function, const char *controls, int index,
                         const struct emulated_card *card, struct error *err)
{
    int number = ALVEO_FIRST_RENDER_NODE + index;
    AUTO_FREE char *node = xasprintf("dev/dri/renderD%d", number);
    /* Containers see this folder, so the UUID is kept here. */
    AUTO_FREE char *afu_id = xasprintf("drm/renderD%d/afu_id", number);
    AUTO_FREE char *lock = xasprintf("drm/renderD%d/" EMULATED_LOCK, number);
    const struct emulated_file port[] = { { afu_id, card->afu_id }, { lock, "" }, { 0 } };

    if (write_clearing_file(root, card->interface_id, err) < 0 ||
        emulated_write_files(root, (struct emulated_file[]){ { node, "" }, { 0 } }, err) < 0 ||
        write_attributes(function, index, card, err) < 0 ||
        emulated_write_files(function, port, err) < 0 ||
        link_in(function, "xclbinuuid", afu_id, err) < 0 ||
        link_in(function, XOCL_EMULATED, controls, err) < 0)
        return -1;
    /* Scans go by this file, so they see the card whole or not at all. */
    return emulated_write_files(function, (struct emulated_file[]){ { "user_pf", "" }, { 0 } },
                                err);
}
