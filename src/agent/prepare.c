#include "prepare.h"

#include "reports.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/store.h>
#include <kubefpga/fpga/program.h>
#include <kubefpga/objects/labels.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    /* A force-deleted pod's process may outlive the pod by seconds. */
    BUSY_PATIENCE_MS = 10000,
    BUSY_POLL_MS = 50,
};

/* It works on copies, so that it needs the lock only to change the port. */
struct preparation {
    struct agent *agent;
    struct port *port;
    struct fpga_port seen;
    struct port_record record;

    struct fpga_hold *hold;
    struct store_entry entry;
    struct bitstream *bitstream;
    const char *failure_reason; /* for the Prepared condition */
};

static bool retry_busy(const struct preparation *work, const struct error *err, int64_t since_ms)
{
    return err->code == EBUSY && clock_monotonic_ms() - since_ms < BUSY_PATIENCE_MS &&
           !stop_wait(work->agent->stop, BUSY_POLL_MS);
}

static int hold_port(struct preparation *work, struct error *err)
{
    int64_t since_ms = clock_monotonic_ms();

    work->failure_reason = "PortInUse";
    while (!work->hold) {
        work->hold = fpga_hold(&work->seen, err);
        if (work->hold || retry_busy(work, err, since_ms))
            continue;
        if (err->code == EBUSY)
            error_set(err, "another process still has the port open, perhaps of a pod that was "
                           "deleted by force; the container starts once it has closed it");
        return -1;
    }
    return 0;
}

static int read_afu_id(struct preparation *work, struct error *err)
{
    int64_t since_ms = clock_monotonic_ms();
    const char *fault = work->record.fault.message;

    work->failure_reason = "Unhealthy";
    while (fpga_port_read_afu_id(&work->seen, work->seen.afu_id, err) < 0) {
        if (fault[0])
            return error_set(err, "%s", fault);
        if (!retry_busy(work, err, since_ms))
            return -1;
    }
    return 0;
}

static int check_preprogrammed(struct preparation *work, struct error *err)
{
    char resource[sizeof work->record.resource];

    work->failure_reason = "WrongFunction";
    if (port_resource_in_mode(&work->seen, MODE_AF, resource, sizeof resource) &&
        text_equal(resource, work->record.resource))
        return 0;
    return error_set(err,
                     "the port now holds function %s, which is not the one that this pod was "
                     "given; create the pod again",
                     work->seen.afu_id);
}

static void describe_identity(const struct bitstream_identity *identity, char *text, size_t size)
{
    snprintf(text, size, "%" PRIx64 ":%" PRIx64 ":%" PRIx64 ":%" PRIx64 ":%" PRIx64,
             identity->device, identity->inode, identity->size, identity->modified_ns,
             identity->changed_ns);
}

static struct contents contents_of(const struct bitstream *bitstream)
{
    struct contents contents = { 0 };

    TEXT_COPY(contents.build.store_id, bitstream->store_id);
    TEXT_COPY(contents.build.payload_sha256, bitstream->payload_sha256);
    TEXT_COPY(contents.afu_id, bitstream->afu_id);
    describe_identity(&bitstream->identity, contents.file_identity, sizeof contents.file_identity);
    return contents;
}

static enum load_reason ask_contents(const struct preparation *work)
{
    struct load_question question = {
        .afu_id = work->seen.afu_id,
        .namespace = work->record.claim.owner.namespace,
        .reload_between_namespaces = work->agent->options->reload_between_namespaces,
    };

    TEXT_COPY(question.wanted.store_id, work->record.grant.afu_id);
    if (work->bitstream)
        TEXT_COPY(question.wanted.payload_sha256, work->bitstream->payload_sha256);
    return contents_load_reason(&work->record.contents, &question);
}

/* Reads the file, unless it is the very one that the port holds and needs no load. */
static int consult_store(struct preparation *work, struct error *err)
{
    const struct grant *grant = &work->record.grant;
    char identity[sizeof work->record.contents.file_identity];

    work->failure_reason = "BitstreamMissing";
    if (store_find(work->agent->options->store, grant->interface_id, grant->afu_id, &work->entry,
                   err) < 0)
        return -1;
    describe_identity(&work->entry.identity, identity, sizeof identity);
    if (text_equal(identity, work->record.contents.file_identity) &&
        ask_contents(work) == LOAD_NOT_NEEDED)
        return 0;

    work->failure_reason = "BitstreamInvalid";
    work->bitstream = store_open(&work->entry, err);
    return work->bitstream ? 0 : -1;
}

/* A file that another card has taken is sound, whatever it seemed to do to one that failed. */
static bool is_rejected(const struct preparation *work)
{
    const char *digest = work->bitstream->payload_sha256;
    unsigned weight = 0;

    for (const struct port *port = work->agent->ports; port; port = port->next) {
        const struct port_record *record = &port->record;
        const struct build *loaded = contents_loaded_build(&record->contents, port->seen.afu_id);

        if (loaded && text_equal(loaded->payload_sha256, digest))
            return false;
        if (text_equal(record->fault.build.payload_sha256, digest))
            weight += device_failure_weight(record->fault.blames_file);
    }
    return weight >= DEVICE_REJECTION_WEIGHT ||
           device_list_has(work->record.grant.rejected_digests, digest);
}

/* From here until the load has ended, nothing is known of the port, should the agent be killed. */
static int commit_to_load(struct preparation *work, struct error *err)
{
    struct port_record *record = &work->port->record;

    LOCK_SCOPE(&work->agent->lock);
    work->failure_reason = "BitstreamRejected";
    if (is_rejected(work))
        return error_set(err,
                         "%s has made a card fail, so it is not tried on another; replace the "
                         "file, or see the unhealthy FpgaDevice",
                         work->entry.path);
    if (!claim_equal(&record->claim, &work->record.claim) || record->hold.allocated_ms > 0)
        return error_set(err, "the port has passed to another pod");
    record->contents.untrusted = true;
    agent_commit(work->agent);
    return 0;
}

static void record_load(struct preparation *work, const struct error *failure)
{
    struct port *port = work->port;
    struct port_record *record = &port->record;

    LOCK_SCOPE(&work->agent->lock);
    port->touched_ns = clock_monotonic_ns();
    if (!failure) {
        record->contents = contents_of(work->bitstream);
        record->fault = (struct fault){ 0 };
        record->program_count++;
        TEXT_COPY(port->seen.afu_id, work->bitstream->afu_id);
        port->seen.busy = false;
        port->seen.healthy = true;
    } else if (failure->code == FPGA_LOAD_REFUSED) {
        record->contents.untrusted = work->record.contents.untrusted;
    } else {
        record->fault = (struct fault){
            .build = contents_of(work->bitstream).build,
            .blames_file = failure->code == FPGA_LOAD_FILE_FAULT,
        };
        TEXT_COPY(record->fault.message, failure->text);
    }
}

static int load(struct preparation *work, enum load_reason reason, struct error *err)
{
    if (fpga_check_load(&work->seen, work->bitstream, err) < 0 || hold_port(work, err) < 0 ||
        commit_to_load(work, err) < 0)
        return -1;

    int64_t began_ns = clock_monotonic_ns();
    int result = fpga_load(work->hold, work->bitstream, err);
    const struct load_report report = {
        .device_id = work->seen.id,
        .emulated = work->seen.driver == FPGA_DRIVER_EMULATED,
        .record = &work->record,
        .bitstream = work->bitstream,
        .reason = reason,
        .duration_ns = clock_monotonic_ns() - began_ns,
        .failure = result < 0 ? err : NULL,
    };

    work->failure_reason = "LoadFailed";
    record_load(work, report.failure);
    report_load(work->agent, &report);
    return result;
}

/* Takes the store's build for the one that the port holds, so that the next is seen to differ. */
static void adopt_build(struct preparation *work)
{
    struct contents contents = contents_of(work->bitstream);

    contents.assumed = !contents_loaded_build(&work->record.contents, work->seen.afu_id);

    LOCK_SCOPE(&work->agent->lock);
    work->port->record.contents = contents;
}

static int provide_function(struct preparation *work, struct error *err)
{
    bool store_usable = consult_store(work, err) == 0;
    enum load_reason reason = ask_contents(work);

    if (reason != LOAD_NOT_NEEDED)
        return store_usable ? load(work, reason, err) : -1;

    if (work->bitstream)
        adopt_build(work);
    else if (!store_usable && err->code != ENOENT)
        log_warning("keeping the loaded function, since its file is unusable", LOG_ERROR(err));
    report_load_avoided();
    return 0;
}

static int prepare(struct preparation *work, struct error *err)
{
    const struct port_record *record = &work->record;
    bool new_owner = !text_equal(record->exclusive_for, record->claim.owner.uid);

    if (new_owner && hold_port(work, err) < 0)
        return -1;
    /* A pod that programs the card itself may be the one to mend it. */
    if (text_equal(record->mode, MODE_REGIONDEVEL) && !record->grant.afu_id[0])
        return 0;
    if (read_afu_id(work, err) < 0)
        return -1;
    if (text_equal(record->mode, MODE_AF))
        return check_preprogrammed(work, err);
    return provide_function(work, err);
}

static void finish(struct preparation *work, const struct error *failure)
{
    struct port *port = work->port;
    const struct claim *claim = &work->record.claim;

    LOCK_SCOPE(&work->agent->lock);
    if (!failure) {
        TEXT_COPY(port->record.exclusive_for, claim->owner.uid);
        TEXT_COPY(port->record.contents.tenant, claim->owner.namespace);
        port->record.contents.untrusted |= port_is_in_mode(port, MODE_REGIONDEVEL);
    }
    if (claim_equal(&port->record.claim, claim))
        port->prepared = failure ? verdict_make(false, work->failure_reason, "%s", failure->text)
                                 : (struct verdict){ .good = true, .reason = "Prepared" };
    port->preparing = false;
    agent_commit(work->agent);
}

static void *run(void *argument)
{
    AUTO_FREE struct preparation *work = argument;
    struct error err = { 0 };
    int result = prepare(work, &err);

    /* The container must find the port closed. */
    fpga_release(work->hold);
    bitstream_close(work->bitstream);
    finish(work, result < 0 ? &err : NULL);
    return NULL;
}

void prepare_begin(struct agent *agent, struct port *port)
{
    if (!port->present) {
        port->prepared = port_health(port);
        return;
    }

    struct preparation *work = xmalloc(sizeof *work);
    *work = (struct preparation){
        .agent = agent,
        .port = port,
        .seen = port->seen,
        .record = port->record,
    };
    port->preparing = true;
    pthread_detach(xthread_start("prepare", run, work));
}
