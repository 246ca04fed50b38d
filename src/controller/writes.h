/* The controller's writes to our own objects. Each names the version that it was decided on. */
#pragma once

#include "jobs.h"

/* Takes over `spec`, a merge patch. It fails with a conflict unless the device is as cached. */
int write_device_spec(const struct controller *controller, const struct device *device,
                      json_t *spec, struct error *err);

/* Takes over `labels`, a merge patch, and fails likewise. */
int write_device_labels(const struct controller *controller, const struct device *device,
                        json_t *labels, struct error *err);

/* An object as it is cached. */
struct status_owner {
    const struct kube_resource *resource;
    const char *kind;
    const char *namespace; /* or NULL */
    const char *name;
    const char *version;
};

/* Makes the status the wanted one, and leaves others' conditions in it. */
int write_status(const struct controller *controller, struct status_owner owner,
                 const json_t *wanted, struct error *err);

/* The same for a cluster-scoped object whose JSON is at hand, unless that shows it already. */
int ensure_status(const struct controller *controller, const struct kube_resource *resource,
                  const char *kind, const json_t *object, const json_t *wanted, struct error *err);

int write_deletion(const struct controller *controller, const struct kube_target *target,
                   const char *version, struct error *err);

/* Whether a write failed because the cache is behind. The watch then brings another pass. */
bool write_was_stale(const struct error *err);

/* For a pass that goes on after one object's trouble: keeps any other failure in `err`. */
void write_note_result(int result, const struct error *failure, struct error *err);
