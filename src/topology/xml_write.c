/*
 * Writes for the libraries' own parser, which is not one for general XML: it takes no prolog, no
 * tab and no line break inside a tag, decodes no entity, and keeps everything in fixed arrays.
 */
#include "element.h"

#include <kubefpga/base/text.h>

enum {
    MAX_ATTRIBUTES = 16,
    MAX_TEXT_LENGTH = 253,
    MAX_CHILDREN = 128,
    MAX_CHILDREN_IN_OLDER_RELEASES = 32,
};

static const struct library {
    const char *name;
    size_t max_elements;
} libraries[] = {
    [TOPOLOGY_NCCL] = { "NCCL", 255 },
    [TOPOLOGY_RCCL] = { "RCCL", 1023 },
};

/* What the model is made from. */
static const char *const needed_attributes[TAG_COUNT][MAX_ATTRIBUTES] = {
    [TAG_SYSTEM] = { "version" },
    [TAG_CPU] = { "numaid" },
    [TAG_PCI] = { "busid", "class", "vendor", "device", "subsystem_vendor", "subsystem_device",
                  PCI_FPGA_ATTRIBUTE },
    [TAG_XGMI] = { "target", "count", "tclass" },
    [TAG_NVLINK] = { "target", "count", "tclass" },
    [TAG_NET] = { "name" },
};

struct writer {
    const char *library;
    struct buffer *out;
    struct buffer *notes;
    struct error *err;
};

static size_t count_needed(const struct element *element)
{
    size_t count = 0;

    for (const char *const *name = needed_attributes[element->tag]; *name; name++)
        count += json_object_get(element->attributes, *name) != NULL;
    return count;
}

/* Whether both the libraries and an XML parser read it as it stands. */
static bool is_plain(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at < ' ' || *at > '~' || strchr("\"<&", *at))
            return false;
    }
    return strlen(text) <= MAX_TEXT_LENGTH;
}

/* A kernel that allows for thousands of CPUs pads the mask with words of zeros. */
static const char *shorten_mask(const char *mask)
{
    while (strlen(mask) > MAX_TEXT_LENGTH && mask[strspn(mask, "0")] == ',')
        mask += strspn(mask, "0") + 1;
    return mask;
}

static int write_attributes(const struct writer *writer, const struct element *element)
{
    const char *tag = element_tag_name(element->tag);
    size_t room = MAX_ATTRIBUTES - count_needed(element);
    const char *name = NULL;
    json_t *value = NULL;

    json_object_foreach (element->attributes, name, value) {
        const char *text = json_string_value(value);
        bool needed = TEXT_IS_AMONG(name, needed_attributes[element->tag]);

        if (text_equal(name, "affinity"))
            text = shorten_mask(text);
        if (needed && !is_plain(text))
            return error_set(writer->err,
                             "%s could not read the %s of a <%s>: it has over %d characters, or "
                             "one that needs escaping",
                             writer->library, name, tag, MAX_TEXT_LENGTH);
        if (!needed && (room == 0 || !is_plain(name) || !is_plain(text))) {
            buffer_printf(writer->notes, "left out %.40s of a <%s>, which %s could not read\n",
                          name, tag, writer->library);
            continue;
        }
        room -= !needed;
        buffer_printf(writer->out, " %s=\"%s\"", name, text);
    }
    return 0;
}

static int write_element(const struct writer *writer, const struct element *element, int indent)
{
    const char *tag = element_tag_name(element->tag);
    size_t child_count = 0;

    buffer_printf(writer->out, "%*s<%s", indent, "", tag);
    if (write_attributes(writer, element) < 0)
        return -1;
    buffer_append_text(writer->out, element->first_child ? ">\n" : "/>\n");
    for (const struct element *child = element->first_child; child; child = child->next_sibling) {
        if (++child_count > MAX_CHILDREN)
            return error_set(writer->err, "%s reads at most %d children of one <%s>",
                             writer->library, MAX_CHILDREN, tag);
        if (write_element(writer, child, indent + 2) < 0)
            return -1;
    }
    if (child_count > MAX_CHILDREN_IN_OLDER_RELEASES)
        buffer_printf(writer->notes, "a <%s> has %zu children, and older releases of %s read %d\n",
                      tag, child_count, writer->library, MAX_CHILDREN_IN_OLDER_RELEASES);
    if (element->first_child)
        buffer_printf(writer->out, "%*s</%s>\n", indent, "", tag);
    return 0;
}

int topology_write_xml(const struct topology *topology, enum topology_version version,
                       struct buffer *out, struct buffer *notes, struct error *err)
{
    const struct library *library = &libraries[version];
    const struct writer writer = { library->name, out, notes, err };
    AUTO(element_free) struct element *system = element_copy(NULL, topology->system);
    size_t count = 0;

    for (const struct element *each = topology->system; each; each = element_next(each))
        count++;
    if (count > library->max_elements)
        return error_set(err, "%s reads at most %zu elements, and this topology has %zu",
                         library->name, library->max_elements, count);
    element_set_number(system, "version", (int)version);
    return write_element(&writer, system, 0);
}
