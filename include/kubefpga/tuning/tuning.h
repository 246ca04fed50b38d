/* A KernelTuning, and the text that containers get from one or several. Pure. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/tuning/entry.h>

#define TUNING_API_VERSION "kubefpga.io/v1alpha1"
#define TUNING_KIND "KernelTuning"

enum {
    TUNING_MAX_FUNCTIONS = 64,
    TUNING_MAX_ENTRIES = 256,
    TUNING_SHARE_OBJECTS = 128, /* in one namespace */
    TUNING_SHARE_ENTRIES = 1024,
    TUNING_MAX_SELECTED = 16,         /* objects for one container */
    TUNING_MAX_TEXT_SIZE = 64 * 1024, /* half of what Linux allows one variable */
    TUNING_MAX_POD_SIZE = 256 * 1024, /* all containers' together; etcd takes 1.5 MiB an object */
};

/* Immutable and shared by reference count, so any thread may read one that it holds. */
struct tuning {
    _Atomic unsigned references; /* private */
    char *name;
    char created[sizeof "2006-01-02T15:04:05Z"]; /* "" for one from a file */
    size_t listed_entries;                       /* whether valid or not */
    bool is_outline;                             /* it has nothing more than the above */
    char **functions;
    size_t function_count;
    char *problem;                /* NULL, or why it is invalid; then it has no entries */
    struct tuning_entry *entries; /* in the order of tuning_entry_compare() */
    size_t entry_count;
    /* The entries as a JSON array that has no `$`, so that kubelet expands nothing in it. */
    struct buffer text;
    struct buffer quoted; /* the text as a JSON string, made once for all pods */
    size_t *starts;       /* private: of each entry in the text, and of what follows the text */
};

/*
 * Never NULL: a bad object gives a tuning with a `problem`, and then sets *blamed, if given, to
 * the value at fault or NULL.
 */
struct tuning *tuning_from_json(const json_t *object, const json_t **blamed);

/* Only what decides its place in its namespace's share. */
struct tuning *tuning_outline_from_json(const json_t *object);
struct tuning *tuning_outline(const struct tuning *tuning);

struct tuning *tuning_retain(struct tuning *tuning);
void tuning_release(struct tuning *tuning);
DEFINE_CLEANUP(struct tuning *, tuning_release)

/* What a namespace has used of its share. Start from `{ 0 }`. */
struct tuning_share {
    size_t objects;
    size_t entries;
};

/* Counts it, and says whether it fits. Once one does not, no later one does. */
bool tuning_share_take(struct tuning_share *share, const struct tuning *tuning);

/* The objects that apply to one container, which it holds. Start from `{ 0 }`. */
struct tuning_selection {
    struct tuning *items[TUNING_MAX_SELECTED]; /* by name */
    size_t count;
    bool overflowed; /* there were more */
    size_t left_out; /* how many of the namespace's are past its share, whatever they name */
};

/* Takes a reference, unless it already has one of that name. */
void tuning_selection_add(struct tuning_selection *selection, struct tuning *tuning);

/* Leaves it empty. */
void tuning_selection_release(struct tuning_selection *selection);
#define AUTO_TUNING_SELECTION __attribute__((cleanup(tuning_selection_release)))

/* Two objects that give different parameters for one key. Borrowed from the selection. */
struct tuning_collision {
    const struct tuning *winner; /* NULL where there is no collision */
    const struct tuning *loser;
    const struct tuning_entry *entry;
};

/*
 * The text of all their entries, where for each key the first object wins; empty if none has any.
 * It is a lone object's own, or else is written to the empty buffer `scratch`, which ends early
 * once it is past TUNING_MAX_TEXT_SIZE. Reports the first collision.
 */
const struct buffer *tuning_selection_text(const struct tuning_selection *selection,
                                           struct buffer *scratch,
                                           struct tuning_collision *collision);
