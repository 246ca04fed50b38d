/* The table that `topology` prints, laid out like that of `nvidia-smi topo -m`. */
#pragma once

#include <kubefpga/topology/topology.h>

void topology_matrix_print(const struct topology *topology);
