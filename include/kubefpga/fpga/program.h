/*
 * Partial reconfiguration. Every function is thread-safe, but a hold is for one thread at a time.
 * Different cards load in parallel; the ports of one card take turns.
 */
#pragma once

#include <kubefpga/bitstream/bitstream.h>
#include <kubefpga/fpga/scan.h>

/* A port that is open exclusively: nobody else has it open, and nobody can open it. */
struct fpga_hold;

/* Tries once, and copies `port`. Returns NULL on failure, with code EBUSY if it is in use. */
struct fpga_hold *fpga_hold(const struct fpga_port *port, struct error *err);

/* The kernel resets the accelerator, which keeps its function. */
void fpga_release(struct fpga_hold *hold);
DEFINE_CLEANUP(struct fpga_hold *, fpga_release)

/* The code of a failed load. Only after FPGA_LOAD_REFUSED does the port still work as it did. */
enum fpga_load_failure {
    FPGA_LOAD_REFUSED = 1000, /* before the card was touched */
    FPGA_LOAD_FILE_FAULT,     /* the file is the likely cause: try it on no other card */
    FPGA_LOAD_CARD_FAULT,
};

/* For a dry run: that the port answers, and that the interface IDs agree. It needs no hold. */
int fpga_check_load(const struct fpga_port *port, const struct bitstream *bitstream,
                    struct error *err);

/*
 * Checks as above, clears the port's old errors, loads, and reads the AFU ID back. It blocks for
 * seconds and cannot be interrupted. The error's text says what to do.
 */
int fpga_load(struct fpga_hold *hold, const struct bitstream *bitstream, struct error *err);

/* Takes a port from the physical function, for SR-IOV, or gives it back. */
int fpga_fme_release_port(const struct fpga_fme *fme, int number, struct error *err);
int fpga_fme_assign_port(const struct fpga_fme *fme, int number, struct error *err);
