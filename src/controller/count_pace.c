#include "count_pace.h"

#include <sys/param.h>

enum {
    BATCH_MS = COUNT_PACE_BATCH * COUNT_PACE_INTERVAL_MS
};

static struct count_turn take_batch(struct count_pace *pace, int64_t now_ms)
{
    if (!pace->batch_due_ms)
        pace->batch_due_ms = now_ms + BATCH_MS;
    if (now_ms < pace->batch_due_ms)
        return (struct count_turn){ 0, pace->batch_due_ms - now_ms };
    *pace = (struct count_pace){ .paid_until_ms = now_ms, .batch_due_ms = now_ms + BATCH_MS };
    return (struct count_turn){ COUNT_PACE_BATCH, BATCH_MS };
}

struct count_turn count_pace_take(struct count_pace *pace, size_t outdated, int64_t now_ms)
{
    if (outdated > COUNT_PACE_BATCH)
        return take_batch(pace, now_ms);

    int64_t affordable_at_ms =
        MAX(pace->paid_until_ms, now_ms - BATCH_MS) + (int64_t)outdated * COUNT_PACE_INTERVAL_MS;

    pace->batch_due_ms = 0;
    if (affordable_at_ms > now_ms)
        return (struct count_turn){ 0, affordable_at_ms - now_ms };
    pace->paid_until_ms = affordable_at_ms;
    return (struct count_turn){ outdated, 0 };
}
