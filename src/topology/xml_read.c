/* Reads NCCL's and RCCL's topology files. */
#include "element.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <expat.h>

#define IN(tag) (1U << (tag))

static const unsigned allowed_parents[TAG_COUNT] = {
    [TAG_CPU] = IN(TAG_SYSTEM),  [TAG_PCI] = IN(TAG_CPU) | IN(TAG_PCI),
    [TAG_PCILINK] = IN(TAG_PCI), [TAG_GPU] = IN(TAG_PCI),
    [TAG_XGMI] = IN(TAG_GPU),    [TAG_NVLINK] = IN(TAG_GPU),
    [TAG_C2C] = IN(TAG_GPU),     [TAG_NIC] = IN(TAG_CPU) | IN(TAG_PCI),
    [TAG_NET] = IN(TAG_NIC),
};

struct reader {
    XML_Parser parser;
    struct element *system;
    struct element *open;
    size_t depth;
    size_t skipped_depth; /* how many of the open elements are unknown, or inside one that is */
    size_t element_count;
    XML_Size refused_line; /* 0 while all is well */
    struct error *err;
};

DEFINE_CLEANUP(XML_Parser, XML_ParserFree)

/*
 * The libraries allow any bytes inside a comment, and files that RCCL has shipped start with a row
 * of dashes, which XML forbids. So expat sees only a comment's line breaks.
 */
static void blank_comments(char *text, size_t length)
{
    const char *end = text + length;

    for (char *at = memmem(text, length, "<!--", 4); at; at = memmem(at, end - at, "<!--", 4)) {
        at += 4;

        const char *close = memmem(at, end - at, "-->", 3);

        if (!close)
            return;
        for (; at < close; at++) {
            if (*at != '\n')
                *at = ' ';
        }
    }
}

static int check_system(const struct element *system, struct error *err)
{
    int version = element_number(system, "version", 0);

    if (version == TOPOLOGY_NCCL || version == TOPOLOGY_RCCL)
        return 0;
    return error_set(err, "<system> has version \"%.40s\": it must be 1 (NCCL) or 2 (RCCL)",
                     element_text(system, "version"));
}

static int check_cpu(const struct element *cpu, struct error *err)
{
    if (element_number(cpu, "numaid", -2) >= -1)
        return 0;
    return error_set(err, "<cpu> has numaid \"%.40s\": it must be a NUMA node's number, or -1",
                     element_text(cpu, "numaid"));
}

static bool respell_bus_id(struct element *element, const char *attribute)
{
    struct bus_id bus_id;

    if (!pci_parse_bus_id(element_text(element, attribute), &bus_id))
        return false;
    element_set(element, attribute, bus_id.text);
    return true;
}

static int check_pci(struct element *pci, struct error *err)
{
    if (!respell_bus_id(pci, "busid"))
        return error_set(err, "<pci> has busid \"%.40s\": it must look like 0000:3b:00.0",
                         element_text(pci, "busid"));
    if (element_text(pci, "class")[0] && element_number(pci, "class", -1) < 0)
        return error_set(err, "<pci> has class \"%.40s\": it must look like 0x030200",
                         element_text(pci, "class"));
    return 0;
}

static int check_element(struct element *element, struct error *err)
{
    switch (element->tag) {
    case TAG_SYSTEM:
        return check_system(element, err);
    case TAG_CPU:
        return check_cpu(element, err);
    case TAG_PCI:
        return check_pci(element, err);
    default:
        /* A target may be no bus ID: NCCL makes one up for an NVSwitch that it cannot see. */
        respell_bus_id(element, "target");
        return 0;
    }
}

/* TAG_COUNT for an element that is unknown at this place. */
static enum tag find_tag(const struct element *parent, const char *name)
{
    for (enum tag tag = 0; tag < TAG_COUNT; tag++) {
        if (text_equal(name, element_tag_name(tag)) &&
            (parent ? allowed_parents[tag] & IN(parent->tag) : tag == TAG_SYSTEM))
            return tag;
    }
    return TAG_COUNT;
}

/* Unknown elements are skipped, as the libraries do, unless that would skip the whole machine. */
static int skip_element(struct reader *reader, const char *name)
{
    if (!reader->open && text_equal(name, "graphs"))
        return error_set(reader->err, "this is a graph file (NCCL_GRAPH_FILE), not a topology: "
                                      "its root is <graphs>, not <system>");
    if (!reader->open)
        return error_set(reader->err, "not a topology file: its root is <%.40s>, not <system>",
                         name);
    if (reader->depth == 2 && text_equal(name, "pci"))
        return error_set(reader->err, "<pci> must be inside a <cpu>");
    reader->skipped_depth++;
    return 0;
}

static int open_element(struct reader *reader, const char *name, const char **attributes)
{
    enum tag tag = find_tag(reader->open, name);

    if (++reader->depth > TOPOLOGY_MAX_DEPTH)
        return error_set(reader->err, "elements are nested too deeply: the limit is %d levels",
                         TOPOLOGY_MAX_DEPTH);
    if (++reader->element_count > TOPOLOGY_MAX_ELEMENTS)
        return error_set(reader->err, "too many elements: the limit is %d", TOPOLOGY_MAX_ELEMENTS);
    if (reader->skipped_depth > 0 || tag == TAG_COUNT)
        return skip_element(reader, name);

    reader->open = element_add(reader->open, tag);
    if (!reader->system)
        reader->system = reader->open;
    for (; attributes[0]; attributes += 2)
        element_set(reader->open, attributes[0], attributes[1]);
    return check_element(reader->open, reader->err);
}

static void refuse(struct reader *reader)
{
    reader->refused_line = XML_GetCurrentLineNumber(reader->parser);
    XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    if (open_element(context, name, attributes) < 0)
        refuse(context);
}

static void on_end(void *context, const char *name)
{
    struct reader *reader = context;

    (void)name;
    if (reader->refused_line)
        return;
    reader->depth--;
    if (reader->skipped_depth > 0)
        reader->skipped_depth--;
    else
        reader->open = reader->open->parent;
}

/* Only a DOCTYPE can declare entities, so none is ever expanded. */
static void on_doctype(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_internal_subset)
{
    struct reader *reader = context;

    (void)name;
    (void)system_id;
    (void)public_id;
    (void)has_internal_subset;
    error_set(reader->err, "a topology file may have no DOCTYPE and no entity declarations");
    refuse(reader);
}

static struct element *parse_tree(const char *name, const struct buffer *text, struct error *err)
{
    AUTO(XML_ParserFree) XML_Parser parser = XML_ParserCreate(NULL);
    struct reader reader = { .parser = parser, .err = err };

    if (!parser)
        abort();
    XML_SetUserData(parser, &reader);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetStartDoctypeDeclHandler(parser, on_doctype);
    if (XML_Parse(parser, buffer_text(text), (int)text->length, XML_TRUE) == XML_STATUS_OK)
        return reader.system;

    enum XML_Error code = XML_GetErrorCode(parser);

    if (code == XML_ERROR_NO_ELEMENTS && reader.open)
        error_set(err, "broken XML: the file ends inside <%s>", element_tag_name(reader.open->tag));
    else if (!reader.refused_line)
        error_set(err, "broken XML: %s", XML_ErrorString(code));
    error_wrap(err, "%s:%lu", name, reader.refused_line ?: XML_GetCurrentLineNumber(parser));
    if (reader.system)
        element_free(reader.system);
    return NULL;
}

static struct topology *refuse_size(const char *name, struct error *err)
{
    error_set(err, "%s: too large for a topology file: the limit is %d bytes", name,
              TOPOLOGY_MAX_FILE_BYTES);
    return NULL;
}

struct topology *topology_parse(const char *name, const char *bytes, size_t length,
                                struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };

    if (length > TOPOLOGY_MAX_FILE_BYTES)
        return refuse_size(name, err);
    if (length == 0) {
        error_set(err, "%s: the file is empty", name);
        return NULL;
    }
    buffer_append(&text, bytes, length);
    blank_comments(text.data, length);

    struct element *system = parse_tree(name, &text, err);
    struct topology *topology = system ? topology_from_tree(system, err) : NULL;

    if (system && !topology)
        error_wrap(err, "%s", name);
    return topology;
}

struct topology *topology_read_file(const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    const char *name = file_input_name(path);

    if (file_read_input(path, TOPOLOGY_MAX_FILE_BYTES, &text, err) < 0)
        return err->code == EFBIG ? refuse_size(name, err) : NULL;
    return topology_parse(name, buffer_text(&text), text.length, err);
}
