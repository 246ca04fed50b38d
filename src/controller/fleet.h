/* The caches of Nodes and of FpgaDevices, and what follows from both. Thread-safe. */
#pragma once

#include "builds.h"
#include "jobs.h"
#include "node.h"
#include "survey.h"

#include <kubefpga/kube/queue.h>

struct fleet *fleet_start(struct controller *controller);
void fleet_stop(struct fleet *fleet);
int fleet_ready(struct fleet *fleet, struct error *why_not);

/* A node at one moment. */
struct fleet_node {
    const char *name;
    const struct node *node; /* NULL where there is no such Node */
    bool down;
    const struct device *const *devices; /* in order of name */
    size_t count;
};

/* Nodes in order of name, and the references that keep them. */
struct fleet_view {
    struct fleet_node *nodes;
    size_t count;
    struct kube_cached **cached_nodes;
    struct kube_items devices;
};

/* Of every node that has a device; or of `only`, which it borrows, even if that has none. */
struct fleet_view fleet_view(struct fleet *fleet, const char *only);
void fleet_view_release(struct fleet_view *view);
#define AUTO_FLEET_VIEW __attribute__((cleanup(fleet_view_release)))

void fleet_queue_every_node(struct fleet *fleet, struct kube_queue *queue);

/* As builds_list(). */
char *fleet_builds(struct fleet *fleet, const char *interface_id, const char *store_id,
                   enum build_verdict verdict);

/* A copy of the last one that fleet_survey_again() made. */
struct survey fleet_survey(struct fleet *fleet);

/* Tells the jobs if the result is new. For one thread at a time. */
void fleet_survey_again(struct fleet *fleet, const struct declarations *declared);
