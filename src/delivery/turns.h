/*
 * Which downloads run. One that has to wait takes the turn of the slowest, so slow servers hold up
 * no others. Each turn that a download loses makes it more patient, so in the end all finish.
 */
#pragma once

#include <kubefpga/base/memory.h>

enum {
    TURN_COUNT = 8,
};

struct turn {
    void *holder; /* NULL while it is free */
    int64_t began_ms;
    _Atomic int64_t received; /* bytes */
};

/* How long a download lets the slowest one run before it takes its turn. */
int64_t turn_patience_ms(int turns_lost);

/* A free turn, or else one whose holder is to give it up. NULL if the download has to wait. */
struct turn *turn_choose(struct turn turns[TURN_COUNT], int turns_lost, int64_t now_ms);
