/*
 * The one way into a pod. The webhook builds only the fields in pod_fields, so any other would
 * look absent there, and a patch would overwrite it.
 */
#pragma once

#include <kubefpga/mapping/patch.h>

#define POD_REQUIRED_TERMS "requiredDuringSchedulingIgnoredDuringExecution"
#define POD_PREFERRED_TERMS "preferredDuringSchedulingIgnoredDuringExecution"

/* A value in a pod, and what may be read below it. */
struct pod_part {
    json_t *json; /* borrowed; NULL where the pod lacks it */
    const struct pick_field *fields;
};

struct pod_part pod_root(const json_t *pod);

/* Aborts on a key that the table lacks, whatever the pod has, so the first test to run finds it. */
struct pod_part pod_member(struct pod_part object, const char *key);

/* In the webhook, an item that the table does not select is null. */
static inline struct pod_part pod_item(struct pod_part list, size_t index)
{
    return (struct pod_part){ json_array_get(list.json, index), list.fields };
}

/* The member's string, or "". */
const char *pod_text(struct pod_part object, const char *key);

/* Null means absent, as it does to the API server. */
static inline bool pod_is_absent(struct pod_part part)
{
    return !part.json || json_is_null(part.json);
}

/* These would go round the table. */
#pragma GCC poison json_object_get JSON_AT JSON_TEXT_AT
