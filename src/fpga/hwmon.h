/* A DFL card's sensors, which belong to its FME or to the board's management controller. */
#pragma once

#include <kubefpga/fpga/scan.h>

/* Sets the port's celsius and watts, where the card has them. */
void hwmon_read_sensors(const char *fme_path, struct fpga_port *port);
