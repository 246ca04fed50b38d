#include <kubefpga/base/text.h>
#include <kubefpga/topology/topology.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool same_devices(const struct topology_devices *a, const struct topology_devices *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const struct topology_device *x = &a->items[i];
        const struct topology_device *y = &b->items[i];

        if (!text_equal(x->bus_id, y->bus_id) || !text_equal(x->name, y->name) ||
            x->kind != y->kind || x->numa_node != y->numa_node ||
            topology_path_between(&x->place, &y->place) != TOPOLOGY_LOC)
            return false;
    }
    return true;
}

static bool same_links(const struct topology *a, const struct topology *b)
{
    if (a->link_count != b->link_count)
        return false;
    for (size_t i = 0; i < a->link_count; i++) {
        const struct topology_link *x = &a->links[i];
        const struct topology_link *y = &b->links[i];

        if (!text_equal(x->from, y->from) || !text_equal(x->to, y->to) || x->type != y->type ||
            x->count != y->count)
            return false;
    }
    return true;
}

/* Whatever is read can be drawn, and whatever is then written reads back the same. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    AUTO(topology_free)
    struct topology *read = topology_parse("fuzz", (const char *)data, size, &err);
    AUTO_BUFFER struct buffer drawing = { 0 };
    AUTO_BUFFER struct buffer xml = { 0 };
    AUTO_BUFFER struct buffer notes = { 0 };

    if (!read)
        return 0;
    topology_write_dot(read, &drawing);
    if (topology_write_xml(read, size % 2 ? TOPOLOGY_NCCL : TOPOLOGY_RCCL, &xml, &notes, &err) < 0)
        return 0;

    AUTO(topology_free)
    struct topology *reread = topology_parse("written", xml.data, xml.length, &err);

    if (!reread || !same_devices(&read->devices, &reread->devices) ||
        !same_devices(&read->virtual_nics, &reread->virtual_nics) || !same_links(read, reread))
        abort();
    return 0;
}
