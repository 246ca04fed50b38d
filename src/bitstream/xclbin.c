/* Reads any well-formed xclbin. Whether a card can run it is for xclbin_load.c to say. */
#include "xclbin_layout.h"

#include <kubefpga/base/text.h>

#include <inttypes.h>
#include <libfdt.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    MAX_SECTIONS = 65536,
    MAX_RECORDS = 4096,          /* of one table; a card has up to 128 compute units */
    MAX_METADATA_SIZE = 8 << 20, /* of the XML, and of the device tree */
};

/* The file's author chose these names, and they reach terminals and Events. */
static void copy_printable(char *to, size_t size, const char *field, size_t field_size)
{
    size_t length = strnlen(field, MIN(field_size, size - 1));

    for (size_t i = 0; i < length; i++)
        to[i] = (char)(field[i] >= ' ' && field[i] <= '~' ? field[i] : '?');
    to[length] = '\0';
}
#define COPY_NAME(array, field) copy_printable((array), sizeof(array), (field), sizeof(field))

void xclbin_note_flaw(struct xclbin *xclbin, const char *format, ...)
{
    char flaw[sizeof xclbin->flaw];
    va_list arguments;

    if (xclbin->flaw[0])
        return;
    va_start(arguments, format);
    vsnprintf(flaw, sizeof flaw, format, arguments);
    va_end(arguments);
    COPY_NAME(xclbin->flaw, flaw);
}

bool xclbin_recognise(struct bytes head)
{
    return bytes_begin_like(head, XCLBIN_MAGIC);
}

static int read_header(struct bytes head, size_t file_size, struct file_header *header,
                       struct error *err)
{
    if (file_size < sizeof *header)
        return error_set(err, "the xclbin is truncated: it ends within its header");
    memcpy(header, head.data, sizeof *header);

    uint64_t length = le64toh(header->length);
    uint64_t sections = le32toh(header->section_count);

    if (memcmp(header->magic, XCLBIN_MAGIC, sizeof header->magic) != 0)
        return error_set(err, "the xclbin is damaged: no zero byte follows \"" XCLBIN_MAGIC "\"");
    if (length > file_size)
        return error_set(err, "the xclbin is truncated: it has %zu of its %" PRIu64 " bytes",
                         file_size, length);
    if (sections > MAX_SECTIONS ||
        sizeof *header + sections * sizeof(struct section_record) > length)
        return error_set(
            err, "the xclbin is damaged: it claims %" PRIu64 " sections in %" PRIu64 " bytes",
            sections, length);
    if (le16toh(header->mode) > XCLBIN_MODE_HW_EMU_PARTIAL)
        return error_set(err, "the xclbin is damaged: it has the unknown mode %u",
                         le16toh(header->mode));
    return 0;
}

int xclbin_survey(struct bytes head, size_t file_size, struct error *err)
{
    struct file_header header;

    return read_header(head, file_size, &header, err);
}

/* The first section of each kind that we read; its data is NULL where there is none. */
struct sections {
    struct bytes of[SECTION_DEVICE_TREE + 1];
};

static int find_sections(struct bytes file, size_t count, struct sections *sections,
                         struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        struct section_record record;

        memcpy(&record, file.data + sizeof(struct file_header) + i * sizeof record, sizeof record);

        uint32_t kind = le32toh(record.kind);
        uint64_t offset = le64toh(record.offset);
        uint64_t size = le64toh(record.size);

        if (offset > file.size || size > file.size - offset)
            return error_set(
                err, "the xclbin is damaged: its section of kind %" PRIu32 " lies outside the file",
                kind);
        if ((kind == SECTION_XML || kind == SECTION_DEVICE_TREE) && size > MAX_METADATA_SIZE)
            return error_set(err, "the xclbin's %s is over the limit of %d MiB",
                             kind == SECTION_XML ? "XML" : "device tree", MAX_METADATA_SIZE >> 20);
        if (kind < ARRAY_SIZE(sections->of) && !sections->of[kind].data)
            sections->of[kind] = (struct bytes){ file.data + offset, size };
    }
    return 0;
}

/* A section that is a count and, from `start`, as many records. */
struct table {
    const char *contents;
    size_t start;
    size_t record_size;
};

/* Gives the records as an aligned copy, which the caller frees, or NULL on failure. */
static void *read_table(struct bytes section, struct table table, size_t *count, struct error *err)
{
    uint32_t claimed = 0;

    if (section.size > 0)
        memcpy(&claimed, section.data, MIN(MIN(table.start, sizeof claimed), section.size));
    claimed = le32toh(claimed);
    if (claimed > 0 && table.start + (uint64_t)claimed * table.record_size > section.size) {
        error_set(err, "the xclbin is damaged: it claims %" PRIu32 " %s in %zu bytes", claimed,
                  table.contents, section.size);
        return NULL;
    }
    if (claimed > MAX_RECORDS) {
        error_set(err, "the xclbin has %" PRIu32 " %s, which is over the limit of %d", claimed,
                  table.contents, MAX_RECORDS);
        return NULL;
    }

    void *records = xcalloc(claimed + 1, table.record_size);

    if (claimed > 0)
        memcpy(records, section.data + table.start, claimed * table.record_size);
    *count = claimed;
    return records;
}

static int read_banks(struct bytes section, struct xclbin *xclbin, struct error *err)
{
    const struct table table = { "memory banks", WIDE_TABLE_START, sizeof(struct bank_record) };
    AUTO_FREE struct bank_record *records = read_table(section, table, &xclbin->bank_count, err);

    if (!records)
        return -1;
    xclbin->banks = xcalloc(xclbin->bank_count + 1, sizeof *xclbin->banks);
    for (unsigned i = 0; i < xclbin->bank_count; i++) {
        const struct bank_record *record = &records[i];
        struct xclbin_bank *bank = &xclbin->banks[i];
        uint64_t size_kib = le64toh(record->size_kib);

        *bank = (struct xclbin_bank){ .index = i, .type = record->type, .used = record->used };
        COPY_NAME(bank->tag, record->tag);
        /* A stream has other things in these fields. */
        if (bank->type == XCLBIN_BANK_STREAM || bank->type == XCLBIN_BANK_STREAM_CONNECTION)
            continue;
        if (size_kib > INT64_MAX >> 10)
            return error_set(err, "the xclbin is damaged: its bank %u claims %" PRIu64 " KiB", i,
                             size_kib);
        bank->base = le64toh(record->base);
        bank->size = size_kib << 10;
    }
    return 0;
}

static int read_compute_units(struct bytes section, struct xclbin *xclbin, struct error *err)
{
    const struct table table = { "IP blocks", WIDE_TABLE_START, sizeof(struct unit_record) };
    size_t count = 0;
    AUTO_FREE struct unit_record *records = read_table(section, table, &count, err);

    if (!records)
        return -1;
    xclbin->compute_units = xcalloc(count + 1, sizeof *xclbin->compute_units);
    for (size_t i = 0; i < count; i++) {
        uint32_t type = le32toh(records[i].type);

        if (type != UNIT_TYPE_KERNEL && type != UNIT_TYPE_PROCESSOR_KERNEL)
            continue;

        struct xclbin_compute_unit *unit = &xclbin->compute_units[xclbin->compute_unit_count++];

        COPY_NAME(unit->name, records[i].name);
        unit->base = le64toh(records[i].base);
        unit->chained = records[i].protocol == UNIT_PROTOCOL_CHAIN;
    }
    return 0;
}

static int read_clocks(struct bytes section, struct xclbin *xclbin, struct error *err)
{
    const struct table table = { "clocks", CLOCK_TABLE_START, sizeof(struct clock_record) };
    AUTO_FREE struct clock_record *records = read_table(section, table, &xclbin->clock_count, err);

    if (!records)
        return -1;
    xclbin->clocks = xcalloc(xclbin->clock_count + 1, sizeof *xclbin->clocks);
    for (size_t i = 0; i < xclbin->clock_count; i++) {
        COPY_NAME(xclbin->clocks[i].name, records[i].name);
        xclbin->clocks[i].mhz = le16toh(records[i].mhz);
    }
    return 0;
}

static int add_interface(const void *tree, int node, struct xclbin *xclbin, struct error *err)
{
    int length;
    const char *uuid = fdt_stringlist_get(tree, node, XCLBIN_INTERFACE_PROPERTY, 0, &length);

    if (!uuid || (length != BITSTREAM_ID_SIZE - 1 && length != XCLBIN_INTERFACE_SIZE - 1) ||
        strspn(uuid, "0123456789abcdefABCDEF") != (size_t)length)
        return error_set(err, "the xclbin is damaged: an interface in its device tree has no "
                              "UUID of 32 hex digits");
    if (xclbin->interface_count == XCLBIN_MAX_INTERFACES)
        return error_set(err, "the xclbin has more than the limit of %d interfaces",
                         XCLBIN_MAX_INTERFACES);
    TEXT_COPY(xclbin->interfaces[xclbin->interface_count], uuid);
    xclbin->interface_count++;
    return 0;
}

static int refuse_tree(int status, struct error *err)
{
    return error_set(err, "the xclbin is damaged: its device tree cannot be read (%s)",
                     fdt_strerror(status));
}

static int read_interfaces(struct bytes section, struct xclbin *xclbin, struct error *err)
{
    if (!section.data)
        return 0;

    /* libfdt wants an aligned tree, and reads a whole header before it knows any size. */
    AUTO_FREE void *tree = xcalloc(1, section.size + sizeof(struct fdt_header));

    memcpy(tree, section.data, section.size);

    int status = fdt_totalsize(tree) > section.size ? -FDT_ERR_TRUNCATED : fdt_check_header(tree);
    int parent = status < 0 ? status : fdt_path_offset(tree, "/" XCLBIN_INTERFACES_NODE);
    int node;

    if (parent == -FDT_ERR_NOTFOUND) {
        xclbin_note_flaw(xclbin, "its device tree names no interface");
        return 0;
    }
    if (parent < 0)
        return refuse_tree(parent, err);
    for (node = fdt_first_subnode(tree, parent); node >= 0; node = fdt_next_subnode(tree, node)) {
        if (add_interface(tree, node, xclbin, err) < 0)
            return -1;
    }
    return node == -FDT_ERR_NOTFOUND ? 0 : refuse_tree(node, err);
}

/* AWS keeps the logic to itself, and the file has only the ID by which to ask for it. */
static void read_logic(const struct sections *sections, struct xclbin *xclbin)
{
    struct bytes logic = sections->of[SECTION_LOGIC];

    if (logic.size == 0)
        logic = sections->of[SECTION_VERSAL_LOGIC];
    if (logic.size == 0)
        return;
    if (bytes_begin_like(logic, "agfi-") || bytes_begin_like(logic, "afi-")) {
        copy_printable(xclbin->aws_image, sizeof xclbin->aws_image, (const char *)logic.data,
                       logic.size);
        return;
    }
    xclbin->logic = logic.data;
    xclbin->logic_size = logic.size;
}

static void describe_header(const struct file_header *header, struct xclbin *xclbin)
{
    COPY_NAME(xclbin->platform, header->platform);
    xclbin->major = header->major;
    xclbin->minor = header->minor;
    xclbin->patch = le16toh(header->patch);
    xclbin->mode = le16toh(header->mode);
    if (xclbin->mode >= XCLBIN_MODE_HW_EMU)
        xclbin->target = xclbin->mode == XCLBIN_MODE_SW_EMU ? XCLBIN_SW_EMU : XCLBIN_HW_EMU;
    xclbin->timestamp = le64toh(header->shell_timestamp);
    xclbin->is_signed = (int32_t)le32toh(header->signature_length) > 0;
}

void xclbin_timestamp_id(uint64_t timestamp, char id[BITSTREAM_ID_SIZE])
{
    snprintf(id, BITSTREAM_ID_SIZE, "%016" PRIx64, timestamp);
}

static int name_interface(const struct xclbin *xclbin, char *id, struct error *err)
{
    if (xclbin->interface_count > 0) {
        AUTO_FREE char *first_digits = xstrndup(xclbin->interfaces[0], BITSTREAM_ID_SIZE - 1);

        return bitstream_id_parse(first_digits, id, err);
    }
    if (xclbin->timestamp != 0)
        xclbin_timestamp_id(xclbin->timestamp, id);
    return 0;
}

int xclbin_parse(struct bytes file, struct bitstream *bitstream, struct error *err)
{
    struct file_header header = { 0 };
    struct sections sections = { 0 };

    /* Again, since only the copy cannot have changed. */
    if (read_header(file, file.size, &header, err) < 0)
        return -1;

    struct bytes payload = { file.data, le64toh(header.length) };
    struct xclbin *xclbin = bitstream->xclbin = xcalloc(1, sizeof *xclbin);

    describe_header(&header, xclbin);
    if (find_sections(payload, le32toh(header.section_count), &sections, err) < 0 ||
        read_banks(sections.of[SECTION_BANKS], xclbin, err) < 0 ||
        read_compute_units(sections.of[SECTION_UNITS], xclbin, err) < 0 ||
        read_clocks(sections.of[SECTION_CLOCKS], xclbin, err) < 0 ||
        read_interfaces(sections.of[SECTION_DEVICE_TREE], xclbin, err) < 0 ||
        xclbin_read_xml(sections.of[SECTION_XML], xclbin, err) < 0)
        return -1;
    read_logic(&sections, xclbin);
    bitstream->payload = payload.data;
    bitstream->payload_size = payload.size;
    text_hex_encode(header.uuid, sizeof header.uuid, bitstream->afu_id);
    TEXT_COPY(bitstream->store_id, bitstream->afu_id);
    return name_interface(xclbin, bitstream->interface_id, err);
}

void xclbin_free(struct xclbin *xclbin)
{
    if (!xclbin)
        return;
    for (size_t i = 0; i < xclbin->kernel_count; i++)
        free(xclbin->kernels[i].arguments);
    free(xclbin->kernels);
    free(xclbin->compute_units);
    free(xclbin->banks);
    free(xclbin->clocks);
    free(xclbin);
}

const char *xclbin_target_name(enum xclbin_target target)
{
    static const char *const names[] = {
        [XCLBIN_HW] = "hw",
        [XCLBIN_HW_EMU] = "hw_emu",
        [XCLBIN_SW_EMU] = "sw_emu",
    };

    return names[target];
}

const char *xclbin_bank_type_name(unsigned type)
{
    static const char *const names[] = {
        "DDR3", "DDR4", "DRAM", "stream", "preallocated", "Aurora",
        "HBM",  "BRAM", "URAM", "stream", "host",         "processor",
    };

    return type < ARRAY_SIZE(names) ? names[type] : "unknown";
}
