/* Which files a node wants, and where each can be had. Pure. */
#pragma once

#include <kubefpga/objects/rollout.h>

/* "<interface ID>/<store ID>/<digest>". The caller frees it. */
char *wants_key(const char *interface_id, const struct rollout_build *build);

/* False for one that another overrules, unless an FpgaFunction names it. */
bool wants_bitstream(const struct declarations *declared, size_t index);

/*
 * An object from each wanted file's key to its sources: an array of what declares it, each in the
 * shape of a Bitstream. The caller owns it.
 */
json_t *wants_list(const struct declarations *declared);
