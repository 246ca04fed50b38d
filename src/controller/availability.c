#include "availability.h"

#include <kubefpga/base/map.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/bitstream_report.h>
#include <kubefpga/objects/serving.h>

#include <sys/param.h>

/* Of units that a pod can get. */
struct tally {
    size_t serving;
    size_t unreserved;
    struct map reserved; /* from a namespace to a size_t */
};

struct supply_group {
    const struct device *sample;
    struct tally units;
    bool store_is_unknown;

    /* Only in mode dra, where the mapping says what a unit is, and may name its file. */
    struct tally cards;
    struct staging_port {
        const struct device *port;
        const struct device *reporter;
    } * ports;

    bool whole_cards; /* for the namespace that is asked about */
};

static bool by_claims(const struct device *device)
{
    return node_mode_traits(device->node_mode).by_claims;
}

/* All that device_match() reads. */
static bool match_alike(const struct device *a, const struct device *b)
{
    return a->node_mode == b->node_mode && text_equal(a->offered_function, b->offered_function) &&
           text_equal(a->interface_id, b->interface_id) && text_equal(a->shell, b->shell) &&
           (!by_claims(a) || text_equal(device_function(a), device_function(b)));
}

static void tally_add(struct tally *tally, const struct device *port)
{
    const char *tenant = port->reserved_for;

    tally->serving++;
    if (!tenant[0]) {
        tally->unreserved++;
        return;
    }

    size_t *reserved = map_get(&tally->reserved, tenant) ?: xcalloc(1, sizeof *reserved);
    map_put(&tally->reserved, tenant, reserved);
    ++*reserved;
}

static size_t tally_admitting(const struct tally *tally, const struct catalog_view *namespace)
{
    const size_t *reserved = map_get(&tally->reserved, namespace->namespace);

    return tally->unreserved + (reserved ? *reserved : 0);
}

static void tally_free(void *tally)
{
    map_clear(&((struct tally *)tally)->reserved, free);
    free(tally);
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

/* Whether the unit is the first of a card that a pod can get whole. */
static bool leads_sound_card(const struct unit *units, size_t count, size_t index)
{
    for (size_t i = 0; i < count; i++) {
        if (text_equal(units[i].port->pci_address, units[index].port->pci_address) &&
            units[i].state != DEVICE_MISSING && (i < index || !device_state_serves(units[i].state)))
            return false;
    }
    return true;
}

static void add_unit(struct supply *supply, const struct fleet_node *node, const struct unit *units,
                     size_t count, size_t index)
{
    const struct device *port = units[index].port;
    struct supply_group *group = group_of(supply, port);

    if (!device_state_serves(units[index].state))
        return;
    tally_add(&group->units, port);
    group->store_is_unknown |= !port->store_is_known;
    if (!by_claims(port))
        return;
    group->ports = xreallocarray(group->ports, group->units.serving, sizeof *group->ports);
    group->ports[group->units.serving - 1] =
        (struct staging_port){ port, device_reporter(port, node->devices, node->count) };
    if (leads_sound_card(units, count, index))
        tally_add(&group->cards, port);
}

void supply_add(struct supply *supply, const struct fleet_node *nodes, size_t count)
{
    for (const struct fleet_node *node = nodes; node < nodes + count; node++) {
        AUTO_FREE struct unit *units = xcalloc(node->count, sizeof *units);
        size_t unit_count = units_of_node(node->devices, node->count, node->down, units);

        for (size_t i = 0; i < unit_count; i++)
            add_unit(supply, node, units, unit_count, i);
    }
}

void supply_release(struct supply *supply)
{
    for (size_t i = 0; i < supply->count; i++) {
        map_clear(&supply->groups[i].units.reserved, free);
        map_clear(&supply->groups[i].cards.reserved, free);
        free(supply->groups[i].ports);
    }
    free(supply->groups);
    map_clear(&supply->staged, tally_free);
}

bool supply_differs(const struct device *before, const struct device *after)
{
    /* Whether a port that has gone still counts against its card depends on its holder. */
    return !match_alike(before, after) || before->reported_state != after->reported_state ||
           (after->reported_state == DEVICE_MISSING && before->held != after->held) ||
           before->store_is_known != after->store_is_known ||
           !bitstream_reports_same_files(before->bitstreams, after->bitstreams) ||
           !text_equal(before->reserved_for, after->reserved_for) ||
           !text_equal(before->pci_address, after->pci_address) ||
           !text_equal(before->node, after->node);
}

void supply_offer_to(struct supply *supply, const struct catalog_view *namespace)
{
    supply->namespace = namespace;
    for (size_t i = 0; i < supply->count; i++) {
        struct supply_group *group = &supply->groups[i];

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
           mapping->mode == MAPPING_MODE_AF;
}

/* The ports in mode dra whose node has this very build. Many namespaces can map one. */
static const struct tally *staged_ports(struct supply *supply, const struct mapping_build *build)
{
    struct tally *staged = map_get(&supply->staged, build->bitstream);

    if (staged)
        return staged;
    staged = xcalloc(1, sizeof *staged);
    map_put(&supply->staged, build->bitstream, staged);

    struct wanted_file file =
        wanted_file_named(supply->declared, build->interface_id, build->bitstream);
    for (size_t i = 0; i < supply->count; i++) {
        const struct supply_group *group = &supply->groups[i];

        if (!group->ports || !text_equal(group->sample->interface_id, build->interface_id))
            continue;
        for (size_t j = 0; j < group->units.serving; j++) {
            if (device_file(group->ports[j].reporter, &file) == FILE_PRESENT)
                tally_add(staged, group->ports[j].port);
        }
    }
    return staged;
}

/* What the devices have for one mapping. */
struct count {
    enum match best;
    size_t serving;
    size_t admitting; /* of those, the ones that its namespace can have */
    size_t usable;    /* and of those, the ones that can get the function */
};

static struct count count_devices(const struct mapping *mapping, struct supply *supply)
{
    bool is_function = mapping->mode == MAPPING_MODE_FUNCTION;
    struct count count = { MATCH_NOTHING, 0, 0, 0 };

    for (size_t i = 0; i < supply->count; i++) {
        const struct supply_group *group = &supply->groups[i];
        bool takes_cards = by_claims(group->sample) && mapping->mode == MAPPING_MODE_REGIONDEVEL;
        const struct tally *tally = takes_cards ? &group->cards : &group->units;
        enum match match = device_match(group->sample, mapping, group->whole_cards);

        if (by_claims(group->sample) != (supply->claims || is_function))
            match = MIN(match, MATCH_INTERFACE);
        count.best = MAX(count.best, match);
        if (match != MATCH_ALL)
            continue;

        size_t admitting = tally_admitting(tally, supply->namespace);
        count.serving += tally->serving;
        count.admitting += admitting;
        if (!is_function && may_have_function(supply, group, mapping))
            count.usable += admitting;
    }
    for (size_t i = 0; is_function && i < mapping->build_count; i++)
        count.usable +=
            tally_admitting(staged_ports(supply, &mapping->builds[i]), supply->namespace);
    return count;
}

static struct availability unavailable(const char *reason, const char *message)
{
    return (struct availability){ .condition = { "Available", false, reason, message } };
}

static const char *flaw_name(enum mapping_flaw flaw)
{
    static const char *const names[] = {
        [MAPPING_WHOLE] = "Invalid",
        [MAPPING_BITSTREAM_MISSING] = "MissingBitstream",
        [MAPPING_INTERFACE_CLASH] = "InterfaceClash",
    };

    return names[flaw];
}

/* No message has a count or a node's name, which would have it rewritten at every change. */
struct availability availability_of(const struct mapping *mapping, struct supply *supply)
{
    bool is_function = mapping->mode == MAPPING_MODE_FUNCTION;

    if (mapping->problem)
        return unavailable(flaw_name(mapping->flaw), mapping->problem);
    if (!catalog_view_is_usable(supply->namespace, mapping))
        return unavailable("Ambiguous", "the namespace has a mapping of another kind with this "
                                        "name; delete one");

    struct count count = count_devices(mapping, supply);
    if (mapping->shortfall)
        return (struct availability){
            count.usable,
            { "Available", count.usable > 0, flaw_name(mapping->flaw), mapping->shortfall },
        };
    if (count.usable > 0)
        return (struct availability){ count.usable, { "Available", true, "DevicesFound", "" } };
    if (count.admitting > 0 && is_function)
        return unavailable("NoFile", "no node that has the card has its build's file yet; see "
                                     "`kubectl get bitstreams`");
    if (count.admitting > 0)
        return unavailable("NoFile",
                           "no node has the function's file; see `kubectl get "
                           "bitstreams`, or declare it with `kubefpga bitstream manifest`");
    if (count.serving > 0)
        return unavailable("Reserved", "every device that could serve it is reserved for another "
                                       "namespace, until `kubectl fpga release`");

    switch (count.best) {
    case MATCH_NOTHING:
        return unavailable("NoSuchInterface", is_function
                                                  ? "no node has a card that it has a build for"
                                                  : "no node has a card with this interface");
    case MATCH_INTERFACE:
        return unavailable(
            "WrongMode",
            is_function || supply->claims
                ? "pods get it by claims, but no node with such a card is in mode dra"
                : "the nodes that have a card with this interface are in another mode");
    case MATCH_MODE:
        return unavailable("NotLoaded", supply->claims ? "no port holds this function"
                                                       : "no port in af mode holds this function");
    case MATCH_ALL:
        break;
    }
    return unavailable("Unhealthy", "every device that could serve it is unhealthy, withheld or "
                                    "on a node that is down");
}
