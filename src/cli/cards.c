#include "cards.h"

#include "verb.h"

#include <kubefpga/base/buffer.h>

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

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

int cards_check_free(const struct fpga_port *port, const struct cards_change *change,
                     struct error *err)
{
    if (change->state_directory[0] == '\0')
        return error_set(err, "--state-dir is empty");
    if (change->force || by_hand_check_free(change->state_directory, port, err) == 0)
        return 0;

    const struct error cause = *err;

    return error_set(err, "%s; --force changes it all the same", cause.text);
}

static int load_and_tell(const struct fpga_port *port, const struct bitstream *bitstream,
                         const struct cards_change *change, struct error *err)
{
    AUTO(fpga_release) struct fpga_hold *hold = fpga_hold(port, err);

    /* Again, since a container may have started meanwhile. None can while we hold the port. */
    if (!hold || cards_check_free(port, change, err) < 0)
        return -1;
    if (by_hand_note_load(change->state_directory, port, false, err) < 0 ||
        fpga_load(hold, bitstream, err) < 0)
        return -1;
    return by_hand_note_load(change->state_directory, port, true, err);
}

int cards_program(const struct fpga_port *port, const struct bitstream *bitstream,
                  const struct cards_change *change, struct error *err)
{
    struct error warning = { 0 };

    /* Before the hold, since giving a hold back resets the port. */
    if (fpga_check_load(port, bitstream, err) < 0 || cards_check_free(port, change, err) < 0)
        return error_wrap(err, "load %s", port->id);
    if (bitstream_clock_warning(bitstream, &warning))
        fprintf(stderr, "%s: warning: %s\n", verb_program_name(), warning.text);
    if (!change->dry_run && load_and_tell(port, bitstream, change, err) < 0)
        return error_wrap(err, "load %s", port->id);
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
