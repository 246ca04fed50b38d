#include "cards.h"
#include "verb.h"

#include <kubefpga/base/text.h>
#include <kubefpga/fpga/by_hand.h>

#include <stdio.h>

static void print_functions(const struct fpga_scan *scan, const char *card_id)
{
    size_t printed = 0;

    for (size_t i = 0; i < scan->port_count; i++) {
        const struct fpga_port *port = &scan->ports[i];

        for (size_t k = 0; k < port->function_count && text_equal(port->card.id, card_id); k++) {
            const struct fpga_function *function = &port->functions[k];

            printf("%s%s has %s (%s) as /dev/vfio/%d\n", port->id,
                   fpga_is_emulated(port) ? " (emulated)" : "", function->name, function->address,
                   function->group);
            printed++;
        }
    }
    if (printed == 0)
        printf("Card %s needs no setting up\n", card_id);
}

/* A container need not have its groups open. */
static int check_free(const struct fpga_scan *scan, const char *card_id,
                      const char *state_directory, struct error *err)
{
    for (size_t i = 0; i < scan->port_count; i++) {
        const struct fpga_port *port = &scan->ports[i];

        if (text_equal(port->card.id, card_id) && port->setup_replaces_functions &&
            by_hand_check_free(state_directory, port, true, err) < 0)
            return error_wrap(err, "replace the card's virtual functions");
    }
    return 0;
}

static int set_up(const char *root, const char *device, const char *state_directory,
                  struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan before = { 0 };
    AUTO_FPGA_SCAN struct fpga_scan after = { 0 };

    if (cards_scan(root, &before, err) < 0)
        return -1;

    const char *card_id = cards_find_card_id(&before, device);

    if (!fpga_scan_find_card(&before, card_id))
        return cards_explain_unknown(&before, device, err);
    if (check_free(&before, card_id, state_directory, err) < 0 ||
        fpga_setup(root, card_id, err) < 0 || fpga_scan(root, &after, err) < 0)
        return error_wrap(err, "set up %s", card_id);
    print_functions(&after, card_id);
    return 0;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    const char *root = "/";
    const char *device = NULL;
    const char *state_directory = AGENT_DEFAULT_STATE_DIRECTORY;
    struct flag_list regions = { 0 };
    const struct flag flags[] = {
        CARDS_CARD_FLAG(&device),
        CARDS_REGION_FLAG(&regions),
        CARDS_ROOT_FLAG(&root),
        CARDS_STATE_FLAG(&state_directory),
        { 0 },
    };
    struct error err = { 0 };
    int status = cards_parse_flags(verb, argc, argv, flags, NULL, &regions, &state_directory);

    if (status != FLAGS_PARSED)
        return status;
    return set_up(root, device, state_directory, &err) < 0 ? verb_fail(&err) : EXIT_OK;
}

static const struct verb setup_verb = {
    .name = "setup",
    .group = VERB_GROUP_CARDS,
    .summary = "Create the PCI functions of an OFS card's region, and bind them to vfio-pci",
    .example = "--device 0000:b1:00.0",
    .run = run,
};
VERB_REGISTER(setup_verb);
