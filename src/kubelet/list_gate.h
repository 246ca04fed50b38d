/*
 * Keeps our List calls apart from kubelet's allocations. A List has kubelet rebuild its set of used
 * devices from those that it has recorded, which leaves out the ones that it has chosen and awaits
 * an answer for. It may then give those to a second pod. Thread-safe.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct list_gate {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned lists;
    unsigned closers;
    int64_t closed_until_ms;
};

#define LIST_GATE_INITIALIZER                                                                      \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER                     \
    }

/* Around a List. False if the gate is still closed at the deadline. */
bool list_gate_enter(struct list_gate *gate, int64_t deadline_ms);
void list_gate_leave(struct list_gate *gate);

/* Waits for the Lists that are under way. */
void list_gate_close(struct list_gate *gate);

/* Undoes one closing, but only this much later. The last delay given counts. */
void list_gate_open_after(struct list_gate *gate, int64_t delay_ms);

/* Cuts that delay short. */
void list_gate_end_delay(struct list_gate *gate);
