#include "preparation.h"

#include <kubefpga/base/clock.h>

#include <errno.h>

enum {
    /* A force-deleted pod's process may outlive the pod by seconds. */
    BUSY_PATIENCE_MS = 10000,
    BUSY_POLL_MS = 50,
};

/* A pool does not wait, since a container might be waiting for it in turn. */
static bool retry_busy(const struct preparation *work, const struct error *err, int64_t since_ms)
{
    return err->code == EBUSY && work->record.claim.owner.uid[0] &&
           clock_monotonic_ms() - since_ms < BUSY_PATIENCE_MS &&
           !stop_wait(work->agent->stop, BUSY_POLL_MS);
}

int preparation_hold(struct preparation *work, struct error *err)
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

int preparation_read_afu_id(struct preparation *work, struct error *err)
{
    int64_t since_ms = clock_monotonic_ms();
    const char *fault = work->record.fault.message;

    work->failure_reason = "Unhealthy";
    while (fpga_identify(&work->seen, work->seen.afu_id, err) < 0) {
        if (fault[0])
            return error_set(err, "%s", fault);
        if (!retry_busy(work, err, since_ms))
            return -1;
    }
    return 0;
}

struct verdict preparation_verdict(const struct preparation *work, const struct error *failure)
{
    return failure ? verdict_make(false, work->failure_reason, "%s", failure->text)
                   : (struct verdict){ .good = true, .reason = "Prepared" };
}

static void *run(void *argument)
{
    AUTO_FREE struct preparation *work = argument;
    struct error err = { 0 };
    int result = work->task->run(work, &err);

    /* The container must find the port closed. */
    fpga_release(work->hold);
    bitstream_close(STEAL(work->bitstream));

    LOCK_SCOPE(&work->agent->lock);
    work->port->preparing = false;
    work->task->conclude(work, result < 0 ? &err : NULL);
    agent_commit(work->agent);
    return NULL;
}

void preparation_begin(struct agent *agent, struct port *port, const struct grant *wanted,
                       const struct preparation_task *task)
{
    struct preparation *work = xmalloc(sizeof *work);

    *work = (struct preparation){
        .agent = agent,
        .port = port,
        .task = task,
        .seen = port->seen,
        .record = port->record,
        .wanted = *wanted,
    };
    port->preparing = true;
    pthread_detach(xthread_start("prepare", run, work));
}
