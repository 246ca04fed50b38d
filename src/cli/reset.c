#include "cards.h"
#include "verb.h"

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <stdio.h>

/* A name that the scan does not know may be the address of a card that has lost its driver. */
static const char *find_card_id(const struct fpga_scan *scan, const char *name)
{
    const struct fpga_port *port = fpga_scan_find_port(scan, name);
    const struct fpga_card *card = port ? &port->card : fpga_scan_find_card(scan, name);

    return card ? card->id : name;
}

static int explain_unknown(const struct fpga_scan *scan, const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer known = { 0 };

    for (size_t i = 0; i < scan->card_count; i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", scan->cards[i].id);
    return error_set(err, "there is no card or port %s; this machine has %s", name,
                     known.length ? buffer_text(&known) : "none");
}

static int print_ports(const char *root, const char *card_id, struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };

    if (fpga_scan(root, &scan, err) < 0)
        return -1;
    printf("Card %s is reset\n", card_id);
    for (size_t i = 0; i < scan.port_count; i++) {
        const struct fpga_port *port = &scan.ports[i];

        if (text_equal(port->card.id, card_id))
            printf("%s%s is %s, and holds AFU %s\n", port->id,
                   fpga_is_emulated(port) ? " (emulated)" : "", port->name, port->afu_id);
    }
    return 0;
}

static int reset(const char *root, const char *device, const struct cards_change *change,
                 struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };

    if (cards_scan(root, &scan, err) < 0)
        return -1;

    const char *card_id = find_card_id(&scan, device);

    if (!card_id[0] && device[0])
        return error_set(err,
                         "%s has no FME (management engine) on this machine; reset its card "
                         "where that is",
                         device);
    if (cards_reset(root, &scan, card_id, change, err) < 0)
        return err->code == ENODEV && card_id == device ? explain_unknown(&scan, device, err) : -1;
    return print_ports(root, card_id, err);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    const char *root = "/";
    const char *device = NULL;
    struct cards_change change = { .state_directory = AGENT_DEFAULT_STATE_DIRECTORY };
    const struct flag flags[] = {
        { .name = "device",
          .letter = 'd',
          .value_name = "ID",
          .text = &device,
          .required = true,
          .help = "the card or any of its ports, by ID, kernel name or device node" },
        { .name = "force",
          .enabled = &change.force,
          .help = "reset a card on which a pod runs, if nothing has it open" },
        CARDS_ROOT_FLAG(&root),
        CARDS_STATE_FLAG(&change.state_directory),
        { 0 },
    };
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, NULL);

    if (status != FLAGS_PARSED)
        return status;
    return reset(root, device, &change, &err) < 0 ? verb_fail(&err) : EXIT_OK;
}

static const struct verb reset_verb = {
    .name = "reset",
    .group = VERB_GROUP_CARDS,
    .summary = "Reset a card that no process has open, with all of its ports",
    .example = "--device 0000:05:00.0",
    .run = run,
};
VERB_REGISTER(reset_verb);
