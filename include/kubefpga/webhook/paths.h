/*
 * The paths at which the webhook answers. The API server shows no credentials unless its flags are
 * changed, so it is known by a secret path, which is kept in the webhook configurations.
 */
#pragma once

#include <kubefpga/kube/client.h>

/* The texts must outlive the paths. */
struct paths_options {
    const char *const *configurations; /* the first must exist, and decides about /pods */
    size_t configuration_count;
    const char *namespace;
    const char *older_replicas; /* a label selector for pods that know only /pods, or NULL */
};

enum path_verdict {
    PATH_OPEN,    /* /pods, where anybody is answered */
    PATH_SECRET,  /* one that only the API server knows */
    PATH_CLOSED,  /* /pods, where there are secret paths */
    PATH_UNKNOWN, /* a wrong secret path, or one that this replica has yet to hear of */
    PATH_NONE,
};

struct paths;

/* Never fails; the API server need not be up. */
struct paths *paths_start(const struct paths_options *options, struct kube_client *client);
void paths_stop(struct paths *paths);
DEFINE_CLEANUP(struct paths *, paths_stop)

/* 0 while it knows the configuration, and that lets the API server call. Thread-safe. */
int paths_ready(struct paths *paths, struct error *why_not);

/* With NULL for `paths`, /pods is open and there is no other. Thread-safe. */
enum path_verdict paths_judge(struct paths *paths, const char *path);
