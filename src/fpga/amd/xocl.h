/*
 * AMD's Alveo cards under XRT's driver xocl. A card is one port: its user PCI function, whose
 * folder is the port's sysfs_path. The management function is never opened.
 */
#pragma once

#include "../driver.h"

#include <kubefpga/base/sysfs.h>

/* In the folder of a user function: what makes its card an emulated one. */
#define XOCL_EMULATED "emulated"

/* How kdsstat begins while the card is being loaded, when xclbinuuid is empty too. */
#define XOCL_LOADING "unable to give xclbin id"

/* What the kernel does for a real card. Those without `err` fail with -1 and errno. */
struct xocl_calls {
    /* Optional: before the function's folder is read. */
    void (*catch_up)(const struct fpga_port *port);
    int (*load)(const struct fpga_hold *hold, const struct bitstream *bitstream);
    int (*write_memory)(const struct fpga_hold *hold, uint64_t address, const void *bytes,
                        size_t size);
    int (*begin_reset)(const struct fpga_hold *hold);
};

static inline const struct xocl_calls *xocl_calls_of(const struct fpga_port *port)
{
    return port->driver->variant;
}

/* discover.c */
int xocl_scan(const struct fpga_driver *driver, const char *root, struct fpga_scan *scan,
              struct error *err);
char *xocl_root_of(const struct fpga_port *port); /* the caller frees it */

/* state.c */
void xocl_read_state(const char *root, struct fpga_port *port);
int xocl_identify(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE], struct error *err);
bool xocl_is_offline(const struct fpga_port *port); /* as during a reset */
bool xocl_is_ready(const struct fpga_port *port);   /* its management side answers */

/* Fails for a kind of card that we leave alone. */
int xocl_check_supported(const struct fpga_shell *shell, struct error *err);

/* Fails unless the card can be loaded at all. */
int xocl_read_shell(const struct fpga_port *port, struct fpga_shell *shell,
                    char interface_id[BITSTREAM_ID_SIZE], struct error *err);

/* load.c */
struct fpga_access xocl_describe_access(const struct fpga_port *port, bool manage_card);
int xocl_check_fit(const struct fpga_port *port, const struct bitstream *bitstream,
                   struct error *err);
int xocl_load(struct fpga_hold *hold, const struct bitstream *bitstream, struct error *err);
int xocl_reset(const struct reset_request *request, struct error *err);

/* memory.c */
enum fpga_memory xocl_read_memory(const char *root, const struct fpga_port *port);
int xocl_clear_memory(struct fpga_hold *hold, struct error *err);

/* hold.c */
int xocl_hold(struct fpga_hold *hold, struct error *err);

/* ioctl.c. Fails, with the remedy, unless we know the ioctls of the driver under `root`. */
int xocl_check_version(const char *root, struct error *err);

/* What the real driver and the emulated one share. */
#define XOCL_OPERATIONS                                                                            \
    .vendor = "amd", .identify = xocl_identify, .check_fit = xocl_check_fit, .load = xocl_load,    \
    .clear_memory = xocl_clear_memory, .reset = xocl_reset
