/*
 * The one rule for a refused build, which the controller applies to the fleet and an agent to its
 * node. A bad file must not take out one card after another, nor a bad card a good file. Pure.
 */
#pragma once

#include <stdbool.h>

/* What some ports say of one build. */
struct build_tally {
    int holders;  /* that have loaded it, and hold it */
    int failures; /* on which it has failed */
    int blames;   /* whose error points to the file */
};

enum build_verdict {
    BUILD_UNTRIED,
    BUILD_PROVEN,
    BUILD_REJECTED,
};

static inline enum build_verdict build_judge(struct build_tally tally)
{
    if (tally.holders > 0)
        return BUILD_PROVEN;
    return tally.blames > 0 || tally.failures > 1 ? BUILD_REJECTED : BUILD_UNTRIED;
}
