#include "arena.h"

#include <kubefpga/base/memory.h>
#include <kubefpga/webhook/server.h>

#include <jansson.h>
#include <sys/param.h>

enum {
    BLOCK_SIZE = 16 << 10
};

struct arena {
    struct arena *earlier;
    size_t unused; /* bytes at the start, since a block fills from its end */
    _Alignas(max_align_t) char bytes[];
};

static _Thread_local bool active;
static _Thread_local struct arena *newest;

static void *allocate(size_t size)
{
    if (!active)
        return malloc(size);

    size_t aligned = roundup(size, _Alignof(max_align_t));
    if (!newest || newest->unused < aligned) {
        struct arena *block = xmalloc(sizeof *block + MAX(aligned, BLOCK_SIZE));

        block->earlier = newest;
        block->unused = MAX(aligned, BLOCK_SIZE);
        newest = block;
    }
    newest->unused -= aligned;
    return newest->bytes + newest->unused;
}

static void release(void *pointer)
{
    if (!active)
        free(pointer);
}

/* Outside an arena these are jansson's own defaults, so values made before stay valid. */
void webhook_use_arenas(void)
{
    json_set_alloc_funcs(allocate, release);
}

void arena_switch(bool on)
{
    active = on;
}

struct arena *arena_take(void)
{
    active = false;
    return STEAL(newest);
}

void arena_free(struct arena *arena)
{
    while (arena) {
        struct arena *earlier = arena->earlier;

        free(arena);
        arena = earlier;
    }
}
