/* The agent's file on the node. It is valid for one boot, and one agent uses it at a time. */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/base/json.h>
#include <kubefpga/base/stop.h>

struct state_file;

/* Waits until no other agent has the directory. NULL on failure, or if stopped meanwhile. */
struct state_file *state_file_open(const char *directory, const struct stop *stop,
                                   struct error *err);
void state_file_close(struct state_file *file);

/* What was last written in this boot, or else an empty object. The caller owns it. */
json_t *state_file_read(const struct state_file *file);

/* Does nothing where the state is what it wrote last. A failure is logged. Not thread-safe. */
void state_file_write(struct state_file *file, json_t *state);
