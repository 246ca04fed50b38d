/* Draws a model for Graphviz. */
#include "element.h"

struct drawing {
    const struct topology *topology;
    struct buffer *out;
    int last_node;
};

static const char *const kind_titles[] = {
    [TOPOLOGY_FPGA] = "FPGA",
    [TOPOLOGY_GPU] = "GPU",
    [TOPOLOGY_NIC] = "NIC",
    [TOPOLOGY_OTHER] = "device",
};

static const char *const kind_colours[] = {
    [TOPOLOGY_FPGA] = "gold",
    [TOPOLOGY_GPU] = "palegreen",
    [TOPOLOGY_NIC] = "lightblue",
    [TOPOLOGY_OTHER] = "white",
};

/* For inside quotes, where a file's own text must not end the string. */
static void append_escaped(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            buffer_append_text(out, "\\");
        buffer_append(out, (unsigned char)*text < ' ' ? " " : text, 1);
    }
}

static void draw_device(struct buffer *out, const char *node, const struct topology_device *device)
{
    buffer_printf(out, "  \"%s\" [style=filled, fillcolor=%s, label=\"%s", node,
                  kind_colours[device->kind], kind_titles[device->kind]);
    if (device->bus_id[0])
        buffer_printf(out, "\\n%s", device->bus_id);
    if (device->name[0]) {
        buffer_append_text(out, "\\n");
        append_escaped(out, device->name);
    }
    buffer_append_text(out, "\"];\n");
}

/* A merged switch is one box, with the bus IDs of all its parts. */
static void draw_switch(struct buffer *out, const char *node, const struct element *pci)
{
    buffer_printf(out, "  \"%s\" [style=rounded, label=\"switch\\n%s", node,
                  element_text(pci, "busid"));
    for (const struct element *child = pci->first_child; child; child = child->next_sibling) {
        if (pci_is_merged(child) && pci_is_switch(child))
            buffer_printf(out, "\\n+ %s", element_text(child, "busid"));
    }
    buffer_append_text(out, "\"];\n");
}

static void draw_edge(struct buffer *out, const char *above, const char *node,
                      const struct element *element)
{
    double speed = strtod(element_text(element, "link_speed"), NULL);
    int width = element_number(element, "link_width", 0);

    buffer_printf(out, "  \"%s\" -- \"%s\"", above, node);
    if (speed > 0 && width > 0)
        buffer_printf(out, " [label=\"%g GT/s x%d\"]", speed, width);
    buffer_append_text(out, ";\n");
}

static void draw_children(struct drawing *drawing, const struct element *parent, const char *above)
{
    for (const struct element *child = parent->first_child; child; child = child->next_sibling) {
        /* Switches are numbered, since the bus IDs of invented ones may repeat. */
        AUTO_FREE char *node = xasprintf("node%d", ++drawing->last_node);
        const char *bus_id = element_text(child, "busid");

        if (child->tag == TAG_NIC) {
            const struct element *net = element_child(child, TAG_NET);
            const struct topology_device nic = {
                .bus_id = "",
                .name = net ? element_text(net, "name") : "",
                .kind = TOPOLOGY_NIC,
            };

            draw_device(drawing->out, node, &nic);
            draw_edge(drawing->out, above, node, child);
        } else if (child->tag != TAG_PCI) {
            continue;
        } else if (!pci_is_switch(child)) {
            draw_device(drawing->out, bus_id, topology_find(drawing->topology, bus_id));
            draw_edge(drawing->out, above, bus_id, child);
        } else if (pci_is_merged(child)) {
            draw_children(drawing, child, above);
        } else {
            draw_switch(drawing->out, node, child);
            draw_edge(drawing->out, above, node, child);
            draw_children(drawing, child, node);
        }
    }
}

static void draw_link(struct buffer *out, const struct topology_link *link)
{
    buffer_printf(out, "  \"%s\" -- \"", link->from);
    append_escaped(out, link->to);
    buffer_printf(out, "\" [style=dashed, color=darkgreen, constraint=false, label=\"%s x%d\"];\n",
                  topology_link_type_name(link->type), link->count);
}

void topology_write_dot(const struct topology *topology, struct buffer *out)
{
    struct drawing drawing = { .topology = topology, .out = out };

    buffer_append_text(out, "graph topology {\n"
                            "  rankdir=LR;\n"
                            "  node [shape=box, fontname=sans];\n"
                            "  edge [fontname=sans, fontsize=9];\n"
                            "  system [shape=ellipse];\n");
    for (const struct element *cpu = topology->system->first_child; cpu; cpu = cpu->next_sibling) {
        AUTO_FREE char *node = xasprintf("node%d", ++drawing.last_node);

        buffer_printf(out, "  \"%s\" [style=filled, label=\"NUMA %d\"];\n", node,
                      element_number(cpu, "numaid", -1));
        draw_edge(out, "system", node, cpu);
        draw_children(&drawing, cpu, node);
    }
    for (size_t i = 0; i < topology->link_count; i++)
        draw_link(out, &topology->links[i]);
    buffer_append_text(out, "}\n");
}
