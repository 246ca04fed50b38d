/* How the agent fetches bitstreams, and which it trusts. */
#pragma once

#include <stdint.h>

/* Each path may be NULL. They are read at every use, so that they can change while it runs. */
struct delivery_options {
    const char *public_keys;           /* a PEM file; with it, only signed files are loaded */
    const char *ca_file;               /* trusted beside the system's CAs */
    const char *credentials_directory; /* a file for each server */
    int64_t max_mib;
    int64_t stall_ms;
};
