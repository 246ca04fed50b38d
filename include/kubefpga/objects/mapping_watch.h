/*
 * Keeps a catalog filled with the cluster's mappings and Bitstreams. Needs list and watch on each
 * kind, and get on Bitstreams.
 */
#pragma once

#include <kubefpga/base/clock.h>
#include <kubefpga/kube/informer.h>
#include <kubefpga/mapping/catalog.h>
#include <kubefpga/mapping/demand.h>

/* Indexed by enum mapping_kind. */
extern const struct kube_resource mapping_resources[MAPPING_KINDS];

struct mapping_watch;

/* What a mapping's object says besides its spec. */
struct mapping_status {
    json_int_t generation;
    json_int_t observed_generation;
    json_int_t devices;
    bool available; /* these four are of its condition */
    const char *reason;
    const char *message;
    const char *since;
    const char *namespace;
};

struct watched_mapping {
    struct mapping *mapping; /* an FpgaFunction has its builds only in the catalog */
    struct mapping_status status;
};

enum mapping_news {
    NEWS_OF_CATALOG,   /* `namespace` is NULL where any may be affected */
    NEWS_OF_STATUS,    /* a mapping has changed, but not what the catalog says of it */
    NEWS_OF_BITSTREAM, /* whatever has changed in it */
};

typedef void mapping_watch_listener(enum mapping_news news, const char *namespace, void *context);

/*
 * The client and the catalog must outlive the watch. Never fails. Unless `changed` is NULL, the
 * watch also keeps statuses and whole Bitstreams, and calls that once it shows a change.
 */
struct mapping_watch *mapping_watch_start(struct kube_client *client, struct catalog *catalog,
                                          mapping_watch_listener *changed, void *context);

/* Only for a watch that keeps statuses. The items are struct watched_mapping. */
struct kube_items mapping_watch_list(struct mapping_watch *watch, enum mapping_kind kind);

/* Likewise. It is a declarations_watch(), and stops with the watch. */
struct kube_informer *mapping_watch_bitstreams(const struct mapping_watch *watch);

/* Answers every open recheck, and frees. Every other function is thread-safe. */
void mapping_watch_stop(struct mapping_watch *watch);
DEFINE_CLEANUP(struct mapping_watch *, mapping_watch_stop)

/*
 * 0 once the catalog has every kind; else -1 and the reason. It does not wait for FpgaFunctions
 * where their CRD or the right to read them is missing.
 */
int mapping_watch_ready(struct mapping_watch *watch, struct error *why_not);

/* 0 once it has the FpgaFunctions and their builds. */
int mapping_watch_has_functions(struct mapping_watch *watch, struct error *why_not);

/* Whether the cluster has Dynamic Resource Allocation. Its coming counts as a change. */
enum claim_api {
    CLAIM_API_UNKNOWN,
    CLAIM_API_ABSENT,
    CLAIM_API_SERVED,
};

enum claim_api mapping_watch_claim_api(const struct mapping_watch *watch);

/*
 * Takes over the reference to `view`, and must not block. `conclusive` is false where the demand
 * still does not resolve and the API server could not be asked.
 */
typedef void mapping_watch_answer(struct catalog_view *view, bool conclusive, void *context);

/*
 * For a demand that the catalog denies with RESOLVE_UNMAPPED, perhaps because the watch is behind.
 * Answers exactly once, on any thread (this one included) and within three seconds, with the view
 * to decide by: the catalog's as soon as the demand resolves in it, or else one read from the API
 * server after this call. The demand must live until then; the namespace is copied.
 *
 * Rechecks of one namespace share their reads, at most ten a second, and wait their turn. What is
 * read never enters the catalog, so it cannot undo anything that the watch has seen.
 */
void mapping_watch_recheck(struct mapping_watch *watch, const char *namespace,
                           const struct pod_demand *demand, mapping_watch_answer *answer,
                           void *context);

/* The same, for a thread that can wait. The caller releases the view. */
struct catalog_view *mapping_watch_recheck_wait(struct mapping_watch *watch, const char *namespace,
                                                const struct pod_demand *demand, bool *conclusive);
