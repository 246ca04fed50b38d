/* What the fleet's devices say of each build of each function. Pure; start from `{ 0 }`. */
#pragma once

#include <kubefpga/base/map.h>
#include <kubefpga/objects/build.h>
#include <kubefpga/objects/device.h>

struct builds {
    struct map functions; /* private */
};

struct builds_news {
    bool rejected; /* which builds are, has changed */
    bool proven;
};

/* Accounts for a device's change; either may be NULL. */
struct builds_news builds_update(struct builds *builds, const struct device *before,
                                 const struct device *after);

/* The digests that have this verdict, joined by commas. The caller frees it. */
char *builds_list(const struct builds *builds, const char *interface_id, const char *store_id,
                  enum build_verdict verdict);

void builds_release(struct builds *builds);
