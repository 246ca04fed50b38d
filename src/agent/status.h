/* The status of a port's FpgaDevice. Pure. */
#pragma once

#include "port.h"

/*
 * `before` is the stored status, or NULL. Conditions keep their times from it, and so do sensors
 * their values, unless they may be refreshed and have moved by more than their noise: so at rest
 * the result equals `before`, and nothing is written.
 */
json_t *status_describe(const struct port *port, const json_t *before, bool refresh_sensors,
                        int64_t wall_us);
