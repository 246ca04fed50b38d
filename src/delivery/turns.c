#include "turns.h"

#include <sys/param.h>

enum {
    FIRST_PATIENCE_MS = 2000,
    MAX_DOUBLINGS = 16, /* a day and a half */
};

int64_t turn_patience_ms(int turns_lost)
{
    return (int64_t)FIRST_PATIENCE_MS << MIN(turns_lost, MAX_DOUBLINGS);
}

static double bytes_per_ms(const struct turn *turn, int64_t now_ms)
{
    return (double)turn->received / (double)MAX(now_ms - turn->began_ms, 1);
}

struct turn *turn_choose(struct turn turns[TURN_COUNT], int turns_lost, int64_t now_ms)
{
    struct turn *slowest = turns;

    for (struct turn *turn = turns; turn < turns + TURN_COUNT; turn++) {
        if (!turn->holder)
            return turn;
        if (bytes_per_ms(turn, now_ms) < bytes_per_ms(slowest, now_ms))
            slowest = turn;
    }
    return now_ms - slowest->began_ms >= turn_patience_ms(turns_lost) ? slowest : NULL;
}
