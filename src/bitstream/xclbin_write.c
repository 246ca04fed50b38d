/* Wraps logic in an xclbin that XRT can read, for emulated cards. */
#include "xclbin_layout.h"

#include <kubefpga/base/text.h>

#include <libfdt.h>
#include <sys/param.h>

#define PLATFORM "kubefpga_emulated"
#define KERNEL "emulated"
#define INSTANCE KERNEL "_1"

enum {
    ALIGNMENT = 8,
    BANK_KIB = 1024,
    UNIT_BASE = 0x800000,
    CLOCK_TYPE_DATA = 1,
    CLOCK_MHZ = 300,
    MINOR_VERSION = 13,
};

static const char xml[] =
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
    "<project name=\"" KERNEL "\"><platform><device><core target=\"bitstream\">\n"
    "<kernel name=\"" KERNEL "\" language=\"c\">\n"
    "<port name=\"control\" mode=\"slave\" range=\"0x40\" dataWidth=\"32\"/>\n"
    "<arg name=\"data\" id=\"0\" addressQualifier=\"1\" offset=\"0x10\" size=\"8\" "
    "hostSize=\"8\" port=\"control\" type=\"void*\"/>\n"
    "<arg name=\"length\" id=\"1\" addressQualifier=\"0\" offset=\"0x1c\" size=\"4\" "
    "hostSize=\"4\" port=\"control\" type=\"int\"/>\n"
    "<instance name=\"" INSTANCE "\"><addrRemap base=\"0x800000\" port=\"control\"/></instance>\n"
    "</kernel>\n"
    "</core></device></platform></project>\n";

/* The table of sections follows the header, and has room for all that are added. */
static void add_section(struct buffer *file, size_t *count, enum section_kind kind,
                        const void *bytes, size_t size)
{
    buffer_append(file, (uint8_t[ALIGNMENT]){ 0 }, roundup(file->length, ALIGNMENT) - file->length);

    struct section_record record = {
        .kind = htole32(kind),
        .offset = htole64(file->length),
        .size = htole64(size),
    };

    memcpy(file->data + sizeof(struct file_header) + (*count)++ * sizeof record, &record,
           sizeof record);
    buffer_append(file, bytes, size);
}

static void add_tables(struct buffer *file, size_t *count, bool uses_both_banks)
{
    const uint64_t size_kib = htole64(BANK_KIB);
    const struct {
        uint64_t count;
        struct bank_record records[2];
    } banks = { htole64(2),
                { { .type = XCLBIN_BANK_DDR4, .used = 1, .size_kib = size_kib, .tag = "bank0" },
                  { .type = XCLBIN_BANK_DDR4,
                    .used = uses_both_banks,
                    .size_kib = size_kib,
                    .base = htole64(BANK_KIB << 10),
                    .tag = "bank1" } } };
    const struct {
        uint64_t count;
        struct unit_record record;
    } units = { htole64(1),
                { .type = htole32(UNIT_TYPE_KERNEL),
                  .base = htole64(UNIT_BASE),
                  .name = KERNEL ":" INSTANCE } };
    const struct {
        uint16_t count;
        struct clock_record record;
    } clocks = { htole16(1),
                 { .mhz = htole16(CLOCK_MHZ), .type = CLOCK_TYPE_DATA, .name = "DATA_CLK" } };
    /* One connection: of argument 0 of unit 0 to bank 0. */
    const uint32_t connections[] = { htole32(1), 0, 0, 0 };

    add_section(file, count, SECTION_BANKS, &banks, sizeof banks);
    add_section(file, count, SECTION_UNITS, &units, sizeof units);
    add_section(file, count, SECTION_CLOCKS, &clocks, sizeof clocks);
    add_section(file, count, SECTION_CONNECTIONS, connections, sizeof connections);
}

static void add_device_tree(struct buffer *file, size_t *count, const char *interface_id)
{
    uint64_t tree[64] = { 0 };

    /* None of these can fail, since the tree has room to spare. */
    fdt_create_empty_tree(tree, sizeof tree);

    int node = fdt_add_subnode(tree, fdt_add_subnode(tree, 0, XCLBIN_INTERFACES_NODE), "@0");

    fdt_setprop_string(tree, node, XCLBIN_INTERFACE_PROPERTY, interface_id);
    fdt_pack(tree);
    add_section(file, count, SECTION_DEVICE_TREE, tree, fdt_totalsize(tree));
}

void xclbin_write(const char *interface_id, const char *uuid, bool uses_both_banks,
                  const struct buffer *logic, struct buffer *out)
{
    static const uint8_t blank[sizeof(struct file_header) + 7 * sizeof(struct section_record)];
    struct file_header header = {
        .magic = XCLBIN_MAGIC,
        .signature_length = XCLBIN_UNSIGNED,
        .major = XCLBIN_MAJOR_VERSION,
        .minor = MINOR_VERSION,
        .mode = htole16(XCLBIN_MODE_PARTIAL),
        .platform = PLATFORM,
    };
    size_t count = 0;

    for (size_t i = 0; i < sizeof header.uuid; i++)
        header.uuid[i] = (uint8_t)strtoul((char[]){ uuid[2 * i], uuid[2 * i + 1], 0 }, NULL, 16);
    buffer_append(out, blank, sizeof blank);
    add_tables(out, &count, uses_both_banks);
    add_section(out, &count, SECTION_XML, xml, strlen(xml));
    if (strlen(interface_id) == BITSTREAM_TIMESTAMP_DIGITS)
        header.shell_timestamp = htole64(strtoull(interface_id, NULL, 16));
    else
        add_device_tree(out, &count, interface_id);
    /* Last, so that the file grows with it byte for byte. */
    add_section(out, &count, SECTION_LOGIC, buffer_text(logic), logic->length);
    header.section_count = htole32((uint32_t)count);
    header.length = htole64(out->length);
    memcpy(out->data, &header, sizeof header);
}
