/* Second looks at a namespace's mappings, as mapping_watch_recheck() describes them. Thread-safe.
 */
#pragma once

#include <kubefpga/objects/mapping_watch.h>

struct rechecks;

/* What a catalog needs of a Bitstream. */
extern const struct pick_field mapping_bitstream_fields[];

/* As where a kind's CRD, or the right to read it, is missing. */
bool mapping_read_was_refused(const struct error *err);

/* The arguments must outlive it. `stop` ends the reads that are under way. */
struct rechecks *rechecks_start(struct kube_client *client, struct catalog *catalog,
                                struct stop *stop);

void rechecks_add(struct rechecks *all, const char *namespace, const struct pod_demand *demand,
                  mapping_watch_answer *answer, void *context);

/* For when the catalog has changed. */
void rechecks_answer_cured(struct rechecks *all, const char *namespace);

/* Answers those that are open, and frees. */
void rechecks_stop(struct rechecks *all);
