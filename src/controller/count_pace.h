/*
 * When mappings' statuses are written for their counts alone. One card changes the count of
 * thousands, so at most two are written a second, on average. Pure; start from `{ 0 }`.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    COUNT_PACE_BATCH = 50,
    COUNT_PACE_INTERVAL_MS = 500,
};

struct count_pace {
    int64_t paid_until_ms; /* the writes so far have used up the time until then */
    int64_t batch_due_ms;  /* 0 unless more than a batch is outdated */
};

struct count_turn {
    size_t writes;
    int64_t wait_ms; /* until it is worth asking again; 0 if nothing is left to write */
};

/*
 * Up to a batch of counts is written at once. More wait for the time of a batch first, so a card
 * that is back by then costs no write.
 */
struct count_turn count_pace_take(struct count_pace *pace, size_t outdated, int64_t now_ms);
