/* The state of a port that the scan has found. */
#pragma once

#include <kubefpga/fpga/scan.h>

/* Fills in the port's IDs, health, throttling and own errors, from its paths. */
void port_read_state(struct fpga_port *port);

/* Fills in what its FME knows of the whole card. */
void port_read_card_state(struct fpga_port *port, bool card_is_loading);

/* The code is ENODEV for a card that is dead. */
int port_read_interface_id(const struct fpga_port *port, char interface_id[BITSTREAM_ID_SIZE],
                           struct error *err);

bool port_is_gone(const struct fpga_port *port);

/* How to revive the port, as a command to a person. The caller frees it. */
char *port_reset_advice(const struct fpga_port *port);

/* After port_read_state(): whether the card has stopped answering on PCIe. */
bool port_is_dead(const struct fpga_port *port);
