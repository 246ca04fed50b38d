/*
 * AMD's xclbin files: what one describes, whether it fits a card, and what the driver needs with
 * it. An opened bitstream owns its description, which never changes. Every function is pure.
 */
#pragma once

#include <kubefpga/bitstream/bitstream.h>

enum {
    XCLBIN_NAME_SIZE = 64 + 1,
    XCLBIN_INTERFACE_SIZE = 64 + 1, /* most shells have 32 digits, and some early ones 64 */
    XCLBIN_MAX_INTERFACES = 16,
};

enum xclbin_target {
    XCLBIN_HW,
    XCLBIN_HW_EMU,
    XCLBIN_SW_EMU,
};

/* The file's own numbers, of which there are more. */
enum xclbin_bank_type {
    XCLBIN_BANK_DDR4 = 1,
    XCLBIN_BANK_DRAM = 2,
    XCLBIN_BANK_STREAM = 3,
    XCLBIN_BANK_HBM = 6,
    XCLBIN_BANK_STREAM_CONNECTION = 9,
    XCLBIN_BANK_HOST = 10,
};

struct xclbin_bank {
    unsigned index; /* in the file's table, by which the driver knows it */
    unsigned type;  /* an xclbin_bank_type */
    bool used;
    uint64_t base; /* 0 for a stream */
    uint64_t size; /* in bytes; 0 for a stream */
    char tag[16 + 1];
};

struct xclbin_argument {
    char name[XCLBIN_NAME_SIZE];
    uint32_t offset; /* among the compute unit's registers */
    uint32_t size;
};

struct xclbin_kernel {
    char name[XCLBIN_NAME_SIZE];
    uint32_t range; /* the size of a compute unit's registers */
    bool software_reset;
    struct xclbin_argument *arguments; /* in the order of their IDs, and one for each ID */
    size_t argument_count;
};

struct xclbin_compute_unit {
    char name[XCLBIN_NAME_SIZE]; /* kernel:instance */
    uint64_t base;
    bool chained; /* it takes its next task before the last one has ended */
};

struct xclbin_clock {
    char name[128 + 1];
    unsigned mhz;
};

/*
 * The bitstream's afu_id is the file's UUID, and its payload the whole file. Its interface_id is
 * the first interface's first 32 digits, or else the timestamp as 16 hex digits, or else "".
 * Every name but a kernel's or an argument's is printable ASCII.
 */
struct xclbin {
    char platform[XCLBIN_NAME_SIZE]; /* may be "", and is rarely the name of the card's shell */
    unsigned major, minor, patch;    /* the version of the tools */
    unsigned mode;
    enum xclbin_target target;
    uint64_t timestamp; /* of the old shell that it was built for; else 0 */
    char interfaces[XCLBIN_MAX_INTERFACES][XCLBIN_INTERFACE_SIZE];
    size_t interface_count;
    bool is_signed;       /* only the management driver can verify that */
    const uint8_t *logic; /* the section that the driver programs, within the file; or NULL */
    size_t logic_size;
    char aws_image[XCLBIN_NAME_SIZE]; /* "agfi-..." in place of the logic; else "" */

    struct xclbin_kernel *kernels;
    size_t kernel_count;
    struct xclbin_compute_unit *compute_units;
    size_t compute_unit_count;
    struct xclbin_bank *banks;
    size_t bank_count;
    struct xclbin_clock *clocks;
    size_t clock_count;

    /* From the XML, for the slot size. */
    size_t instance_count;
    uint64_t arguments_end;

    char flaw[256]; /* why XRT or the driver would refuse its metadata; else "" */
};

/* "hw", "hw_emu" or "sw_emu". */
const char *xclbin_target_name(enum xclbin_target target);

/* Such as "DDR4"; "unknown" for a number that has no name. */
const char *xclbin_bank_type_name(unsigned type);

/* An old shell's interface ID. */
void xclbin_timestamp_id(uint64_t timestamp, char id[BITSTREAM_ID_SIZE]);

/* What an Alveo card has now. */
struct xclbin_shell {
    const char *name;
    const char *interfaces; /* the text of sysfs's interface_uuids; "" on an old shell */
    uint64_t timestamp;     /* counts only on an old shell */
};

/*
 * Fails unless the bitstream, of any format, runs on that shell. The text names what the file was
 * built for and what the card has. It includes bitstream_check_loadable().
 */
int xclbin_check_fit(const struct bitstream *bitstream, const struct xclbin_shell *shell,
                     struct error *err);

/* Says in the same way that an Intel card with that interface takes no xclbin. Returns -1. */
int xclbin_refuse_on_intel(const struct bitstream *bitstream, const char *interface_id,
                           struct error *err);

/* The three things that the load ioctl takes beside the file, as XRT makes them by default. */
void xclbin_append_kernel_buffer(const struct xclbin *xclbin, struct buffer *out);
uint32_t xclbin_slot_size(const struct xclbin *xclbin);
uint32_t xclbin_scheduler_bits(const struct xclbin *xclbin);

/*
 * Fills an empty buffer with an xclbin around `logic`. It has one kernel, a clock, and two banks of
 * 1 MiB, of which it uses the first or both. An interface ID of 16 digits is an old shell's.
 */
void xclbin_write(const char *interface_id, const char *uuid, bool uses_both_banks,
                  const struct buffer *logic, struct buffer *out);
