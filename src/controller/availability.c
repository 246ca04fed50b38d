#include "availability.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

#include <stdio.h>

#define ANY_MODE ""

struct tally {
    size_t present;
    size_t usable;
};

struct tally_key {
    char text[128];
};

struct supply_port *supply_port_from_json(const json_t *device)
{
    const json_t *status = JSON_AT(device, "status");
    const json_t *offered = condition_find(JSON_AT(status, "conditions"), "Offered");
    struct supply_port *port = xcalloc(1, sizeof *port);

    snprintf(port->card, sizeof port->card, "%s/%s", JSON_TEXT_AT(device, "spec", "nodeName"),
             JSON_TEXT_AT(status, "pciAddress"));
    TEXT_COPY(port->interface_id, JSON_TEXT_AT(status, "interfaceId"));
    TEXT_COPY(port->mode, JSON_TEXT_AT(status, "mode"));
    if (text_equal(port->mode, MODE_AF))
        TEXT_COPY(port->afu_id, JSON_TEXT_AT(status, "afuId"));
    /* A move takes seconds, which is not worth rewriting every mapping twice. */
    port->usable = json_is_true(JSON_AT(status, "healthy")) &&
                   (!text_equal(JSON_TEXT_AT(offered, "status"), "False") ||
                    text_equal(JSON_TEXT_AT(offered, "reason"), "Moving"));
    return port;
}

static struct tally_key key_of(const char *interface_id, const char *mode, const char *afu_id)
{
    struct tally_key key;

    snprintf(key.text, sizeof key.text, "%s/%s/%s", interface_id, mode, afu_id);
    return key;
}

static struct tally *ensure_tally(struct map *tallies, const char *key)
{
    struct tally *tally = map_get(tallies, key);

    if (!tally) {
        tally = xcalloc(1, sizeof *tally);
        map_put(tallies, key, tally);
    }
    return tally;
}

static void count_port(struct tally *tally, const struct supply_port *port)
{
    tally->present++;
    tally->usable += port->usable;
}

/* A whole card is one device, which is usable while all of its ports are. */
static void count_card(struct supply *supply, struct tally *tally, const struct supply_port *port)
{
    struct tally *card = ensure_tally(&supply->cards, port->card);

    if (card->present == 0)
        count_port(tally, port);
    else if (card->usable == card->present && !port->usable)
        tally->usable--;
    count_port(card, port);
}

static struct tally *tally_for(struct supply *supply, const struct supply_port *port,
                               const char *mode, const char *afu_id)
{
    return ensure_tally(&supply->tallies, key_of(port->interface_id, mode, afu_id).text);
}

void supply_add(struct supply *supply, const struct supply_port *port)
{
    count_port(tally_for(supply, port, ANY_MODE, ""), port);
    if (text_equal(port->mode, MODE_REGIONDEVEL))
        count_card(supply, tally_for(supply, port, port->mode, ""), port);
    else if (port->mode[0])
        count_port(tally_for(supply, port, port->mode, ""), port);
    if (port->afu_id[0])
        count_port(tally_for(supply, port, port->mode, port->afu_id), port);
}

void supply_release(struct supply *supply)
{
    map_clear(&supply->tallies, free);
    map_clear(&supply->cards, free);
}

static struct tally look_up(const struct supply *supply, const struct mapping *mapping,
                            const char *mode, const char *afu_id)
{
    const struct tally *tally =
        map_get(&supply->tallies, key_of(mapping->interface_id, mode, afu_id).text);

    return tally ? *tally : (struct tally){ 0 };
}

static struct tally count_serving(const struct mapping *mapping, struct neighbours neighbours,
                                  const struct supply *supply)
{
    const char *afu_id = mapping->mode == MAPPING_MODE_AF ? mapping->afu_id : "";
    struct tally serving = look_up(supply, mapping, mapping_mode_name(mapping->mode), afu_id);

    /* A namespace that may have whole cards also gets its functions loaded on them. */
    if (mapping->mode == MAPPING_MODE_REGION && neighbours.whole_cards) {
        struct tally cards = look_up(supply, mapping, MODE_REGIONDEVEL, "");

        serving.present += cards.present;
        serving.usable += cards.usable;
    }
    return serving;
}

static struct availability unavailable(const char *reason, const char *message)
{
    return (struct availability){ .condition = { "Available", false, reason, message } };
}

/* No message has a count or a node's name, which would have it rewritten at every change. */
struct availability availability_of(const struct mapping *mapping, struct neighbours neighbours,
                                    const struct supply *supply)
{
    if (mapping->problem)
        return unavailable("Invalid", mapping->problem);
    if (neighbours.same_name)
        return unavailable("Ambiguous", "the namespace has both an AcceleratorFunction and an "
                                        "FpgaRegion of this name; delete one");

    struct tally serving = count_serving(mapping, neighbours, supply);
    if (serving.usable > 0)
        return (struct availability){ serving.usable, { "Available", true, "DevicesFound", "" } };
    if (serving.present > 0)
        return unavailable("Unhealthy",
                           "every device that could serve it is unhealthy or withheld");
    if (look_up(supply, mapping, ANY_MODE, "").present == 0)
        return unavailable("NoSuchInterface", "no node has a card with this interface");
    if (look_up(supply, mapping, mapping_mode_name(mapping->mode), "").present == 0)
        return unavailable("WrongMode",
                           "the nodes that have a card with this interface are in another mode");
    return unavailable("NotLoaded", "no port in af mode holds this function");
}
