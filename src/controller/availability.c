#include "availability.h"

#include <kubefpga/base/map.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/bitstream_report.h>
#include <kubefpga/objects/serving.h>

#include <stdio.h>
#include <sys/param.h>

/* Of units that a pod can get. */
struct tally {
    size_t serving;
    size_t unreserved;
    struct map reserved; /* from a namespace to a size_t */
};

/* Units that serve the same mappings. */
struct lot {
    const struct device *sample;
    struct tally units;
    bool store_is_unknown;
};

/* Ports whose nodes report the same of their files. */
struct staging {
    const struct device *reporter;
    struct tally ports;
};

/* The units of one interface, shell and mode. */
struct supply_group {
    struct lot all;
    struct map by_function; /* to a struct lot; see function_of() */

    /* Only in mode dra, where the mapping says what a unit is, and may name its file. */
    struct tally cards;
    struct map stagings; /* from the address of the reports, which equal ones share */

    bool whole_cards; /* for the namespace that is asked about */
};

static bool by_claims(const struct device *device)
{
    return node_mode_traits(device->node_mode).by_claims;
}

static bool same_group(const struct device *a, const struct device *b)
{
    return a->node_mode == b->node_mode && text_equal(a->interface_id, b->interface_id) &&
           text_equal(a->shell, b->shell);
}

/* What device_match() compares with a mapping in mode af. */
static const char *function_of(const struct device *device)
{
    return by_claims(device) ? device_function(device) : device->offered_function;
}

static void add_reserved(const char *tenant, void *amount, void *context)
{
    struct tally *tally = context;
    size_t *reserved = map_get(&tally->reserved, tenant) ?: xcalloc(1, sizeof *reserved);

    map_put(&tally->reserved, tenant, reserved);
    *reserved += *(const size_t *)amount;
}

static void tally_add(struct tally *tally, const struct device *port)
{
    tally->serving++;
    if (port->reserved_for[0])
        add_reserved(port->reserved_for, &(size_t){ 1 }, tally);
    else
        tally->unreserved++;
}

static void tally_merge(struct tally *tally, const struct tally *other)
{
    tally->serving += other->serving;
    tally->unreserved += other->unreserved;
    map_each(&other->reserved, add_reserved, tally);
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

static void lot_free(void *lot)
{
    map_clear(&((struct lot *)lot)->units.reserved, free);
    free(lot);
}

static void staging_free(void *staging)
{
    map_clear(&((struct staging *)staging)->ports.reserved, free);
    free(staging);
}

static struct supply_group *group_of(struct supply *supply, const struct device *device)
{
    for (size_t i = 0; i < supply->count; i++) {
        if (same_group(supply->groups[i].all.sample, device))
            return &supply->groups[i];
    }
    supply->groups = xreallocarray(supply->groups, supply->count + 1, sizeof *supply->groups);
    supply->groups[supply->count] = (struct supply_group){ .all.sample = device };
    return &supply->groups[supply->count++];
}

static struct lot *lot_of(struct supply_group *group, const struct device *device)
{
    struct lot *lot = map_get(&group->by_function, function_of(device));

    if (!lot) {
        lot = xcalloc(1, sizeof *lot);
        lot->sample = device;
        map_put(&group->by_function, function_of(device), lot);
    }
    return lot;
}

static struct staging *staging_of(struct supply_group *group, const struct device *reporter)
{
    char key[sizeof "0x" + 2 * sizeof(void *)];

    snprintf(key, sizeof key, "%p", (const void *)reporter->bitstreams);
    struct staging *staging = map_get(&group->stagings, key);
    if (!staging) {
        staging = xcalloc(1, sizeof *staging);
        staging->reporter = reporter;
        map_put(&group->stagings, key, staging);
    }
    return staging;
}

static void lot_add(struct lot *lot, const struct device *port)
{
    tally_add(&lot->units, port);
    lot->store_is_unknown |= !port->store_is_known;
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
    struct lot *lot = lot_of(group, port);

    if (!device_state_serves(units[index].state))
        return;
    lot_add(&group->all, port);
    lot_add(lot, port);
    if (!by_claims(port))
        return;
    tally_add(&staging_of(group, device_reporter(port, node->devices, node->count))->ports, port);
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
        map_clear(&supply->groups[i].all.units.reserved, free);
        map_clear(&supply->groups[i].cards.reserved, free);
        map_clear(&supply->groups[i].by_function, lot_free);
        map_clear(&supply->groups[i].stagings, staging_free);
    }
    free(supply->groups);
    map_clear(&supply->staged, tally_free);
}

bool supply_differs(const struct device *before, const struct device *after)
{
    /* Whether a port that has gone still counts against its card depends on its holder. */
    return !same_group(before, after) || before->reported_state != after->reported_state ||
           (after->reported_state == DEVICE_MISSING && before->held != after->held) ||
           before->store_is_known != after->store_is_known ||
           !bitstream_reports_same_files(before->bitstreams, after->bitstreams) ||
           !text_equal(before->offered_function, after->offered_function) ||
           !text_equal(before->pci_address, after->pci_address) ||
           !text_equal(before->node, after->node);
}

void supply_offer_to(struct supply *supply, const struct catalog_view *namespace)
{
    supply->namespace = namespace;
    for (size_t i = 0; i < supply->count; i++) {
        struct supply_group *group = &supply->groups[i];
        const struct device *sample = group->all.sample;

        group->whole_cards = node_mode_traits(sample->node_mode).whole_card &&
                             catalog_view_has_region(namespace, sample->interface_id);
    }
}

/* False only where it is known that no pod could get the function. */
static bool may_have_function(const struct supply *supply, const struct lot *lot,
                              const struct mapping *mapping)
{
    const struct mapping_build *build = mapping_find_build(mapping, lot->sample->interface_id);

    if (!build->afu_id[0] || !supply->survey->made)
        return true;

    struct surveyed_file found = survey_find(supply->survey, build->interface_id, build->afu_id);
    if (found.file.declared)
        return found.stored;
    return found.stored || found.loaded || lot->store_is_unknown ||
           mapping->mode == MAPPING_MODE_AF;
}

struct staged_search {
    struct wanted_file file;
    struct tally *ports;
};

static void add_if_staged(const char *key, void *value, void *context)
{
    const struct staging *staging = value;
    const struct staged_search *search = context;

    (void)key;
    if (device_file(staging->reporter, &search->file) == FILE_PRESENT)
        tally_merge(search->ports, &staging->ports);
}

/* The ports in mode dra whose node has this very build. Many namespaces can map one. */
static const struct tally *staged_ports(struct supply *supply, const struct mapping_build *build)
{
    struct tally *staged = map_get(&supply->staged, build->bitstream);

    if (staged)
        return staged;
    staged = xcalloc(1, sizeof *staged);
    map_put(&supply->staged, build->bitstream, staged);

    struct staged_search search = {
        wanted_file_named(supply->declared, build->interface_id, build->bitstream), staged
    };
    for (size_t i = 0; i < supply->count; i++) {
        if (text_equal(supply->groups[i].all.sample->interface_id, build->interface_id))
            map_each(&supply->groups[i].stagings, add_if_staged, &search);
    }
    return staged;
}

/* The part of the group that comes nearest to the mapping. */
static const struct lot *lot_for(const struct supply_group *group, const struct mapping *mapping)
{
    if (mapping->mode != MAPPING_MODE_AF)
        return &group->all;
    return map_get(&group->by_function, mapping->builds[0].afu_id) ?: &group->all;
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
        const struct lot *lot = lot_for(group, mapping);
        bool takes_cards = by_claims(lot->sample) && mapping->mode == MAPPING_MODE_REGIONDEVEL;
        const struct tally *tally = takes_cards ? &group->cards : &lot->units;
        enum match match = device_match(lot->sample, mapping, group->whole_cards);

        if (by_claims(lot->sample) != (supply->claims || is_function))
            match = MIN(match, MATCH_INTERFACE);
        count.best = MAX(count.best, match);
        if (match != MATCH_ALL)
            continue;

        size_t admitting = tally_admitting(tally, supply->namespace);
        count.serving += tally->serving;
        count.admitting += admitting;
        if (!is_function && may_have_function(supply, lot, mapping))
            count.usable += admitting;
    }
    for (size_t i = 0; is_function && i < mapping->build_count; i++)
        count.usable +=
            tally_admitting(staged_ports(supply, &mapping->builds[i]), supply->namespace);
    return count;
}

static struct condition unavailable(const char *reason, const char *message)
{
    return (struct condition){ "Available", false, reason, message };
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
static struct condition judge(const struct mapping *mapping, const struct supply *supply,
                              struct count count)
{
    bool is_function = mapping->mode == MAPPING_MODE_FUNCTION;

    if (mapping->shortfall)
        return (struct condition){ "Available", count.usable > 0, flaw_name(mapping->flaw),
                                   mapping->shortfall };
    if (count.usable > 0)
        return (struct condition){ "Available", true, "DevicesFound", "" };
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

struct availability availability_of(const struct mapping *mapping, struct supply *supply)
{
    if (mapping->problem)
        return (struct availability){ .condition =
                                          unavailable(flaw_name(mapping->flaw), mapping->problem) };
    if (!catalog_view_is_usable(supply->namespace, mapping))
        return (struct availability){
            .condition = unavailable("Ambiguous", "the namespace has a mapping of another kind "
                                                  "with this name; delete one"),
        };

    const struct count count = count_devices(mapping, supply);
    return (struct availability){ count.usable, count.best == MATCH_ALL,
                                  judge(mapping, supply, count) };
}
