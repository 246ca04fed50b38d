/* A note is a file with "<boot ID> <time> begun", or "... succeeded". */
#include <kubefpga/fpga/by_hand.h>

#include <kubefpga/base/clock.h>
#include <kubefpga/base/file.h>
#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define SUCCEEDED "succeeded"

enum {
    MAX_STATE_SIZE = 4 << 20,
};

/* An emulated port under another root may have a real one's ID. */
static char *note_path(const char *state_directory, const struct fpga_port *port, const char *kind)
{
    return xasprintf("%s/%s-%s.%s", state_directory, fpga_driver_name(port->driver), port->id,
                     kind);
}

static int read_note(const char *state_directory, const struct fpga_port *port, const char *kind,
                     char stamp[BY_HAND_STAMP_SIZE], struct error *err)
{
    AUTO_FREE char *path = note_path(state_directory, port, kind);
    AUTO_BUFFER struct buffer note = { 0 };

    if (file_read(path, BY_HAND_STAMP_SIZE - 1, &note, err) < 0)
        return err->code == ENOENT ? 0 : -1;

    AUTO_FREE char *boot_id = file_read_boot_id(err);

    if (!boot_id)
        return -1;
    if (text_starts_with(buffer_text(&note), boot_id))
        text_copy(stamp, BY_HAND_STAMP_SIZE, buffer_text(&note));
    return 0;
}

int by_hand_read_load(const char *state_directory, const struct fpga_port *port,
                      struct hand_load *load, struct error *err)
{
    *load = (struct hand_load){ 0 };
    if (read_note(state_directory, port, "load", load->stamp, err) < 0)
        return -1;
    load->succeeded = text_ends_with(load->stamp, SUCCEEDED);
    return read_note(state_directory, port, "reset", load->reset_stamp, err);
}

static int write_note(const char *state_directory, const struct fpga_port *port, const char *kind,
                      const char *outcome, struct error *err)
{
    if (access(state_directory, F_OK) < 0 && errno == ENOENT)
        return 0;

    AUTO_FREE char *boot_id = file_read_boot_id(err);

    if (!boot_id)
        return -1;

    AUTO_FREE char *path = note_path(state_directory, port, kind);
    AUTO_FREE char *note = xasprintf("%s %" PRId64 " %s", boot_id, clock_monotonic_ns(), outcome);

    if (file_replace(path, note, strlen(note), 0644, err) < 0)
        return error_wrap(err, "tell the node's agent");
    return 0;
}

int by_hand_note_load(const char *state_directory, const struct fpga_port *port, bool succeeded,
                      struct error *err)
{
    return write_note(state_directory, port, "load", succeeded ? SUCCEEDED : "begun", err);
}

int by_hand_note_reset(const char *state_directory, const struct fpga_port *port, struct error *err)
{
    return write_note(state_directory, port, "reset", SUCCEEDED, err);
}

int by_hand_adopt_regions(const char *state_directory, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/state.json", state_directory);
    /* Where that cannot be read, a scan goes on, and by_hand_check_free() stops any change. */
    json_auto_t *state = json_load_file(path, 0, NULL);
    const json_t *regions = JSON_AT(state, "regions");
    size_t count = json_array_size(regions);
    AUTO_FREE const char **texts = xcalloc(count + 1, sizeof *texts);

    for (size_t i = 0; i < count; i++)
        texts[i] = json_string_value(json_array_get(regions, i)) ?: "";
    return fpga_override_regions(texts, count, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

static int check_record(const json_t *record, bool unless_waiting, struct error *err)
{
    const char *namespace = JSON_TEXT_AT(record, "holderNamespace");
    const char *pod = JSON_TEXT_AT(record, "holderPod");

    if (!json_is_true(JSON_AT(record, "held")) ||
        (unless_waiting && json_is_true(JSON_AT(record, "waiting"))))
        return 0;
    if (!pod[0])
        return error_set_code(err, EBUSY, "a pod holds the port");
    return error_set_code(err, EBUSY, "pod %s/%s holds the port", namespace, pod);
}

int by_hand_check_free(const char *state_directory, const struct fpga_port *port,
                       bool unless_waiting, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/state.json", state_directory);
    AUTO_BUFFER struct buffer text = { 0 };
    json_error_t why;

    if (file_read(path, MAX_STATE_SIZE, &text, err) < 0)
        return err->code == ENOENT ? 0 : error_wrap(err, "see whether a pod holds the port");

    json_auto_t *state = json_loadb(buffer_text(&text), text.length, 0, &why);

    if (!state)
        return error_set(err, "see whether a pod holds the port: %s: %s", path, why.text);

    AUTO_FREE char *boot_id = file_read_boot_id(err);

    if (!boot_id)
        return -1;
    if (!text_equal(JSON_TEXT_AT(state, "bootId"), boot_id))
        return 0;
    return check_record(JSON_AT(state, "ports", port->id), unless_waiting, err);
}
