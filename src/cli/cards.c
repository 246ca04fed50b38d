#include "cards.h"

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int cards_parse_flags(const struct verb *verb, int argc, char **argv, const struct flag *flags,
                      struct operands *operands, const struct flag_list *regions,
                      const char *const *state_directory)
{
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, operands);

    if (status != FLAGS_PARSED)
        return status;
    if (regions->count == 0)
        return by_hand_adopt_regions(*state_directory, &err) < 0 ? verb_fail(&err) : status;
    if (fpga_override_regions(regions->values, regions->count, &err) < 0)
        return verb_usage_error(verb, "%s", err.text);
    return status;
}

int cards_scan(const char *root, struct fpga_scan *scan, struct error *err)
{
    if (access(root, F_OK) < 0)
        return error_set_errno(err, "--root %s", root);
    return fpga_scan(root, scan, err);
}

const struct fpga_port *cards_find_port(const struct fpga_scan *scan, const char *name,
                                        struct error *err)
{
    const struct fpga_port *port = fpga_scan_find_port(scan, name);
    AUTO_BUFFER struct buffer known = { 0 };

    if (port)
        return port;
    for (size_t i = 0; i < scan->port_count; i++)
        buffer_printf(&known, "%s%s (%s)", i ? ", " : "", scan->ports[i].id, scan->ports[i].name);
    error_set(err, "there is no port %s; this machine has %s", name,
              known.length ? buffer_text(&known) : "none");
    return NULL;
}

const char *cards_find_card_id(const struct fpga_scan *scan, const char *name)
{
    const struct fpga_port *port = fpga_scan_find_port(scan, name);
    const struct fpga_card *card = port ? &port->card : fpga_scan_find_card(scan, name);

    return card ? card->id : name;
}

int cards_explain_unknown(const struct fpga_scan *scan, const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer known = { 0 };

    for (size_t i = 0; i < scan->card_count; i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", scan->cards[i].id);
    return error_set(err, "there is no card or port %s; this machine has %s", name,
                     known.length ? buffer_text(&known) : "none");
}

static int check_free(const struct fpga_port *port, const struct cards_change *change,
                      bool unless_waiting, struct error *err)
{
    if (change->state_directory[0] == '\0')
        return error_set(err, "--state-dir is empty");
    if (change->force ||
        by_hand_check_free(change->state_directory, port, unless_waiting, err) == 0)
        return 0;

    const struct error cause = *err;

    return error_set(err, "%s; --force changes it all the same", cause.text);
}

int cards_check_free(const struct fpga_port *port, const struct cards_change *change,
                     struct error *err)
{
    return check_free(port, change, false, err);
}

static int load_and_tell(const struct fpga_port *port, const struct bitstream *bitstream,
                         const struct cards_change *change, struct fpga_clock_report *clocks,
                         struct error *err)
{
    AUTO(fpga_release) struct fpga_hold *hold = fpga_hold(port, err);

    /* Again, since a container may have started meanwhile. None can while we hold the port. */
    if (!hold || cards_check_free(port, change, err) < 0)
        return -1;
    if (fpga_set_clocks(hold, fpga_clock_limits(bitstream), clocks, err) < 0)
        return -1;
    if (by_hand_note_load(change->state_directory, port, false, err) < 0) {
        fpga_restore_clocks(hold);
        return -1;
    }
    if (fpga_load(hold, bitstream, err) < 0)
        return -1;
    if (clocks->warning[0])
        fprintf(stderr, "%s: warning: %s\n", verb_program_name(), clocks->warning);
    return by_hand_note_load(change->state_directory, port, true, err);
}

int cards_program(const struct fpga_port *port, const struct bitstream *bitstream,
                  const struct cards_change *change, struct fpga_clock_report *clocks,
                  struct error *err)
{
    /* Before the hold, since giving a hold back resets the port. */
    if (fpga_check_load(port, bitstream, err) < 0 || cards_check_free(port, change, err) < 0)
        return error_wrap(err, "load %s", port->id);
    if (!change->dry_run && (load_and_tell(port, bitstream, change, clocks, err) < 0 ||
                             fpga_check_released(port, err) < 0))
        return error_wrap(err, "load %s", port->id);
    return 0;
}

/* Ctrl-C or a lost connection must not leave the card without its driver. */
static int reset_to_the_end(const char *root, const char *card_id, struct error *err)
{
    sigset_t interruptions;
    sigset_t before;

    sigemptyset(&interruptions);
    sigaddset(&interruptions, SIGINT);
    sigaddset(&interruptions, SIGTERM);
    sigaddset(&interruptions, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &interruptions, &before);

    int result = fpga_reset(root, card_id, err);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

int cards_reset(const char *root, const struct fpga_scan *scan, const char *card_id,
                const struct cards_change *change, struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan after = { 0 };

    for (size_t i = 0; i < scan->port_count; i++) {
        const struct fpga_port *port = &scan->ports[i];

        if (text_equal(port->card.id, card_id) && check_free(port, change, true, err) < 0)
            return error_wrap(err, "reset %s: %s", card_id, port->id);
    }
    if (reset_to_the_end(root, card_id, err) < 0 || fpga_scan(root, &after, err) < 0)
        return error_wrap(err, "reset %s", card_id);
    for (size_t i = 0; i < after.port_count; i++) {
        if (text_equal(after.ports[i].card.id, card_id) &&
            by_hand_note_reset(change->state_directory, &after.ports[i], err) < 0)
            return error_wrap(err, "%s is reset", card_id);
    }
    return 0;
}

int cards_install(const char *store, const struct bitstream *bitstream, bool force, bool dry_run,
                  struct error *err)
{
    if (store[0] == '\0')
        return error_set(err, "--store is empty");

    int outcome = dry_run ? store_plan_install(store, bitstream, force, err)
                          : store_install(store, bitstream, force, err);

    if (outcome < 0 && err->code == EEXIST) {
        const struct error cause = *err;

        return error_set(err, "%s; --force replaces it", cause.text);
    }
    return outcome;
}
