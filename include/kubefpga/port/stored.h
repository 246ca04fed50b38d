/* Ports as they are stored: in the agent's state file, and in an FpgaDevice's status. Pure. */
#pragma once

#include <kubefpga/port/port.h>

/* What the agent remembers from one run to the next, within one boot. The caller owns it. */
json_t *port_table_to_json(const struct port_table *table);

/* Fills a new table. What is absent or of the wrong type reads as empty. */
void port_table_restore(struct port_table *table, const json_t *state);

/*
 * `before` is the stored status, or NULL. Conditions keep their times from it, and so do sensors
 * their values, unless they may be refreshed and have moved by more than their noise: so at rest
 * the result equals `before`, and nothing is written.
 */
json_t *port_status(const struct port *port, const json_t *before, bool refresh_sensors,
                    int64_t wall_us);
