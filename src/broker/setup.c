/*
 * This is part of a scan, and not a job, so that no port shows as unhealthy for want of what the
 * agent is about to do: kubelet would fail the pods that have it.
 */
#include "setup.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <sys/param.h>

/* The kernel logs each refusal. */
enum {
    FIRST_PAUSE_MS = 1000,
    LONGEST_PAUSE_MS = 30000,
};

struct setup_failure {
    char card_id[FPGA_NAME_SIZE];
    struct error cause;
    int64_t pause_ms;
    int64_t retry_ms;
};

static struct setup_failure last_failure(const struct setups *setups, const char *card_id)
{
    struct setup_failure none = { 0 };

    for (size_t i = 0; i < setups->count; i++) {
        if (text_equal(setups->failures[i].card_id, card_id))
            return setups->failures[i];
    }
    TEXT_COPY(none.card_id, card_id);
    return none;
}

/* Returns whether the card has been set up. */
static bool attempt(const char *root, struct setup_failure *failure)
{
    struct error cause = { 0 };

    if (fpga_setup(root, failure->card_id, &cause) == 0) {
        log_info("set up a card", LOG_TEXT("card", failure->card_id));
        return true;
    }
    if (cause.code != EBUSY && !text_equal(cause.text, failure->cause.text))
        log_warning("cannot set up a card", LOG_TEXT("card", failure->card_id), LOG_ERROR(&cause));
    failure->cause = cause;
    failure->pause_ms = MIN(MAX(2 * failure->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    failure->retry_ms = clock_monotonic_ms() + failure->pause_ms;
    return false;
}

int setups_run(struct setups *setups, const char *root, const struct port_table *table,
               struct fpga_scan *scan, struct error *err)
{
    struct setups left = { xcalloc(scan->port_count + 1, sizeof *left.failures), 0 };
    bool is_outdated = false;

    for (size_t i = 0; i < scan->port_count; i++) {
        const struct fpga_port *seen = &scan->ports[i];
        const struct port *port = port_find(table, seen->id);

        if (!seen->needs_setup || (port && !port_may_be_set_up(port)))
            continue;
        if (seen->setup_replaces_functions && !(port && port_may_lose_functions(table, port))) {
            TEXT_COPY(scan->ports[i].reason,
                      "the card has too few virtual functions, and making more takes away those "
                      "that it has; the agent does so once no pod has the port");
            continue;
        }

        struct setup_failure failure = last_failure(setups, seen->card.id);

        if (clock_monotonic_ms() >= failure.retry_ms && attempt(root, &failure))
            is_outdated = true;
        else
            left.failures[left.count++] = failure;
    }
    setups_release(setups);
    *setups = left;
    if (is_outdated && fpga_scan(root, scan, err) < 0)
        return -1;
    for (size_t i = 0; i < scan->port_count; i++) {
        struct fpga_port *seen = &scan->ports[i];
        const struct setup_failure failure = last_failure(setups, seen->card.id);

        if (seen->needs_setup && failure.cause.text[0])
            TEXT_COPY(seen->reason, failure.cause.text);
    }
    return 0;
}

void setups_release(struct setups *setups)
{
    free(setups->failures);
}
