/*
 * The servers that have sent a Retry-After. A limit is on the client and not on one file, so these
 * hold for the whole process. Thread-safe.
 */
#pragma once

#include <stdint.h>

struct pause {
    long status; /* that came with it */
    int64_t left_ms;
};

void pause_begin(const char *origin, struct pause pause, int64_t now_ms);

/* All zeros where the server may be asked. */
struct pause pause_find(const char *origin, int64_t now_ms);
