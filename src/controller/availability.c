#include "availability.h"

#include <kubefpga/base/map.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/serving.h>

#include <sys/param.h>

struct supply_group {
    const struct device *sample;
    size_t serving;
    size_t unreserved;
    struct map reserved; /* from a namespace to a size_t */
    bool store_is_unknown;

    /* For the namespace that is asked about. */
    size_t admitting;
    bool whole_cards;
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

static void add_unit(struct supply *supply, const struct unit *unit)
{
    struct supply_group *group = group_of(supply, unit->port);
    const char *tenant = unit->port->reserved_for;

    if (!device_state_serves(unit->state))
        return;
    group->serving++;
    group->store_is_unknown |= !unit->port->store_is_known;
    if (!tenant[0]) {
        group->unreserved++;
        return;
    }

    size_t *reserved = map_get(&group->reserved, tenant) ?: xcalloc(1, sizeof *reserved);
    map_put(&group->reserved, tenant, reserved);
    ++*reserved;
}

struct supply supply_of(const struct fleet_node *nodes, size_t count, const struct survey *survey)
{
    struct supply supply = { .survey = survey };

    for (const struct fleet_node *node = nodes; node < nodes + count; node++) {
        AUTO_FREE struct unit *units = xcalloc(node->count, sizeof *units);
        size_t unit_count = units_of_node(node->devices, node->count, node->down, units);

        for (size_t i = 0; i < unit_count; i++)
            add_unit(&supply, &units[i]);
    }
    return supply;
}

void supply_release(struct supply *supply)
{
    for (size_t i = 0; i < supply->count; i++)
        map_clear(&supply->groups[i].reserved, free);
    free(supply->groups);
}

bool supply_differs(const struct device *before, const struct device *after)
{
    /* Whether a port that has gone still counts against its card depends on its holder. */
    return !match_alike(before, after) || before->reported_state != after->reported_state ||
           (after->reported_state == DEVICE_MISSING && before->held != after->held) ||
           before->store_is_known != after->store_is_known ||
           !text_equal(before->reserved_for, after->reserved_for) ||
           !text_equal(before->pci_address, after->pci_address) ||
           !text_equal(before->node, after->node);
}

void supply_offer_to(struct supply *supply, const struct catalog_view *namespace)
{
    supply->namespace = namespace;
    for (size_t i = 0; i < supply->count; i++) {
        struct supply_group *group = &supply->groups[i];
        const size_t *reserved = map_get(&group->reserved, namespace->namespace);

        group->admitting = group->unreserved + (reserved ? *reserved : 0);
        group->whole_cards = node_mode_traits(group->sample->node_mode).whole_card &&
                             catalog_view_has_region(namespace, group->sample->interface_id);
    }
}

/* False only where it is known that no pod could get the function. */
static bool may_have_function(const struct supply *supply, const struct supply_group *group,
                              const struct mapping *mapping)
{
    const struct mapping_build *build = mapping_find_build(mapping, group->sample->interface_id);

    if (!build->afu_id[0] || !supply->survey->made)
        return true;

    struct surveyed_file found = survey_find(supply->survey, build->interface_id, build->afu_id);
    if (found.file.declared)
        return found.stored;
    return found.stored || found.loaded || group->store_is_unknown ||
           node_mode_traits(group->sample->node_mode).names_function;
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
    size_t admitting = 0;
    size_t usable = 0;

    if (mapping->problem)
        return unavailable("Invalid", mapping->problem);
    if (!catalog_view_is_usable(supply->namespace, mapping))
        return unavailable("Ambiguous", "the namespace has both an AcceleratorFunction and an "
                                        "FpgaRegion of this name; delete one");

    for (size_t i = 0; i < supply->count; i++) {
        const struct supply_group *group = &supply->groups[i];
        enum match match = device_match(group->sample, mapping, group->whole_cards);

        best = MAX(best, match);
        if (match != MATCH_ALL)
            continue;
        serving += group->serving;
        admitting += group->admitting;
        if (may_have_function(supply, group, mapping))
            usable += group->admitting;
    }
    if (usable > 0)
        return (struct availability){ usable, { "Available", true, "DevicesFound", "" } };
    if (admitting > 0)
        return unavailable("NoFile",
                           "no node has the function's file; see `kubectl get "
                           "bitstreams`, or declare it with `kubefpga bitstream manifest`");
    if (serving > 0)
        return unavailable("Reserved", "every device that could serve it is reserved for another "
                                       "namespace, until `kubectl fpga release`");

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
