/* The steps that involve the store: whether to load, and the load itself. */
#include "preparation.h"

#include "delivery.h"
#include "reports.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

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

/* A pod keeps the build that it started with, for as long as the port holds it. */
static bool is_restart(const struct preparation *work)
{
    const char *uid = work->record.claim.owner.uid;

    return uid[0] && text_equal(uid, work->record.exclusive_for);
}

static enum load_reason ask_contents(const struct preparation *work)
{
    const char *namespace = work->record.claim.owner.namespace;
    struct load_question question = {
        .afu_id = work->seen.afu_id,
        .namespace = namespace,
        .reload_between_namespaces =
            namespace[0] && work->agent->options->reload_between_namespaces,
        .build_matters =
            !is_restart(work) &&
            delivery_governs(work->agent->delivery, work->wanted.interface_id, work->wanted.afu_id),
    };

    TEXT_COPY(question.wanted.store_id, work->wanted.afu_id);
    if (work->bitstream)
        TEXT_COPY(question.wanted.payload_sha256, work->bitstream->payload_sha256);
    return contents_load_reason(&work->record.contents, &question);
}

/* Reads the file, unless it is the very one that the port holds and needs no load. */
static int consult_store(struct preparation *work, struct error *err)
{
    const struct grant *grant = &work->wanted;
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
    work->file_was_read = true;
    work->bitstream = store_open(&work->entry, err);
    if (!work->bitstream)
        return -1;

    work->failure_reason = "BitstreamUntrusted";
    if (delivery_verify(work->agent->delivery, &work->entry, work->bitstream, err) == 0)
        return 0;
    bitstream_close(STEAL(work->bitstream));
    return -1;
}

/* A file that another card has taken is sound, whatever it seemed to do to one that failed. */
static bool is_rejected(const struct preparation *work)
{
    const char *digest = work->bitstream->payload_sha256;
    unsigned weight = 0;

    LOCK_SCOPE(&work->agent->lock);
    for (const struct port *port = work->agent->ports; port; port = port->next) {
        const struct port_record *record = &port->record;
        const struct build *loaded = contents_loaded_build(&record->contents, port->seen.afu_id);

        if (loaded && text_equal(loaded->payload_sha256, digest))
            return false;
        if (text_equal(record->fault.build.payload_sha256, digest))
            weight += device_failure_weight(record->fault.blames_file);
    }
    return weight >= DEVICE_REJECTION_WEIGHT ||
           device_list_has(work->wanted.rejected_digests, digest);
}

/* Takes the store's build for the one that the port holds, so that the next is seen to differ. */
static void adopt_build(struct preparation *work)
{
    struct contents contents = contents_of(work->bitstream);

    TEXT_COPY(contents.tenant, work->record.contents.tenant);
    contents.assumed = !contents_loaded_build(&work->record.contents, work->seen.afu_id);

    LOCK_SCOPE(&work->agent->lock);
    work->port->record.contents = contents;
}

static int check_file(struct preparation *work, struct error *err)
{
    if (fpga_check_load(&work->seen, work->bitstream, err) < 0)
        return -1;
    work->failure_reason = "BitstreamRejected";
    if (is_rejected(work))
        return error_set(err,
                         "%s has made a card fail, so it is not tried on another; replace the "
                         "file, or delete the FpgaDevice that has it as its failedBitstream",
                         work->entry.path);
    return 0;
}

int preparation_plan(struct preparation *work, enum load_reason *reason, struct error *err)
{
    *reason = ask_contents(work);
    if (*reason == LOAD_NOT_NEEDED && is_restart(work))
        return 0;

    bool store_usable = consult_store(work, err) == 0;
    *reason = ask_contents(work);
    if (*reason != LOAD_NOT_NEEDED)
        return store_usable ? check_file(work, err) : -1;

    if (work->bitstream)
        adopt_build(work);
    else if (!store_usable && err->code != ENOENT)
        log_warning("keeping the loaded function, since its file is unusable", LOG_ERROR(err));
    return 0;
}

/* From here until the load has ended, nothing is known of the port, should the agent be killed. */
static int commit_to_load(struct preparation *work, struct error *err)
{
    struct port_record *record = &work->port->record;

    LOCK_SCOPE(&work->agent->lock);
    work->failure_reason = "PortInUse";
    if (!claim_equal(&record->claim, &work->record.claim) || record->hold.allocated_ms > 0 ||
        record->hold.held != work->record.hold.held)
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
        fault_recover(&record->fault);
        if (text_equal(record->fault.build.payload_sha256, work->bitstream->payload_sha256))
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

int preparation_load(struct preparation *work, enum load_reason reason, struct error *err)
{
    if (preparation_hold(work, err) < 0 || commit_to_load(work, err) < 0)
        return -1;

    int64_t began_ns = clock_monotonic_ns();
    int result = fpga_load(work->hold, work->bitstream, err);
    const struct load_report report = {
        .device_id = work->seen.id,
        .emulated = fpga_is_emulated(&work->seen),
        .record = &work->record,
        .function_name = work->wanted.function_name,
        .bitstream = work->bitstream,
        .reason = reason,
        .duration_ns = clock_monotonic_ns() - began_ns,
        .failure = result < 0 ? err : NULL,
    };

    work->failure_reason = "LoadFailed";
    work->load_begun = true;
    record_load(work, report.failure);
    report_load(work->agent, &report);
    return result;
}
