/*
 * An emulated Alveo is a user function in xocl's layout, as a virtual machine sees it. Its folder
 * XOCL_EMULATED leads to the controls that any emulated card has, and these besides.
 */
#pragma once

#include "../amd/xocl.h"
#include "controls.h"

#include <kubefpga/fpga/emulated.h>

#define ALVEO_MEMORY "memory"   /* each byte at its address */
#define ALVEO_REACHED "reached" /* the banks that the loaded file uses: "base size" a line */
#define ALVEO_FAIL_CLEAR "fail_clear"
#define ALVEO_FAIL_CLEARING_FILE "fail_clearing_file" /* ordered failures apply to that too */
#define ALVEO_PENDING "pending" /* when a load or reset ends, and the UUID that it leaves */

#define ALVEO_CLEARING_UUID "c1ea4c1ea4c1ea4c1ea4c1ea4c1ea400"
#define ALVEO_IDLE_STATISTICS "contexts:\t\t0"

enum {
    ALVEO_FIRST_RENDER_NODE = 128
};

/* Adds to a PCI function. `controls` is the way from there to them. */
int emulated_write_alveo(const char *root, const char *function, const char *controls, int index,
                         const struct emulated_card *card, struct error *err);
