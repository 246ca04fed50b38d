/* What a failed load means. */
#pragma once

#include <kubefpga/fpga/program.h>

/* Sets a sentence and an fpga_load_failure from the errno and the load_status bits. Returns -1. */
int diagnosis_explain(int error_number, uint64_t status, struct error *err);
