#include "availability.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/serving.h>

#include <sys/param.h>

struct supply_group {
    const struct device *sample;
    size_t serving;
    bool whole_cards; /* the namespace may have them */
};

/* All that device_match() reads. */
static bool match_alike(const struct device *a, const struct device *b)
{
    return a->node_mode == b->node_mode && text_equal(a->offered_function, b->offered_function) &&
           text_equal(a->interface_id, b->interface_id);
}

static struct supply_group *group_of(struct supply *supply, const struct device *device)
{
    for (size_t i = 0; i < supply->count; i++) {
        if (match_alike(supply->groups[i].sample, device))
            return &supply->groups[i];
    }
    supply->groups = xreallocarray(supply->groups, supply->count + 1, sizeof *supply->groups);
    supply->groups[supply->count] = (struct supply_group){ .sample = device };
    return &supply->groups[supply->count++];
}

struct supply supply_of(const struct fleet_node *nodes, size_t count)
{
    struct supply supply = { 0 };

    for (const struct fleet_node *node = nodes; node < nodes + count; node++) {
        AUTO_FREE struct unit *units = xcalloc(node->count, sizeof *units);
        size_t unit_count = units_of_node(node->devices, node->count, node->down, units);

        for (size_t i = 0; i < unit_count; i++)
            group_of(&supply, units[i].port)->serving += device_state_serves(units[i].state);
    }
    return supply;
}

void supply_release(struct supply *supply)
{
    free(supply->groups);
}

bool supply_differs(const struct device *before, const struct device *after)
{
    /* Whether a port that has gone still counts against its card depends on its holder. */
    return !match_alike(before, after) || before->reported_state != after->reported_state ||
           (after->reported_state == DEVICE_MISSING && before->held != after->held) ||
           !text_equal(before->pci_address, after->pci_address) ||
           !text_equal(before->node, after->node);
}

void supply_offer_to(struct supply *supply, const struct catalog_view *namespace)
{
    supply->namespace = namespace;
    for (size_t i = 0; i < supply->count; i++) {
        const struct device *sample = supply->groups[i].sample;

        supply->groups[i].whole_cards = node_mode_traits(sample->node_mode).whole_card &&
                                        catalog_view_has_region(namespace, sample->interface_id);
    }
}

static struct availability unavailable(const char *reason, const char *message)
{
    return (struct availability){ .condition = { "Available", false, reason, message } };
}

/* No message has a count or a node's name, which would have it rewritten at every change. */
struct availability availability_of(const struct mapping *mapping, const struct supply *supply)
{
    enum match best = MATCH_NOTHING;
    size_t serving = 0;

    if (mapping->problem)
        return unavailable("Invalid", mapping->problem);
    if (!catalog_view_is_usable(supply->namespace, mapping))
        return unavailable("Ambiguous", "the namespace has both an AcceleratorFunction and an "
                                        "FpgaRegion of this name; delete one");

    for (size_t i = 0; i < supply->count; i++) {
        const struct supply_group *group = &supply->groups[i];
        enum match match = device_match(group->sample, mapping, group->whole_cards);

        best = MAX(best, match);
        if (match == MATCH_ALL)
            serving += group->serving;
    }
    if (serving > 0)
        return (struct availability){ serving, { "Available", true, "DevicesFound", "" } };

    switch (best) {
    case MATCH_NOTHING:
        return unavailable("NoSuchInterface", "no node has a card with this interface");
    case MATCH_INTERFACE:
        return unavailable("WrongMode",
                           "the nodes that have a card with this interface are in another mode");
    case MATCH_MODE:
        return unavailable("NotLoaded", "no port in af mode holds this function");
    case MATCH_ALL:
        break;
    }
    return unavailable("Unhealthy", "every device that could serve it is unhealthy, withheld or "
                                    "on a node that is down");
}
