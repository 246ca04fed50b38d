/* Allocation that cannot fail, and variables that clean up when their scope ends. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

/* These abort when memory runs out, so bound every input before allocating for it. */
__attribute__((returns_nonnull)) void *xmalloc(size_t size);
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *items, size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull)) char *xstrndup(const char *text, size_t max_length);
__attribute__((returns_nonnull)) PRINTF_LIKE(1, 2) char *xasprintf(const char *format, ...);

/* Before any thread starts. Left to itself, glibc keeps up to eight heaps a core, each at its peak.
 */
void memory_use_few_heaps(void);

/* Starts a joinable thread, or aborts. ps and gdb show the first 15 bytes of its name. */
pthread_t xthread_start(const char *name, void *(*run)(void *), void *argument);

/* A non-blocking eventfd, for waking a thread that sleeps in poll(). Aborts on failure. */
int xeventfd(void);

/* Takes a pointer out of a cleanup variable, which then releases nothing. */
#define STEAL(pointer)                                                                             \
    ({                                                                                             \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

#define STEAL_FD(fd)                                                                               \
    ({                                                                                             \
        int taken_ = (fd);                                                                         \
        (fd) = -1;                                                                                 \
        taken_;                                                                                    \
    })

/*
 * After DEFINE_CLEANUP(struct thing *, thing_free), a variable declared as
 * `AUTO(thing_free) struct thing *thing = NULL` is freed at the end of its scope.
 */
#define DEFINE_CLEANUP(type, destroy)                                                              \
    __attribute__((unused)) static inline void destroy##_cleanup(__typeof__(type) *variable)       \
    {                                                                                              \
        if (*variable)                                                                             \
            destroy(*variable);                                                                    \
    }
#define AUTO(destroy) __attribute__((cleanup(destroy##_cleanup)))

void memory_free_cleanup(void *pointer_variable);
void memory_close_cleanup(const int *fd);
#define AUTO_FREE __attribute__((cleanup(memory_free_cleanup)))
#define AUTO_CLOSE __attribute__((cleanup(memory_close_cleanup)))

pthread_mutex_t *memory_lock(pthread_mutex_t *mutex);
void memory_unlock_cleanup(pthread_mutex_t *const *mutex);

/* Holds the mutex until the end of the scope. */
#define LOCK_SCOPE(mutex)                                                                          \
    __attribute__((cleanup(memory_unlock_cleanup), unused)) pthread_mutex_t *scope_lock_ =         \
        memory_lock(mutex)

/* With the default kind, a steady stream of readers could keep a writer out for ever. */
#define RWLOCK_WRITERS_FIRST ((pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP)
