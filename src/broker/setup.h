/* Sets up the cards that need it, as after each boot. For one thread at a time. */
#pragma once

#include <kubefpga/broker/broker.h>

/* The cards that have failed. Start from `{ 0 }`. */
struct setups {
    struct setup_failure *failures;
    size_t count;
};

/*
 * Brings the scan up to date if a card has been set up. A port whose card could not be gets the
 * cause as its reason. `table` tells which cards are to be left alone.
 */
int setups_run(struct setups *setups, const char *root, const struct port_table *table,
               struct fpga_scan *scan, struct error *err);

void setups_release(struct setups *setups);
