/* What the files of this folder share. */
#pragma once

#include "pick.h"
#include "stage.h"
#include "turns.h"

#include <kubefpga/base/stop.h>

enum {
    POLL_MS = 250,
    /* Between two looks at the store, and two tries of what has failed there. */
    RECHECK_MS = 2000,
};

/* How far the node is with one file. */
struct progress {
    json_t *sources;   /* as in wants_list(); NULL once it is no longer wanted */
    const char *state; /* NULL until it has been looked for */
    struct error problem;
    struct holdings holdings;
    int64_t retry_delay_ms; /* 0 unless the last download has failed */
    int64_t retry_at_ms;
    int turns_lost;
    _Atomic bool cancelled; /* the work under way, if any */
};

struct delivery {
    const struct delivery_options *options;
    struct kube_client *client;
    void (*changed)(void *);
    void *context;
    struct stop *stop;
    struct kube_queue *queue; /* of files, by wants_key(); of interfaces; and of looks */
    struct kube_informer *informer;
    _Atomic uint64_t description_changes; /* counted after each */

    /* Never held while waiting for a server or the disk. */
    pthread_mutex_t lock;
    struct turn turns[TURN_COUNT]; /* each held by a struct progress */
    struct map interfaces;         /* of the node's cards, each to a struct listing */
    struct map files;              /* key to struct progress, which only the key's worker frees */
    struct map lookouts;           /* the key of each look to its worker's struct lookout */
    struct map sparing;            /* the interfaces that keep a file only because it is in use */
    char *in_use;                  /* digests, joined by commas; NULL until they are known */
    struct buffer pinned;          /* likewise, since `in_use` was last set */
};

/* delivery.c */

/* Makes these, from wants_list(), the interface's wanted files. Returns how many are in hand. */
size_t delivery_want(struct delivery *delivery, const char *interface_id, json_t *wanted);

/* All zero for a file that is not wanted. The copy has no sources. */
struct progress delivery_progress(struct delivery *delivery, const char *interface_id,
                                  const struct rollout_build *build);
enum stock progress_stock(const struct progress *progress);

/* Where Bitstreams are not installed, files that are placed by hand must go on working. */
bool delivery_knows_declarations(const struct delivery *delivery, struct error *why_not);

/* upkeep.c: the job of an interface. */
int upkeep_run(struct delivery *delivery, const char *interface_id, struct error *err);
