/* What the controller's threads share. Each part is thread-safe. */
#pragma once

#include <kubefpga/controller/controller.h>
#include <kubefpga/objects/device.h>
#include <kubefpga/objects/mapping_watch.h>

struct controller {
    const struct controller_options *options;
    struct kube_client *client;
    struct kube_limits limits; /* of every request */
    struct jobs *jobs;

    struct catalog *catalog;
    struct mapping_watch *mappings;
    struct fleet *fleet;
    struct kube_informer *pods;
    struct kube_informer *pools;
    struct kube_informer *bitstreams;

    struct mapping_rounds *mapping_rounds; /* used by one worker */
};
