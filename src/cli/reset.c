#include "cards.h"
#include "verb.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <stdio.h>

static int print_ports(const char *root, const char *card_id, struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };

    if (fpga_scan(root, &scan, err) < 0)
        return -1;
    printf("Card %s is reset\n", card_id);
    for (size_t i = 0; i < scan.port_count; i++) {
        const struct fpga_port *port = &scan.ports[i];

        if (text_equal(port->card.id, card_id))
            printf("%s%s is %s%s%s\n", port->id, fpga_is_emulated(port) ? " (emulated)" : "",
                   port->name, port->hides_function ? "" : ", and holds AFU ", port->afu_id);
    }
    return 0;
}

static int reset(const char *root, const char *device, const struct cards_change *change,
                 struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };

    if (cards_scan(root, &scan, err) < 0)
        return -1;

    const char *card_id = cards_find_card_id(&scan, device);

    if (!card_id[0] && device[0])
        return error_set(err,
                         "%s has no FME (management engine) on this machine; reset its card "
                         "where that is",
                         device);
    if (cards_reset(root, &scan, card_id, change, err) < 0)
        return err->code == ENODEV && card_id == device ? cards_explain_unknown(&scan, device, err)
                                                        : -1;
    return print_ports(root, card_id, err);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    const char *root = "/";
    const char *device = NULL;
    struct cards_change change = { .state_directory = AGENT_DEFAULT_STATE_DIRECTORY };
    struct flag_list regions = { 0 };
    const struct flag flags[] = {
        CARDS_CARD_FLAG(&device),
        { .name = "force",
          .enabled = &change.force,
          .help = "reset a card on which a pod runs, if nothing has it open" },
        CARDS_REGION_FLAG(&regions),
        CARDS_ROOT_FLAG(&root),
        CARDS_STATE_FLAG(&change.state_directory),
        { 0 },
    };
    struct error err = { 0 };
    int status =
        cards_parse_flags(verb, argc, argv, flags, NULL, &regions, &change.state_directory);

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
