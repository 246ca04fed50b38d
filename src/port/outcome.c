/* Whether a job may load its port, and what comes of the job. */
#include "rules.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/build.h>

/* This node's ports may know more than the controller has heard yet, either way. */
static enum build_verdict judge_build(const struct port_table *table, const struct port *asking,
                                      const char *digest)
{
    struct build_tally tally = {
        .blames = device_list_has(job_function(asking)->rejected_digests, digest),
    };

    PORTS_EACH (port, table) {
        const struct build *loaded = port_loaded_build(port, port->seen.afu_id);
        bool failed = text_equal(port->fault.build.payload_sha256, digest);

        tally.holders += loaded && text_equal(loaded->payload_sha256, digest);
        tally.failures += failed;
        tally.blames += failed && port->fault.blames_file;
    }
    return build_judge(tally);
}

/* On any port of the card, since they share its resets. NULL if there has been none. */
static const struct port *find_second_failure(const struct port_table *table,
                                              const struct port *port, const char *digest)
{
    CARD_EACH (other, table, port) {
        if (text_equal(other->fault.last_digest, digest) && other->fault.times > 1)
            return other;
    }
    return NULL;
}

/* Where the card blames nothing, the build gets a second try after the reset. */
static int check_build(const struct port_table *table, const struct port *port,
                       const struct findings *found, struct error *err)
{
    const char *digest = found->file.build.payload_sha256;
    enum build_verdict verdict = found->is_proven ? BUILD_PROVEN : judge_build(table, port, digest);
    const struct port *witness = find_second_failure(table, port, digest);

    if (verdict == BUILD_REJECTED)
        return error_set_code(err, REASON_BITSTREAM_REJECTED,
                              "it has made a card fail, so it is not tried on another; replace the "
                              "file, or delete the FpgaDevice that has it as its failedBitstream");
    if (verdict == BUILD_UNTRIED && !device_list_has(port->pool.proven_digests, digest) && witness)
        return error_set_code(err, REASON_BITSTREAM_REJECTED,
                              "it has failed twice on this card, so it is not tried there again; "
                              "a pod that is created again can get another card. Else replace the "
                              "file, or delete FpgaDevice %s",
                              witness->object_name);
    return 0;
}

static int check_pool_load(const struct port *port, const struct findings *found, struct error *err)
{
    struct resource_name name = port_name_in_mode(port, port->mode, found->file.build.store_id);

    /* One member goes first with an untried build, so that a bad one disables only that. */
    if (!found->is_proven && !found->is_trial &&
        !device_list_has(port->pool.proven_digests, found->file.build.payload_sha256))
        return error_set_code(err, REASON_BITSTREAM_UNTRIED,
                              "no port holds this build yet, so one of the pool's devices tries it "
                              "before the others");
    if (port->resource[0] && !text_equal(name.text, port->resource))
        return error_set_code(err, REASON_WRONG_FUNCTION, "the port must first give up its name");
    return 0;
}

/* The job has the port open, so no process has. Once this is saved, a crash leaves it unknown. */
int job_permit_load(struct step *step, struct port *port, struct error *err)
{
    const struct findings *found = step->event->findings;
    bool is_taken = port->job.for_pool ? port->holder != HOLDER_FREE : port->reserved_ms > 0;

    if (port->job.abandoned || is_taken ||
        (port->job.for_pool && port_is_withheld(step->table, port)))
        return error_set_code(err, REASON_PORT_IN_USE, "the port has passed to another pod");
    if (port->job.for_pool && port->cordon != CORDON_NONE)
        return error_set_code(err, REASON_NOT_OFFERED, "the card is cordoned");
    if (check_build(step->table, port, found, err) < 0)
        return -1;
    if (port->job.for_pool && check_pool_load(port, found, err) < 0)
        return -1;
    port->job.state = JOB_LOADING;
    if (!port->job.for_pool)
        port->prepared = (struct verdict){ 0 };
    return 0;
}

void fault_recover(struct fault *fault)
{
    fault->message[0] = '\0';
    fault->port_went_down = false;
}

static void record_success(struct port *port, const struct findings *found)
{
    struct fault *fault = &port->fault;
    const char *digest = found->file.build.payload_sha256;

    port->contents = found->file;
    port->contents.state = CONTENTS_LOADED;
    fault_recover(fault);
    if (text_equal(fault->last_digest, digest))
        fault->times = 0;
    if (text_equal(fault->build.payload_sha256, digest)) {
        fault->build = (struct build){ 0 };
        fault->blames_file = false;
    }
    port->program_count++;
    TEXT_COPY(port->seen.afu_id, found->file.afu_id);
    port->hidden = (struct hidden_function){ .was_read = true };
    port->seen.busy = false;
    port->seen.healthy = true;
}

static bool has_failed_on_card(const struct port_table *table, const struct port *port,
                               const char *digest)
{
    CARD_EACH (other, table, port) {
        if (text_equal(other->fault.build.payload_sha256, digest))
            return true;
    }
    return false;
}

static void record_failure(const struct port_table *table, struct port *port,
                           const struct findings *found)
{
    struct fault *fault = &port->fault;
    const char *digest = found->file.build.payload_sha256;
    bool blames_file = found->load_failure == FPGA_LOAD_FILE_FAULT;

    port->contents.state = CONTENTS_UNKNOWN;
    hidden_forget(port);
    fault->port_went_down = false;
    fault->times = text_equal(fault->last_digest, digest) ? fault->times + 1 : 1;
    TEXT_COPY(fault->last_digest, digest);
    /* Where it blames nothing, a card has one vote, and that lifts no ban on an earlier build. */
    if (blames_file || (!fault->blames_file && !has_failed_on_card(table, port, digest)))
        fault->build = found->file.build;
    fault->blames_file |= blames_file;
    TEXT_COPY(fault->message, found->failure.text);
}

/* For which no build is to blame. */
static void record_card_fault(struct port *port, const struct findings *found)
{
    port->fault.port_went_down = false;
    TEXT_COPY(port->fault.message, found->failure.text);
}

static void record_load(const struct port_table *table, struct port *port,
                        const struct findings *found)
{
    if (found->failure.code != REASON_LOAD_FAILED)
        record_success(port, found);
    else if (found->load_failure == FPGA_LOAD_CARD_HUNG)
        record_card_fault(port, found);
    else if (found->load_failure != FPGA_LOAD_REFUSED)
        record_failure(table, port, found);
}

/* Another file was loaded for it, or may have been. The driver passes over one that is at fault. */
static void record_clearing(struct port *port, const struct findings *found)
{
    bool has_failed = found->failure.code == REASON_MEMORY_NOT_CLEARED;

    port->contents.state = CONTENTS_UNKNOWN;
    if (!has_failed)
        port->contents.tenant[0] = '\0';
    else if (found->load_failure == FPGA_LOAD_CARD_FAULT ||
             found->load_failure == FPGA_LOAD_CARD_HUNG)
        record_card_fault(port, found);
}

struct verdict job_verdict(const struct findings *found)
{
    if (found->failure.code)
        return verdict_against(reason_name(found->failure.code), "%s", found->failure.text);
    return (struct verdict){ .good = true, .reason = "Prepared" };
}

void job_conclude(struct step *step, struct port *port)
{
    const struct findings *found = step->event->findings;

    /* Unless a scan has told of it, or of a later one. */
    if (hand_load_is_news(port, &found->hand_load) && !port->job.outdated) {
        observe_hand_load(step, port, &found->hand_load);
        port->touched_in = step->version;
    }

    const struct port_job job = port->job;
    bool counts = !job.abandoned && (!job.outdated || found->done[TASK_LOAD]);

    port->job = (struct port_job){ .state = JOB_NONE };
    hidden_conclude_job(step, port, &job, found);
    if (found->done[TASK_CLEAR_MEMORY] && port->seen.clears_by_loading)
        record_clearing(port, found);
    if (found->done[TASK_LOAD]) {
        record_load(step->table, port, found);
        port->touched_in = step->version;
    } else if (found->file.build.store_id[0] && found->load_reason == LOAD_NOT_NEEDED) {
        /* Another file with the same build, which need not be read again. */
        TEXT_COPY(port->contents.file_identity, found->file.file_identity);
        TEXT_COPY(port->contents.build.sha256, found->file.build.sha256);
        port->contents.clock_limits = found->file.clock_limits;
    }
    /* A load that was refused has set them back. */
    if (found->done[TASK_SET_CLOCKS] && found->failure.code != REASON_LOAD_FAILED)
        port->contents.clocks = found->clocks.measured;
    if (!found->failure.code && found->has_file &&
        TEXT_IS_ONE_OF(found->wanted.sha256, "", port->contents.build.sha256))
        TEXT_COPY(port->contents.build.name, found->wanted.name);
    trial_conclude_job(port, &job, found);
    if (found->done[TASK_CLEAR_MEMORY] && !found->failure.code)
        memory_note_cleared(step, port);

    if (job.state == JOB_PROBING) {
        offer_conclude_probe(step, port);
    } else if (job.for_pool && counts) {
        offer_conclude_pool_job(step, port);
    } else if (counts) {
        port->holder = found->failure.code ? HOLDER_FAILED : HOLDER_PREPARED;
        port->prepared = trial_amend_verdict(port, found, job_verdict(found));
    }
    CARD_EACH (other, step->table, port)
        step_prepare_when_free(step, other);
}
