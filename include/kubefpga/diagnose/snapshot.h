/* What one user could read of a cluster. Only the functions that take a client do any I/O. */
#pragma once

#include <kubefpga/kube/client.h>

extern const struct kube_resource kube_core_events;
extern const struct kube_target our_slices; /* the ResourceSlices of our driver */

/* An object or an array of them; or, where `value` is NULL, why it could not be read. */
struct seen {
    json_t *value;
    struct error failure;
};

/* Each of these fills a `seen` that starts from `{ 0 }`. */
void seen_get(struct seen *seen, struct kube_client *client, const struct kube_target *target);
void seen_list(struct seen *seen, struct kube_client *client, const struct kube_target *target);

/* The same, without the objects that `keep` is false for. */
void seen_list_some(struct seen *seen, struct kube_client *client, const struct kube_target *target,
                    bool (*keep)(const json_t *object));

/*
 * Likewise, only those whose `field` has one of `values`, which are the keys of that object, with
 * a request for each. NULL stands for all. The target has no field selector of its own.
 */
void seen_list_each(struct seen *seen, struct kube_client *client, const struct kube_target *target,
                    const char *field, json_t *values, bool (*keep)(const json_t *object));

/* The same objects, one at a time, as kube_list() gives them. */
int seen_visit_each(struct kube_client *client, const struct kube_target *target, const char *field,
                    json_t *values, kube_object_visitor *visit, void *context, struct error *err);

/* A set of that one value for seen_list_each(), which the caller owns; for "", NULL. */
json_t *seen_only(const char *value);

/* The first `limit` of them. Returns how many more there are, as kube_list_first() does. */
int64_t seen_list_first(struct seen *seen, struct kube_client *client,
                        const struct kube_target *target, unsigned limit);

/*
 * The mappings of every kind, each with its `kind`. A NULL namespace stands for all. Where only the
 * FpgaFunctions cannot be read, it has both a value and a failure.
 */
void seen_list_mappings(struct seen *seen, struct kube_client *client, const char *namespace);

/* The same, with nothing but their names and specs. */
void seen_list_mapping_specs(struct seen *seen, struct kube_client *client, const char *namespace);

/* The KernelTunings, without their specs. A NULL namespace stands for all. */
void seen_list_tunings(struct seen *seen, struct kube_client *client, const char *namespace);

/* The Events about one object. */
void seen_list_events(struct seen *seen, struct kube_client *client, const json_t *object);

/* Why it was not read, in a few words where permission is lacking. Borrowed. */
const char *seen_why_not(const struct seen *seen);

void seen_release(struct seen *seen);
#define AUTO_SEEN __attribute__((cleanup(seen_release)))

/* Loops over an array, which may be NULL. */
#define JSON_EACH(item, array)                                                                     \
    for (size_t item##_index = 0, item##_once = 1; item##_once; item##_once = 0)                   \
        for (json_t * (item); ((item) = json_array_get((array), item##_index)); item##_index++)

#define OBJECT_NAME(object) JSON_TEXT_AT(object, "metadata", "name")
#define OBJECT_NAMESPACE(object) JSON_TEXT_AT(object, "metadata", "namespace")
