#include <kubefpga/kube/lease.h>

#include "random.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>

#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <unistd.h>

enum attempt {
    ATTEMPT_FAILED = -1,
    ATTEMPT_HELD_BY_OTHER,
    ATTEMPT_HELD,
};

struct kube_lease {
    struct kube_client *client;
    char *identity;
    struct kube_target target;
    int64_t duration_ms;
    struct stop *on_loss;
    struct stop *stop;
    struct stop *elected;
    atomic_bool lost;
    pthread_t thread;

    /* The thread's own. Clocks differ, so a Lease expires by how long we saw it unchanged. */
    json_t *seen;
    int64_t seen_ms;
    int64_t renewed_ms; /* when the last successful write was begun */
};

static struct metric leader = {
    .name = "kubefpga_leader",
    .help = "1 while this replica holds the Lease.",
    .type = METRIC_GAUGE,
    .labels = { "lease" },
};

static int64_t retry_period_ms(const struct kube_lease *lease)
{
    return lease->duration_ms * 2 / 15;
}

static int64_t renew_deadline_ms(const struct kube_lease *lease)
{
    return lease->duration_ms * 2 / 3;
}

static const char *holder(const struct kube_lease *lease)
{
    return JSON_TEXT_AT(lease->seen, "spec", "holderIdentity");
}

static bool is_ours(const struct kube_lease *lease)
{
    return text_equal(holder(lease), lease->identity);
}

/* Takes over the reference. NULL, from a failed request, gives -1. */
static int observe(struct kube_lease *lease, json_t *object)
{
    if (!object)
        return -1;
    if (!json_equal(JSON_AT(object, "spec"), JSON_AT(lease->seen, "spec")))
        lease->seen_ms = clock_monotonic_ms();
    json_decref(lease->seen);
    lease->seen = object;
    return 0;
}

static bool is_held_by_other(const struct kube_lease *lease)
{
    json_int_t seconds = json_integer_value(JSON_AT(lease->seen, "spec", "leaseDurationSeconds"));

    return holder(lease)[0] && !is_ours(lease) &&
           (clock_monotonic_ms() - lease->seen_ms) / 1000 < seconds;
}

/* The Lease as last seen, or a new one, with another holder. Its version guards the write. */
static json_t *lease_held_by(const struct kube_lease *lease, const char *identity, int64_t seconds)
{
    json_t *object = lease->seen
                         ? json_deep_copy(lease->seen)
                         : json_pack("{s:s, s:s, s:{s:s}}", "apiVersion", kube_leases.api_version,
                                     "kind", "Lease", "metadata", "name", lease->target.name);
    struct timestamp now = clock_format_micros(clock_wall_us());
    json_auto_t *change =
        json_pack("{s:{s:s, s:I, s:s}}", "spec", "holderIdentity", identity, "leaseDurationSeconds",
                  (json_int_t)seconds, "renewTime", now.text);

    if (!is_ours(lease)) {
        json_t *spec = JSON_AT(change, "spec");
        json_int_t earlier = json_integer_value(JSON_AT(object, "spec", "leaseTransitions"));

        json_object_set_new(spec, "acquireTime", json_string(now.text));
        json_object_set_new(spec, "leaseTransitions", json_integer(lease->seen ? earlier + 1 : 0));
    }
    json_object_update_recursive(object, change);
    return object;
}

static struct kube_limits limits_until(const struct kube_lease *lease, int64_t deadline_ms)
{
    int64_t left = MIN(deadline_ms - clock_monotonic_ms(), lease->duration_ms / 3);

    return (struct kube_limits){ MAX(left, 1), lease->stop };
}

static enum attempt write_claim(struct kube_lease *lease, int64_t deadline_ms, struct error *err)
{
    int64_t begun = clock_monotonic_ms();
    struct kube_limits limits = limits_until(lease, deadline_ms);
    json_auto_t *claim = lease_held_by(lease, lease->identity, (lease->duration_ms + 999) / 1000);
    json_t *written = lease->seen ? kube_update(lease->client, &lease->target, claim, &limits, err)
                                  : kube_create(lease->client, &lease->target, claim, &limits, err);

    if (observe(lease, written) < 0)
        return ATTEMPT_FAILED;
    lease->renewed_ms = begun;
    return ATTEMPT_HELD;
}

static enum attempt try_to_hold(struct kube_lease *lease, int64_t deadline_ms, struct error *err)
{
    if (is_ours(lease) && write_claim(lease, deadline_ms, err) == ATTEMPT_HELD)
        return ATTEMPT_HELD;

    struct kube_limits limits = limits_until(lease, deadline_ms);
    if (observe(lease, kube_get(lease->client, &lease->target, &limits, err)) == 0)
        return is_held_by_other(lease) ? ATTEMPT_HELD_BY_OTHER
                                       : write_claim(lease, deadline_ms, err);
    if (err->code != KUBE_NOT_FOUND)
        return ATTEMPT_FAILED;
    /* The holder of a deleted Lease works on, and makes it again at its next renewal. */
    if (is_held_by_other(lease))
        return ATTEMPT_HELD_BY_OTHER;
    json_decref(STEAL(lease->seen));
    return write_claim(lease, deadline_ms, err);
}

/* False if stopped first. */
static bool acquire(struct kube_lease *lease)
{
    int64_t period = retry_period_ms(lease);
    int warned_code = -1;
    char followed[256] = "";

    do {
        struct error err = { 0 };
        enum attempt attempt = try_to_hold(lease, INT64_MAX, &err);

        if (attempt == ATTEMPT_HELD)
            return true;
        if (attempt == ATTEMPT_HELD_BY_OTHER) {
            warned_code = -1;
            if (!text_equal(followed, holder(lease)))
                log_info("standing by", LOG_TEXT("lease", lease->target.name),
                         LOG_TEXT("leader", holder(lease)));
            TEXT_COPY(followed, holder(lease));
        } else if (err.code != KUBE_CONFLICT && err.code != warned_code &&
                   !stop_triggered(lease->stop)) {
            warned_code = err.code;
            log_warning("cannot take part in the election; retrying", LOG_ERROR(&err));
        }
    } while (!stop_wait(lease->stop, period + random_up_to(period * 6 / 5)));
    return false;
}

/* Renews until stopped (0), or until the Lease is lost. */
static int keep(struct kube_lease *lease, struct error *err)
{
    for (;;) {
        int64_t deadline = lease->renewed_ms + renew_deadline_ms(lease);
        int64_t left = deadline - clock_monotonic_ms();

        if (stop_wait(lease->stop, MAX(MIN(left, retry_period_ms(lease)), 0)))
            return 0;
        if (clock_monotonic_ms() >= deadline)
            return err->text[0] ? error_wrap(err, "not renewed in time")
                                : error_set(err, "not renewed in time");

        enum attempt attempt = try_to_hold(lease, deadline, err);
        if (attempt == ATTEMPT_HELD_BY_OTHER)
            return error_set(err, "%s has taken it", holder(lease));
        if (attempt == ATTEMPT_HELD)
            *err = (struct error){ 0 };
    }
}

static void *run(void *context)
{
    struct kube_lease *lease = context;
    struct series *leading = METRIC_SERIES(&leader, lease->target.name);
    struct error err = { 0 };

    if (!acquire(lease))
        return NULL;
    log_info("elected leader", LOG_TEXT("lease", lease->target.name),
             LOG_TEXT("identity", lease->identity));
    series_set(leading, 1);
    stop_trigger(lease->elected);

    if (keep(lease, &err) < 0) {
        log_error("lost the lease", LOG_TEXT("lease", lease->target.name), LOG_ERROR(&err));
        lease->lost = true;
        stop_trigger(lease->on_loss);
    }
    series_set(leading, 0);
    return NULL;
}

struct kube_lease *kube_lease_start(struct kube_client *client,
                                    const struct kube_lease_options *options)
{
    struct kube_lease *lease = xcalloc(1, sizeof *lease);
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host - 1);
    lease->client = client;
    lease->identity = options->instance && options->instance[0]
                          ? xasprintf("%s_%s", host, options->instance)
                          : xasprintf("%s_%016" PRIx64, host, random_bits());
    lease->target = (struct kube_target){ &kube_leases, options->namespace, .name = options->name };
    lease->duration_ms = options->duration_ms;
    lease->on_loss = options->on_loss;
    lease->stop = stop_new();
    lease->elected = stop_new();
    lease->thread = xthread_start("lease", run, lease);
    return lease;
}

bool kube_lease_wait(struct kube_lease *lease, const struct stop *stop)
{
    struct pollfd events[] = {
        { .fd = stop_fd(lease->elected), .events = POLLIN },
        { .fd = stop_fd(stop), .events = POLLIN },
    };

    while (!stop_triggered(stop) && !stop_triggered(lease->elected))
        poll(events, ARRAY_SIZE(events), -1);
    return !stop_triggered(stop);
}

bool kube_lease_lost(struct kube_lease *lease)
{
    return lease->lost;
}

static int release(struct kube_lease *lease, struct error *err)
{
    struct kube_limits limits = { .timeout_ms = retry_period_ms(lease) };

    /* Stopping may have cut off a renewal that took effect all the same. */
    if (observe(lease, kube_get(lease->client, &lease->target, &limits, err)) < 0)
        return -1;
    if (!is_ours(lease))
        return 0;
    json_auto_t *vacant = lease_held_by(lease, "", 1);
    return observe(lease, kube_update(lease->client, &lease->target, vacant, &limits, err));
}

void kube_lease_stop(struct kube_lease *lease)
{
    struct error err = { 0 };

    if (!lease)
        return;
    stop_trigger(lease->stop);
    pthread_join(lease->thread, NULL);
    if (stop_triggered(lease->elected) && !lease->lost && release(lease, &err) < 0)
        log_warning("cannot release the lease; it will expire", LOG_ERROR(&err));

    json_decref(lease->seen);
    stop_free(lease->stop);
    stop_free(lease->elected);
    free(lease->identity);
    free(lease);
}
