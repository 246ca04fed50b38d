/* An entry of an object's status.conditions. Pure. */
#pragma once

#include <kubefpga/base/json.h>

struct condition {
    const char *type;
    bool holds;
    const char *reason;
    const char *message; /* may be "" */
};

/* Borrowed from the array, or NULL. */
json_t *condition_find(const json_t *conditions, const char *type);

/* An object's condition of this type if its status is "True", or "False", as given; else NULL. */
json_t *condition_if(const json_t *object, const char *type, const char *status);

/* lastTransitionTime is the one in `before`, an array or NULL, unless the status has changed. */
json_t *condition_to_json(const struct condition *condition, const json_t *before, int64_t wall_us);
