/* What delivery's threads share, and the workers, which take one function at a time. */
#pragma once

#include "delivery_stage.h"

#include <kubefpga/base/map.h>
#include <kubefpga/kube/queue.h>

/* How far the node is with one function. */
struct progress {
    char sha256[BITSTREAM_DIGEST_SIZE]; /* that the state is about */
    const char *state;
    struct error problem;
    struct inspection inspection;
    int64_t retry_delay_ms; /* 0 unless the last download has failed */
    int64_t retry_at_ms;
    struct stop *cancel; /* of the work under way, or NULL */
};

struct delivery {
    const struct delivery_options *options;
    const char *store;
    struct kube_client *client;
    void (*changed)(void *);
    void *context;
    struct stop *stop;
    struct kube_queue *queue; /* of functions, as "<interface ID>/<store ID>" */
    struct kube_informer *informer;

    /* Never held while waiting for a server or the disk. */
    pthread_mutex_t lock;
    size_t download_count;
    struct map interfaces;
    struct map functions; /* key to struct progress, which only the key's worker frees */
};

/* Stopping the queue ends them. */
void delivery_start_workers(struct delivery *delivery);
