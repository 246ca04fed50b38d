/* Keeps an FpgaDevice for each port: writes its status, and reads the controller's answers. */
#pragma once

#include "state.h"

struct publisher *publisher_start(struct agent *agent);
void publisher_stop(struct publisher *publisher);

/* Never blocks. */
void publisher_notify(struct publisher *publisher, const char *object_name);

int publisher_ready(struct publisher *publisher, struct error *why_not);
