/*
 * The real driver. Its ioctls were numbered anew in 2.15, so that the old load is now a write to
 * the card's memory. Hence the version alone picks the numbers, and none is ever tried.
 */
#include "xocl.h"

#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/xclbin.h>

#include <errno.h>
#include <sys/ioctl.h>

enum {
    DRM_TYPE = 'd',
    FORCE_LOAD = 1, /* or the driver skips a file whose UUID the card has, whatever it holds */
};

struct load_argument {
    const void *file;
    int32_t kernels_size;
    const void *kernels;
    uint32_t slot_size;
    uint32_t scheduler_bits;
    uint32_t flags;
};

struct write_argument {
    uint32_t address_space;
    uint32_t padding;
    uint64_t address;
    uint64_t size;
    uint64_t bytes;
};

/* Of XRT 2, newest first. Before the last, the load took other structures. */
static const struct generation {
    unsigned long first_minor;
    unsigned write_memory;
    unsigned load;
    unsigned hot_reset;
} generations[] = {
    { 15, 0x4f, 0x54, 0x55 },
    { 12, 0x4b, 0x4f, 0x50 },
};

static const struct generation *find_generation(const char *root, struct error *err)
{
    struct attribute version;

    sysfs_read(root, "sys/module/xocl/version", &version);
    version.text[strcspn(version.text, ",")] = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(generations); i++) {
        if (text_matches(version.text, "^2\\.[0-9]{1,3}(\\.|$)") &&
            strtoul(version.text + strlen("2."), NULL, 10) >= generations[i].first_minor)
            return &generations[i];
    }
    error_set(err,
              "the driver xocl has version %.20s, whose ioctls kubefpga does not know; install XRT "
              "2.12 (2021.2) or a later 2.x",
              version.text[0] ? version.text : "unknown");
    return NULL;
}

int xocl_check_version(const char *root, struct error *err)
{
    return find_generation(root, err) ? 0 : -1;
}

/* The module cannot be replaced while the hold has its node open. NULL with errno on failure. */
static const struct generation *generation_of(const struct fpga_hold *hold)
{
    AUTO_FREE char *root = xocl_root_of(&hold->port);
    const struct generation *generation = find_generation(root, &(struct error){ 0 });

    errno = ENOTTY;
    return generation;
}

static int load(const struct fpga_hold *hold, const struct bitstream *bitstream)
{
    const struct generation *generation = generation_of(hold);
    AUTO_BUFFER struct buffer kernels = { 0 };
    struct load_argument argument;

    if (!generation)
        return -1;
    xclbin_append_kernel_buffer(bitstream->xclbin, &kernels);
    /* A later driver may give the padding a meaning. */
    memset(&argument, 0, sizeof argument);
    argument.file = bitstream->payload;
    argument.kernels_size = (int32_t)kernels.length;
    argument.kernels = kernels.data;
    argument.slot_size = xclbin_slot_size(bitstream->xclbin);
    argument.scheduler_bits = xclbin_scheduler_bits(bitstream->xclbin);
    argument.flags = FORCE_LOAD;
    return ioctl(hold->fds[0], _IOWR(DRM_TYPE, generation->load, argument), &argument) < 0 ? -1 : 0;
}

static int write_memory(const struct fpga_hold *hold, uint64_t address, const void *bytes,
                        size_t size)
{
    const struct generation *generation = generation_of(hold);
    struct write_argument argument = { .address = address,
                                       .size = size,
                                       .bytes = (uintptr_t)bytes };

    if (!generation)
        return -1;
    return ioctl(hold->fds[0], _IOWR(DRM_TYPE, generation->write_memory, argument), &argument) < 0
               ? -1
               : 0;
}

static int begin_reset(const struct fpga_hold *hold)
{
    const struct generation *generation = generation_of(hold);

    return generation ? ioctl(hold->fds[0], _IO(DRM_TYPE, generation->hot_reset), NULL) : -1;
}

static const struct xocl_calls calls = {
    .load = load,
    .write_memory = write_memory,
    .begin_reset = begin_reset,
};

const struct fpga_driver xocl_driver = {
    .name = "xocl",
    .variant = &calls,
    .scan = xocl_scan,
    .describe_access = xocl_describe_access,
    .hold = xocl_hold,
    XOCL_OPERATIONS,
};
