/* Random numbers, for jitter and for names that must not collide. Thread-safe. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

static inline uint64_t random_bits(void)
{
    uint64_t bits = 0;

    if (getentropy(&bits, sizeof bits) < 0)
        abort();
    return bits;
}

/* From 0 to `most`, both included. */
static inline int64_t random_up_to(int64_t most)
{
    return (int64_t)(random_bits() % ((uint64_t)most + 1));
}
