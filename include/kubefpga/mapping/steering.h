/*
 * The labels by which the controller keeps pods off a node, and which admission names in their
 * affinity. A node without them takes every pod. docs/placement.md has the meanings. Pure.
 */
#pragma once

#include <kubefpga/mapping/resource.h>

#define STEERING_USES_PREFIX "uses.kubefpga.io/"

/* The values of steering_nofile_label(). */
#define STEERING_AVOIDED "avoided"
#define STEERING_BARRED "barred"

struct steering_label {
    char text[192];
};

/* How many devices of the resource the namespace may have; with "", any namespace. */
struct steering_label steering_room_label(const char *resource, const char *namespace);

/* The namespace's pods there leave no room for one more that asks for `units`. */
struct steering_label steering_full_label(const char *resource, const char *namespace,
                                          unsigned units);

/* What stands for a file in the next two labels. */
struct steering_file {
    char id[RESOURCE_AFU_ID_SIZE];
};

/* The AFU ID; but Bitstreams may share that, so one that is named has an ID of its own. */
struct steering_file steering_file_of(const char *afu_id, const char *bitstream_or_null);

/* The node lacks the function's file. */
struct steering_label steering_nofile_label(const char *interface_id, const char *file_id);

/* As barred, where pods still run with the function and so that value would end them. */
struct steering_label steering_draining_label(const char *interface_id, const char *file_id);

/* A warm_label() for the namespace that the port's card is reserved for; with "", for any. */
struct steering_label steering_warm_label(struct warm_label warm, const char *namespace);

/* Of a pod: how many devices of the resource it takes, and that it asks for the function. */
struct steering_label steering_uses_label(const char *resource);
struct steering_label steering_uses_function_label(const char *afu_id);

bool steering_is_node_label(const char *key);
