/* Writing GBS files. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/bitstream/bitstream.h>

/* Appends all that comes before the payload, from the description's IDs, name and clocks. */
void gbs_append_header(const struct bitstream *description, struct buffer *out);
