/* What `bitstream info` shows of an xclbin alone. */
#pragma once

#include <kubefpga/base/json.h>
#include <kubefpga/bitstream/xclbin.h>

void xclbin_info_add_fields(const struct bitstream *bitstream, json_t *object);
void xclbin_info_print(const struct bitstream *bitstream);
