/* An xclbin is a header, a table of sections, and the sections. Its numbers are little-endian. */
#pragma once

#include "formats.h"

#include <kubefpga/bitstream/xclbin.h>

#include <endian.h>

#define XCLBIN_MAGIC "xclbin2"
#define XCLBIN_INTERFACES_NODE "interfaces"
#define XCLBIN_INTERFACE_PROPERTY "interface_uuid"

enum xclbin_mode {
    XCLBIN_MODE_FLAT = 0,
    XCLBIN_MODE_PARTIAL = 1, /* 2 and 3 are for hardware too */
    XCLBIN_MODE_HW_EMU = 4,
    XCLBIN_MODE_SW_EMU = 5,
    XCLBIN_MODE_HW_EMU_PARTIAL = 6,
};

enum section_kind {
    SECTION_LOGIC = 0,
    SECTION_XML = 2,
    SECTION_BANKS = 6,
    SECTION_CONNECTIONS = 7,
    SECTION_UNITS = 8,
    SECTION_CLOCKS = 11,
    SECTION_VERSAL_LOGIC = 19,
    SECTION_DEVICE_TREE = 20,
};

enum {
    XCLBIN_MAJOR_VERSION = 2,
    XCLBIN_UNSIGNED = -1,

    UNIT_TYPE_KERNEL = 1,
    UNIT_TYPE_PROCESSOR_KERNEL = 7,
    UNIT_PROTOCOL_CHAIN = 1,
};

struct file_header {
    char magic[8];
    int32_t signature_length;
    uint8_t reserved[292];
    uint64_t length; /* of the whole file */
    uint64_t build_time;
    uint64_t shell_timestamp;
    uint16_t patch;
    uint8_t major;
    uint8_t minor;
    uint16_t mode;
    uint16_t actions;
    uint8_t interface[16]; /* meant something else before XRT 2.15, and the driver ignores it */
    char platform[64];
    uint8_t uuid[16];
    char debug_binary[16];
    uint32_t section_count;
    uint32_t padding;
};

struct section_record {
    uint32_t kind;
    char name[16];
    uint32_t padding;
    uint64_t offset;
    uint64_t size;
};

/* Banks and units follow a count of 4 bytes and as much padding; clocks follow a count of 2. */
enum {
    WIDE_TABLE_START = 8,
    CLOCK_TABLE_START = 2,
};

struct bank_record {
    uint8_t type;
    uint8_t used;
    uint8_t padding[6];
    uint64_t size_kib;
    uint64_t base;
    char tag[16];
};

struct unit_record {
    uint32_t type;
    uint8_t interrupt;
    uint8_t protocol;
    uint16_t padding;
    uint64_t base;
    char name[64];
};

struct clock_record {
    uint16_t mhz;
    uint8_t type;
    uint8_t padding[5];
    char name[128];
};

_Static_assert(sizeof(struct file_header) == 456 && sizeof(struct section_record) == 40 &&
                   sizeof(struct bank_record) == 40 && sizeof(struct unit_record) == 80 &&
                   sizeof(struct clock_record) == 136,
               "the records are as in the file");

/* Fills in the kernels and what else the XML says. */
int xclbin_read_xml(struct bytes xml, struct xclbin *xclbin, struct error *err);

/* Records the first reason why XRT would refuse a file that can still be described. */
PRINTF_LIKE(2, 3) void xclbin_note_flaw(struct xclbin *xclbin, const char *format, ...);
