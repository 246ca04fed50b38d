/* The node label which says that an idle port there holds a function. */
#pragma once

#include <stdbool.h>

#define WARM_LABEL_PREFIX "warm.kubefpga.io/"

struct warm_label {
    char text[sizeof WARM_LABEL_PREFIX + 32];
};

/* The prefix, then the first 32 hex digits of the SHA-256 of both IDs' digits, with no separator.
 */
struct warm_label warm_label(const char *interface_id, const char *afu_id);

/* True only for a key that warm_label() could return. */
bool warm_is_label(const char *key);
