#include "list_gate.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/memory.h>

#include <sys/param.h>

bool list_gate_enter(struct list_gate *gate, int64_t deadline_ms)
{
    LOCK_SCOPE(&gate->lock);
    while (gate->closers > 0 || clock_monotonic_ms() < gate->closed_until_ms) {
        int64_t until_ms =
            gate->closers > 0 ? deadline_ms : MIN(deadline_ms, gate->closed_until_ms);

        if (clock_monotonic_ms() >= deadline_ms)
            return false;
        clock_wait_until(&gate->changed, &gate->lock, until_ms);
    }
    gate->lists++;
    return true;
}

void list_gate_leave(struct list_gate *gate)
{
    LOCK_SCOPE(&gate->lock);
    gate->lists--;
    pthread_cond_broadcast(&gate->changed);
}

void list_gate_close(struct list_gate *gate)
{
    LOCK_SCOPE(&gate->lock);
    gate->closers++;
    while (gate->lists > 0)
        pthread_cond_wait(&gate->changed, &gate->lock);
}

void list_gate_open_after(struct list_gate *gate, int64_t delay_ms)
{
    LOCK_SCOPE(&gate->lock);
    gate->closers--;
    gate->closed_until_ms = clock_monotonic_ms() + delay_ms;
    pthread_cond_broadcast(&gate->changed);
}

void list_gate_end_delay(struct list_gate *gate)
{
    LOCK_SCOPE(&gate->lock);
    gate->closed_until_ms = 0;
    pthread_cond_broadcast(&gate->changed);
}
