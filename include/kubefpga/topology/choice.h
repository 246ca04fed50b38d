/*
 * Picks a container's devices. Pure. One set is better than another by the first that differs of:
 *
 *   1. nearness: fewer devices of the worst class, then of the next, and so on;
 *   2. closeness: fewer pairs that are SYS to each other, then fewer PHB, PXB and PIX;
 *   3. warmth: fewer wanted units that no chosen device holds;
 *   4. use: a lower sum of the devices' ranks by last_used.
 *
 * The result is the best set for up to CHOICE_MAX_CANDIDATES candidates, where the product of
 * (units + 1) over the functions is at most 256: so always for up to 8 units. With more functions,
 * 3 and 4 are approximate. Of more candidates, only the nearest, warmest and least used compete.
 */
#pragma once

#include <kubefpga/topology/topology.h>

enum {
    CHOICE_MAX_CANDIDATES = 64,
    CHOICE_COLD = -1,
};

/* With no topology, leave `place` and `nearness` zeroed. */
struct choice_candidate {
    struct topology_place place;
    enum topology_path nearness; /* to the NIC or GPU that was asked for */
    bool required;
    int function;      /* the index of the wanted function that it holds, or CHOICE_COLD */
    int64_t last_used; /* in any unit; lower is better */
};

struct choice_request {
    const struct choice_candidate *candidates;
    size_t candidate_count;
    size_t size;
    const size_t *units; /* how many the container wants of each function */
    size_t function_count;
};

/*
 * Sets chosen[i] for each candidate. False, with none chosen, where there are fewer than `size`
 * candidates or more than `size` required ones.
 */
bool choice_make(const struct choice_request *request, bool *chosen);
