/* A Bitstream's status, from what each node's devices report. Pure. */
#pragma once

#include "fleet.h"

#include <kubefpga/objects/bitstream.h>

struct bitstream_tally {
    const struct declaration *declaration;
    const struct declaration *winner; /* of its function */
    const struct declaration *rival;  /* one of its function with another digest, or NULL */
    uint64_t report_key;
    size_t wanted;
    size_t ready;
    size_t failed;
    json_t *failures; /* the first few */
};

struct bitstream_tally bitstream_tally_begin(const struct declarations *declared, size_t index);
void bitstream_tally_add_node(struct bitstream_tally *tally, const struct node_devices *devices);

/* Ends the tally. The caller owns the status. */
json_t *bitstream_tally_finish(struct bitstream_tally *tally, int64_t wall_us);
