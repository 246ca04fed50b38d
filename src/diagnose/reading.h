/* Small questions about objects, which `explain` and `check` share. Pure; results are borrowed. */
#pragma once

#include <kubefpga/base/text.h>
#include <kubefpga/diagnose/install.h>
#include <kubefpga/diagnose/report.h>
#include <kubefpga/mapping/catalog.h>
#include <kubefpga/objects/condition.h>

bool reading_pod_is_ready(const json_t *pod);
bool reading_pod_has_ended(const json_t *pod);

/* The statuses of its init containers, then of the others. The caller owns the array. */
json_t *reading_container_statuses(const json_t *pod);

/* The first of those that waits for more than its turn, as for its image; or NULL. */
json_t *reading_stuck_container(const json_t *statuses);

/* NULL also if the object's status is of an earlier spec. */
json_t *reading_current_condition(const json_t *object, const char *type);

/* The newest Event with this reason, or NULL. */
json_t *reading_newest_event(const json_t *events, const char *reason);

/* Why a workload's pods cannot be created, or "" if one was since. `pod` is one of them or NULL. */
const char *reading_creation_failure(const json_t *workload, const json_t *events,
                                     const json_t *pod);

/* The ready agents' pods by node, which the caller owns; NULL where that is not known. */
json_t *reading_ready_agents(const struct install *install);

/* Of mappings as from seen_list_mappings(), and Bitstreams or NULL. The caller frees it. */
struct catalog *reading_catalog(const json_t *mappings, const json_t *bitstreams, bool with_shells);

/* Adds a finding if it was not. */
bool reading_was_read(struct report *report, const struct seen *seen, const char *what);

enum {
    LISTING_ENTRY_SIZE = 1024
};

/* A list for a sentence: its first few distinct entries, and how many more there are. */
struct listing {
    struct buffer text;
    json_t *entries;
};

PRINTF_LIKE(2, 3) void listing_add(struct listing *listing, const char *format, ...);
size_t listing_count(const struct listing *listing);

/* Valid until the listing changes. */
const char *listing_text(struct listing *listing);
void listing_release(struct listing *listing);
#define AUTO_LISTING __attribute__((cleanup(listing_release)))

/* Gives the last finding the command that shows why a daemon's pods are not ready. */
void reading_advise_on_daemon(struct report *report, const json_t *workload, const char *component);
