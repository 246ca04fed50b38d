/* Reads the kernels from an xclbin's XML as XRT does, since the driver gets them from us. */
#include "xclbin_layout.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <expat.h>
#include <inttypes.h>
#include <sys/param.h>

#define NO_ID UINT64_MAX

enum {
    DEFAULT_RANGE = 65536,
    MAX_DEPTH = 64,
    MAX_KERNELS = 1024,
    MAX_ARGUMENTS = 65536, /* of all kernels together */
};

/* The elements that lead to what we read. XRT follows only the first one up to the core. */
static const char *const path[] = { "project", "platform", "device", "core", "kernel", "instance" };
enum {
    IN_CORE = 4,
    IN_KERNEL = 5,
    IN_INSTANCE = 6,
};

/* A vector, such as a work group's size, is several of these with one ID. */
struct part {
    struct xclbin_argument argument;
    uint64_t id;
    size_t position;
};

struct reader {
    XML_Parser parser;
    struct xclbin *xclbin;
    size_t depth;
    size_t depth_on_path; /* how many of the open elements are those of `path` */
    bool is_past_kernels;

    /* Of the open kernel. */
    bool has_range;
    struct buffer parts;

    size_t part_count; /* of all kernels */
    bool has_failed;
    struct error *err;
};

DEFINE_CLEANUP(XML_Parser, XML_ParserFree)

static const char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2) {
        if (text_equal(attributes[0], name))
            return attributes[1];
    }
    return "";
}

static struct xclbin_kernel *open_kernel(const struct reader *reader)
{
    return &reader->xclbin->kernels[reader->xclbin->kernel_count - 1];
}

/* Decimal, octal or hex, and 0 where it is empty. */
static uint32_t read_number(struct reader *reader, const char **attributes, const char *name)
{
    const char *text = attribute(attributes, name);
    char *end;

    errno = 0;

    unsigned long long number = strtoull(text, &end, 0);

    if ((end == text && text[0]) || errno != 0 || number > UINT32_MAX)
        xclbin_note_flaw(reader->xclbin, "the %s \"%.32s\" in its kernel %s is no 32-bit number",
                         name, text, open_kernel(reader)->name);
    return (uint32_t)number;
}

static void read_name(struct reader *reader, const char **attributes, char name[XCLBIN_NAME_SIZE])
{
    if (!text_copy(name, XCLBIN_NAME_SIZE, attribute(attributes, "name")))
        xclbin_note_flaw(reader->xclbin, "the name %s... is longer than the driver's %d characters",
                         name, XCLBIN_NAME_SIZE - 1);
}

static int begin_kernel(struct reader *reader, const char **attributes)
{
    struct xclbin *xclbin = reader->xclbin;

    if (xclbin->kernel_count == MAX_KERNELS)
        return error_set(reader->err, "it has more than the limit of %d kernels", MAX_KERNELS);
    xclbin->kernel_count++;
    xclbin->kernels = xreallocarray(xclbin->kernels, xclbin->kernel_count, sizeof *xclbin->kernels);
    *open_kernel(reader) = (struct xclbin_kernel){
        .range = DEFAULT_RANGE,
        .software_reset = text_equal(attribute(attributes, "swReset"), "true"),
    };
    read_name(reader, attributes, open_kernel(reader)->name);
    reader->has_range = false;
    reader->parts.length = 0;
    return 0;
}

static void read_port(struct reader *reader, const char **attributes)
{
    if (reader->has_range || !text_equal(attribute(attributes, "mode"), "slave"))
        return;
    open_kernel(reader)->range = read_number(reader, attributes, "range");
    reader->has_range = true;
}

static int read_part(struct reader *reader, const char **attributes)
{
    struct part part = { .id = NO_ID, .position = reader->part_count++ };

    if (reader->part_count > MAX_ARGUMENTS)
        return error_set(reader->err, "it has more than the limit of %d arguments", MAX_ARGUMENTS);
    if (attribute(attributes, "id")[0])
        part.id = read_number(reader, attributes, "id");
    read_name(reader, attributes, part.argument.name);
    part.argument.offset = read_number(reader, attributes, "offset");
    part.argument.size = read_number(reader, attributes, "size");
    buffer_append(&reader->parts, &part, sizeof part);
    return 0;
}

static int compare_parts(const void *left, const void *right)
{
    const struct part *a = left;
    const struct part *b = right;

    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

static void add_part(struct xclbin *xclbin, struct xclbin_kernel *kernel, const struct part *part)
{
    const struct xclbin_argument *argument = &part->argument;
    uint64_t end = (uint64_t)argument->offset + argument->size;

    xclbin->arguments_end = MAX(xclbin->arguments_end, end);
    if (end > kernel->range)
        xclbin_note_flaw(xclbin, "the argument %s lies beyond the registers of its kernel %s",
                         argument->name, kernel->name);
    /* The parts are sorted, and each ID so far has made the argument of that index. */
    if (part->id < kernel->argument_count) {
        struct xclbin_argument *whole = &kernel->arguments[part->id];

        whole->offset = MIN(whole->offset, argument->offset);
        whole->size += argument->size;
        return;
    }
    if (part->id != NO_ID && part->id != kernel->argument_count)
        xclbin_note_flaw(xclbin, "its kernel %s lacks the argument with the ID %zu", kernel->name,
                         kernel->argument_count);
    kernel->arguments[kernel->argument_count++] = *argument;
}

static void end_kernel(struct reader *reader)
{
    struct xclbin_kernel *kernel = open_kernel(reader);
    struct part *parts = (void *)reader->parts.data;
    size_t count = reader->parts.length / sizeof *parts;

    if (count == 0)
        return;
    qsort(parts, count, sizeof *parts, compare_parts);
    kernel->arguments = xcalloc(count, sizeof *kernel->arguments);
    for (size_t i = 0; i < count; i++)
        add_part(reader->xclbin, kernel, &parts[i]);
}

/* For a child of the innermost open element of `path`. */
static int read_child(struct reader *reader, const char *name, const char **attributes)
{
    size_t parent = reader->depth_on_path;

    if (parent < ARRAY_SIZE(path) && text_equal(name, path[parent])) {
        reader->depth_on_path++;
        return parent == IN_CORE ? begin_kernel(reader, attributes) : 0;
    }
    if (parent == IN_KERNEL && text_equal(name, "arg"))
        return read_part(reader, attributes);
    if (parent == IN_KERNEL && text_equal(name, "port"))
        read_port(reader, attributes);
    if (parent == IN_INSTANCE && text_equal(name, "addrRemap"))
        reader->xclbin->instance_count++;
    return 0;
}

static void stop(struct reader *reader)
{
    reader->has_failed = true;
    XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct reader *reader = context;
    bool is_ours = reader->depth++ == reader->depth_on_path && !reader->is_past_kernels;

    if (reader->depth > MAX_DEPTH) {
        error_set(reader->err, "it nests deeper than the limit of %d", MAX_DEPTH);
        stop(reader);
    } else if (is_ours && read_child(reader, name, attributes) < 0) {
        stop(reader);
    }
}

static void on_end(void *context, const char *name)
{
    struct reader *reader = context;

    (void)name;
    if (reader->has_failed || reader->depth-- != reader->depth_on_path)
        return;
    if (reader->depth_on_path == IN_KERNEL)
        end_kernel(reader);
    if (reader->depth_on_path <= IN_CORE)
        reader->is_past_kernels = true;
    reader->depth_on_path--;
}

/* Entities could multiply the text, and XRT would not expand them. */
static void on_doctype(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_declarations)
{
    struct reader *reader = context;

    (void)name;
    (void)system_id;
    (void)public_id;
    if (!has_declarations)
        return;
    error_set(reader->err, "its DOCTYPE has declarations");
    stop(reader);
}

int xclbin_read_xml(struct bytes xml, struct xclbin *xclbin, struct error *err)
{
    /* Some tools count a final NUL in. */
    size_t length = xml.data ? strnlen((const char *)xml.data, xml.size) : 0;

    if (length == 0)
        return 0;

    AUTO(XML_ParserFree) XML_Parser parser = XML_ParserCreate(NULL);
    struct reader reader = { .parser = parser, .xclbin = xclbin, .err = err };

    if (!parser)
        abort();
    XML_SetUserData(parser, &reader);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetStartDoctypeDeclHandler(parser, on_doctype);

    enum XML_Status status = XML_Parse(parser, (const char *)xml.data, (int)length, XML_TRUE);

    buffer_release(&reader.parts);
    if (status == XML_STATUS_OK)
        return 0;
    if (!reader.has_failed)
        error_set(err, "%s", XML_ErrorString(XML_GetErrorCode(parser)));
    return error_wrap(err, "the xclbin's XML cannot be read: line %lu",
                      (unsigned long)XML_GetCurrentLineNumber(parser));
}
