/* A one-way signal that tells threads to finish. Every function is thread-safe. */
#pragma once

#include <kubefpga/base/memory.h>

struct stop;

struct stop *stop_new(void);
void stop_free(struct stop *stop);
DEFINE_CLEANUP(struct stop *, stop_free)

/* The process's own stop, which SIGTERM and SIGINT trigger. Also ignores SIGPIPE. Not freed. */
struct stop *stop_on_signals(void);

void stop_trigger(struct stop *stop);
bool stop_triggered(const struct stop *stop);

/* Sleeps for timeout_ms (-1: for ever) or until triggered. True if triggered. */
bool stop_wait(const struct stop *stop, int64_t timeout_ms);

/* Becomes readable, and stays so, once triggered: for poll() and curl_multi_poll(). */
int stop_fd(const struct stop *stop);
