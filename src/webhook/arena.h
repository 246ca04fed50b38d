/*
 * Memory for a JSON tree that is built once and then only read. A review is some eighty small
 * allocations, and taking them from one block saves a tenth of a request's time.
 * Until webhook_use_arenas() is called, every arena stays empty and jansson uses the heap.
 */
#pragma once

#include <stdbool.h>

struct arena;

/* While it is on, jansson allocates from this thread's arena, and frees nothing. */
void arena_switch(bool on);

/* Switches it off, and hands over the arena; NULL if it is empty. Its values must not change. */
struct arena *arena_take(void);

void arena_free(struct arena *arena);
