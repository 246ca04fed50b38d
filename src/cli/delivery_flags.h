/* The agent's flags for downloads and signatures. */
#pragma once

#include "flags.h"

#include <kubefpga/agent/delivery_options.h>

/* clang-format off */
#define DELIVERY_FLAG_DEFAULTS { .max_mib = 256, .stall_ms = 30000 }

/* Rows for a flag table. */
#define DELIVERY_FLAGS(values)                                                                     \
    { .name = "public-keys", .value_name = "FILE", .text = &(values)->public_keys,                 \
      .help = "load only bitstreams that one of these P-256 keys has signed" },                    \
    { .name = "download-ca", .value_name = "FILE", .text = &(values)->ca_file,                     \
      .help = "CA certificates to trust for downloads, beside the system's" },                     \
    { .name = "download-credentials", .value_name = "DIR",                                         \
      .text = &(values)->credentials_directory,                                                    \
      .help = "a folder with a file of credentials for each server" },                             \
    { .name = "download-max-mib", .value_name = "N", .number = &(values)->max_mib,                 \
      .help = "the largest file to download" },                                                    \
    { .name = "download-stall-timeout", .value_name = "TIME", .duration_ms = &(values)->stall_ms,  \
      .help = "give up a download that takes this long for 64 KiB" }
/* clang-format on */
