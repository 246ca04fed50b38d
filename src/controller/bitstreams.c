/*
 * One pass over the fleet tallies every Bitstream. Changes are gathered for a moment first, so a
 * rollout to any number of nodes costs a bounded number of passes and writes a second.
 */
#include "bitstreams.h"

#include "bitstream_status.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/kube/queue.h>

#define ONLY_KEY "all"

enum {
    GATHER_MS = 500
};

struct bitstreams {
    struct kube_client *client;
    const struct kube_limits *limits;
    struct kube_queue *queue;
    struct kube_informer *informer;
    struct fleet *fleet;
};

struct pass {
    struct bitstream_tally *tallies;
    size_t count;
};

void bitstreams_notify(struct bitstreams *bitstreams)
{
    kube_queue_add_after(bitstreams->queue, ONLY_KEY, GATHER_MS);
}

static void on_change(const char *name, const void *before, const void *after, void *bitstreams)
{
    (void)name, (void)before, (void)after;
    bitstreams_notify(bitstreams);
}

static void add_node(const struct node_devices *devices, void *context)
{
    const struct pass *pass = context;

    for (size_t i = 0; i < pass->count; i++)
        bitstream_tally_add_node(&pass->tallies[i], devices);
}

static int publish(const struct bitstreams *bitstreams, struct bitstream_tally *tally,
                   struct error *err)
{
    const struct declaration *declaration = tally->declaration;
    const struct kube_target target = {
        .resource = &kube_bitstreams,
        .name = declaration->name,
        .subresource = "status",
    };
    json_auto_t *status = bitstream_tally_finish(tally, clock_wall_us());

    if (json_equal(status, JSON_AT(declaration->object, "status")))
        return 0;

    json_auto_t *object = json_deep_copy(declaration->object);
    json_object_set(object, "status", status);

    json_auto_t *written =
        kube_update(bitstreams->client, &target, object, bitstreams->limits, err);
    /* After these two, the watch brings the change and with it another pass. */
    return written || err->code == KUBE_CONFLICT || err->code == KUBE_NOT_FOUND ? 0 : -1;
}

static int reconcile(const char *key, void *context, struct error *err)
{
    const struct bitstreams *bitstreams = context;
    int result = 0;

    (void)key;
    if (kube_informer_wait(bitstreams->informer, bitstreams->limits->stop, -1, err) < 0)
        return 0;

    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(bitstreams->informer, NULL, NULL);
    if (declared.count == 0)
        return 0;

    AUTO_FREE struct bitstream_tally *tallies = xcalloc(declared.count, sizeof *tallies);
    for (size_t i = 0; i < declared.count; i++)
        tallies[i] = bitstream_tally_begin(&declared, i);
    fleet_each_node(bitstreams->fleet, add_node, &(struct pass){ tallies, declared.count });
    for (size_t i = 0; i < declared.count; i++) {
        struct error failure = { 0 };

        if (publish(bitstreams, &tallies[i], &failure) < 0) {
            *err = failure;
            result = -1;
        }
    }
    return result;
}

struct bitstreams *bitstreams_watch(struct kube_client *client, const struct kube_limits *limits)
{
    struct bitstreams *bitstreams = xmalloc(sizeof *bitstreams);

    *bitstreams = (struct bitstreams){
        .client = client,
        .limits = limits,
        .queue = kube_queue_new("bitstreams"),
    };
    bitstreams->informer = declarations_watch(client, on_change, bitstreams);
    return bitstreams;
}

void bitstreams_start_writing(struct bitstreams *bitstreams, struct fleet *fleet)
{
    bitstreams->fleet = fleet;
    kube_queue_start(bitstreams->queue, 1, reconcile, bitstreams);
}

void bitstreams_stop_writing(struct bitstreams *bitstreams)
{
    kube_queue_stop(bitstreams->queue);
}

void bitstreams_free(struct bitstreams *bitstreams)
{
    kube_informer_stop(bitstreams->informer);
    kube_queue_free(bitstreams->queue);
    free(bitstreams);
}
