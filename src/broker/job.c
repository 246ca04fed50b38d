#include "job.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>
#include <kubefpga/broker/reports.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    /* A force-deleted pod's process may outlive the pod by seconds. */
    BUSY_PATIENCE_MS = 10000,
    BUSY_POLL_MS = 50,
    /* Raised when more is recorded of a file, so that one which an earlier agent read is read
     * again. */
    READING_VERSION = 2,
};

struct job {
    const struct node *node;
    const struct port *port;
    struct delivery_terms terms;
    int64_t keys_version; /* from before the file is judged */

    struct findings found;
    struct fpga_hold *hold;
    struct store_entry entry;
    struct bitstream *bitstream;
    int64_t load_ns;
};

static int fail_as(enum reason reason, struct error *err)
{
    err->code = reason;
    return -1;
}

/* Only a container's job waits, since a container might be waiting for any other in turn. */
static bool retry_busy(const struct job *job, const struct error *err, int64_t since_ms)
{
    return err->code == EBUSY && job->port->holder == HOLDER_PREPARING &&
           clock_monotonic_ms() - since_ms < BUSY_PATIENCE_MS &&
           !stop_wait(job->node->stop, BUSY_POLL_MS);
}

static struct fpga_hold *hold_port(const struct job *job, const struct port *port,
                                   struct error *err)
{
    int64_t since_ms = clock_monotonic_ms();
    struct fpga_hold *hold;

    do
        hold = fpga_hold(&port->seen, err);
    while (!hold && retry_busy(job, err, since_ms));

    if (hold)
        return hold;
    if (err->code == EBUSY)
        error_set_code(err, REASON_PORT_IN_USE,
                       "another process still has the port open, perhaps of a pod that was "
                       "deleted by force; the container starts once it has closed it");
    else /* Where we merely could not try, it may be open all the same. */
        fail_as(sysfs_is_shortage(err->code) ? REASON_PORT_IN_USE : REASON_UNHEALTHY, err);
    return NULL;
}

static int read_hand_load(struct job *job, struct error *err)
{
    if (by_hand_read_load(job->node->options.state_directory, &job->port->seen,
                          &job->found.hand_load, err) < 0)
        return fail_as(REASON_UNHEALTHY, err);
    return 0;
}

static int open_port(struct job *job, struct error *err)
{
    job->hold = hold_port(job, job->port, err);
    return job->hold ? read_hand_load(job, err) : -1;
}

static int read_function(struct job *job, struct error *err)
{
    const struct fpga_port *seen = &job->port->seen;
    struct findings *found = &job->found;
    /* A read that times out makes the card block all traffic, a load's too. */
    bool may_read = job->hold && !job->port->hidden.is_silent;

    if (may_read ? fpga_identify_held(job->hold, found->afu_id, err) < 0
                 : fpga_identify(seen, found->afu_id, err) < 0) {
        found->afu_id[0] = '\0';
        found->found_disabled = err->code == ESHUTDOWN;
        return -1;
    }
    found->read_hidden_function = seen->hides_function && may_read;
    if (seen->hides_function && !may_read)
        TEXT_COPY(found->afu_id, seen->afu_id);
    return 0;
}

static int identify(struct job *job, struct error *err)
{
    const char *fault = job->port->fault.message;
    int64_t since_ms = clock_monotonic_ms();

    while (read_function(job, err) < 0) {
        if (fault[0])
            return error_set_code(err, REASON_UNHEALTHY, "%s", fault);
        if (!retry_busy(job, err, since_ms))
            return fail_as(REASON_UNHEALTHY, err);
    }
    return job->hold ? 0 : read_hand_load(job, err);
}

/* A file that was loaded before today's keys or Bitstream governed it has yet to be judged by them.
 */
static void note_identity(struct job *job, const struct bitstream_identity *identity)
{
    struct contents *file = &job->found.file;

    snprintf(file->file_identity, sizeof file->file_identity,
             "%d:%" PRIx64 ":%" PRIx64 ":%" PRIx64 ":%" PRIx64 ":%" PRIx64 ":%" PRIx64 "%s",
             READING_VERSION, identity->device, identity->inode, identity->size,
             identity->modified_ns, identity->changed_ns, job->keys_version,
             job->terms.governed ? ":governed" : "");
}

static int find_file(struct job *job, struct error *err)
{
    int result = delivery_find(job->node->delivery, &job->terms, &job->entry, err);

    job->found.has_file = result == 0 || err->code != ENOENT;
    if (result < 0)
        return fail_as(job->terms.problem.code ?: REASON_BITSTREAM_MISSING, err);
    note_identity(job, &job->entry.identity);
    return 0;
}

static int read_file(struct job *job, struct error *err)
{
    struct contents *file = &job->found.file;

    job->bitstream =
        delivery_open(job->node->delivery, &job->terms, &job->entry, file->build.sha256, err);
    if (!job->bitstream)
        return -1;
    TEXT_COPY(file->build.store_id, job->bitstream->store_id);
    TEXT_COPY(file->build.payload_sha256, job->bitstream->payload_sha256);
    TEXT_COPY(file->build.name, job->terms.bitstream);
    TEXT_COPY(file->afu_id, job->bitstream->afu_id);
    file->clock_limits = fpga_clock_limits(job->bitstream);
    note_identity(job, &job->bitstream->identity);
    return 0;
}

static int check_fit(struct job *job, struct error *err)
{
    if (fpga_check_load(&job->port->seen, job->bitstream, err) == 0)
        return 0;
    return fail_as(err->code == FPGA_LOAD_REFUSED ? REASON_BITSTREAM_INVALID : REASON_UNHEALTHY,
                   err);
}

static int ask_leave(struct job *job, struct error *err)
{
    if (broker_permit_load(job->node->broker, job->port->seen.id, &job->found, err) == 0)
        return 0;
    return error_wrap(err, "%s is not loaded", job->entry.path);
}

static int set_clocks(struct job *job, struct error *err)
{
    if (fpga_set_clocks(job->hold, job->found.file.clock_limits, &job->found.clocks, err) == 0)
        return 0;
    return fail_as(REASON_CLOCKS_UNFIT, err);
}

static int load(struct job *job, struct error *err)
{
    int64_t began_ns = clock_monotonic_ns();
    int result = fpga_load(job->hold, job->bitstream, err);

    job->load_ns = clock_monotonic_ns() - began_ns;
    if (result == 0)
        return 0;
    job->found.load_failure = err->code;
    return fail_as(REASON_LOAD_FAILED, err);
}

/* No process may be at work on the card's other ports, since they reach the same memory. */
static int clear_memory(struct job *job, struct error *err)
{
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(job->node->broker);
    AUTO_FREE struct fpga_hold **holds = xcalloc(table.count, sizeof(struct fpga_hold *));
    int result = 0;

    for (size_t i = 0; i < table.count && result == 0; i++) {
        const struct port *other = &table.ports[i];

        if (!other->present || !port_shares_card(job->port, other) ||
            text_equal(other->seen.id, job->port->seen.id))
            continue;
        holds[i] = hold_port(job, other, err);
        result = holds[i] ? 0 : error_wrap(err, "port %s", other->seen.id);
    }
    if (result == 0)
        result = fpga_clear_memory(job->hold, err);
    for (size_t i = 0; i < table.count; i++)
        fpga_release(holds[i]);
    if (result == 0)
        return 0;
    job->found.load_failure = err->code;
    error_wrap(err, "the card's memory may have another namespace's data, and was not cleared");
    return fail_as(REASON_MEMORY_NOT_CLEARED, err);
}

static int perform(struct job *job, enum job_task task, struct error *err)
{
    switch (task) {
    case TASK_AWAIT_FILE:
        return delivery_check_staged(job->node->delivery, &job->terms, err);
    case TASK_OPEN:
        return open_port(job, err);
    case TASK_IDENTIFY:
        return identify(job, err);
    case TASK_FIND_FILE:
        return find_file(job, err);
    case TASK_READ_FILE:
        return read_file(job, err);
    case TASK_CHECK_FIT:
        return check_fit(job, err);
    case TASK_ASK_LEAVE:
        return ask_leave(job, err);
    case TASK_SET_CLOCKS:
        return set_clocks(job, err);
    case TASK_LOAD:
        return load(job, err);
    case TASK_CLEAR_MEMORY:
        return clear_memory(job, err);
    case TASK_END:
        break;
    }
    return 0;
}

static void take_terms(struct job *job)
{
    const struct port *port = job->port;
    const struct function_order *function = job_function(port);
    const struct delivery_request request = {
        .interface_id = function->interface_id,
        .store_id = function->afu_id,
        .bitstream = function->bitstream,
        .device = port->object_name,
        .held_sha256 = port->contents.state == CONTENTS_LOADED ? port->contents.build.sha256 : "",
        .trial_sha256 = port->job.has_trial ? port->trial.sha256 : "",
        .failed_sha256 = port->job.has_trial ? "" : port->trial.failed_sha256,
        .volunteers = job_volunteers(port),
    };
    const struct delivery_terms *terms = &job->terms;
    struct findings *found = &job->found;

    job->terms = delivery_terms(job->node->delivery, &request);
    job->keys_version = delivery_keys_version(job->node->delivery);
    found->governed = terms->governed;
    found->is_proven = terms->is_proven;
    found->has_earlier = terms->has_earlier;
    /* The order for a pool's file that no Bitstream declares has no digest. */
    found->is_trial = terms->is_trial || (port->job.has_trial && port->job.for_pool &&
                                          !port->trial.sha256[0] && !terms->sha256[0]);
    TEXT_COPY(found->wanted.store_id, terms->store_id);
    TEXT_COPY(found->wanted.sha256, terms->sha256);
    TEXT_COPY(found->wanted.name, terms->bitstream);
}

void job_run(const struct node *node, const struct port *port)
{
    struct job job = { .node = node, .port = port };
    struct findings *found = &job.found;
    enum job_task task;

    /* Once, so that a Bitstream that comes or goes meanwhile cannot change the plan half way. */
    if (job_function(port)->afu_id[0])
        take_terms(&job);

    while ((task = job_next_task(port, found)) != TASK_END) {
        struct error err = { 0 };

        if (perform(&job, task, &err) < 0)
            job_note_failure(found, task, &err);
    }

    /* The container must find the port closed. */
    fpga_release(job.hold);
    if (job.hold && !found->failure.code && fpga_check_released(&port->seen, &found->failure) < 0)
        fail_as(REASON_UNHEALTHY, &found->failure);
    report_job(node->events, port, found, job.bitstream, job.load_ns);
    if (job.terms.passed_over.text[0] && found->done[TASK_AWAIT_FILE] && !found->failure.code)
        report_earlier_build(node->events, port, found, job.terms.passed_over.text);
    bitstream_close(job.bitstream);
    delivery_terms_release(&job.terms);
    broker_step(node->broker,
                (struct port_event){ PORT_JOB_ENDED, .id = port->seen.id, .findings = found },
                &(struct error){ 0 });
}
