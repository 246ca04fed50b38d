/* The PLL of a port's user clocks, through whichever interface the kernel gives it. */
#pragma once

#include "pll_settings.h"

enum pll_interface {
    PLL_FREQUENCY_FILE, /* a driver of Intel's works the registers */
    PLL_MAPPED,         /* by uio_dfl */
    PLL_REGISTER_FILES, /* an Arria 10's are files of its port */
};

/* Start from `{ 0 }`. */
struct pll {
    const struct fpga_port *port;
    enum pll_interface interface;
    uint64_t revision;      /* of an I/O PLL's feature */
    char *folder;           /* of the frequency file */
    volatile uint64_t *map; /* the feature's registers, which are within the mapping */
    void *mapping;
    size_t mapping_size;
};

/* Borrows `port`. The code is ENOTSUP where the kernel shows no way to its clocks. */
int pll_open(const struct fpga_port *port, struct pll *pll, struct error *err);

void pll_close(struct pll *pll);
#define AUTO_PLL __attribute__((cleanup(pll_close)))

/* Fails for a kind that cannot be set, though it can be measured. It leaves the clocks running. */
int pll_identify(const struct pll *pll, enum pll_family *family, struct error *err);

/* Takes some 20 ms. Leaves zeroes on failure, as when the PLL is not locked. */
int pll_measure(const struct pll *pll, struct fpga_clocks *clocks, struct error *err);

/* The clocks stop meanwhile, and after a failure they may stay so. */
int pll_set(const struct pll *pll, const struct pll_settings *settings, struct error *err);

/* pll_registers.c: the above, for all but PLL_FREQUENCY_FILE. */
int pll_registers_check_arria(const struct pll *pll, struct error *err);
int pll_registers_measure(const struct pll *pll, struct fpga_clocks *clocks, struct error *err);
int pll_registers_set(const struct pll *pll, const struct pll_settings *settings,
                      struct error *err);
