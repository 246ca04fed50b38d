/* Makes emulated cards and the bitstreams that they load. docs/cards.md says how to steer one. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/bitstream/bitstream.h>
#include <kubefpga/fpga/card.h>

enum {
    EMULATE_MAX_CARDS = 128,
    EMULATE_MAX_PORTS = 4, /* as in the DFL driver */
};

struct emulated_card {
    int index; /* -1 takes the lowest that is free */
    char interface_id[BITSTREAM_ID_SIZE];
    char afu_id[BITSTREAM_ID_SIZE];
    int ports;
    int64_t load_time_ms;
    const char *pci_path; /* below sys/devices; NULL for one that follows from the index */
    int numa_node;
    const char *shell; /* makes it an Alveo, which has one port; else NULL */
    bool is_ofs;       /* it has one port too, and must be function 0 of its slot */
};

/* Whether it is a root bus and then PCI addresses: pci0000:00/0000:00:02.0/0000:05:00.0. */
bool emulate_is_pci_path(const char *path);

/*
 * Makes the card under `root`, and gives its PCI address. A card that has the index already keeps
 * its functions and takes the new load time, unless it was made with another interface ID, number
 * of ports, family, shell, NUMA node or PCI path: that one is replaced.
 */
int emulate_card(const char *root, const struct emulated_card *card,
                 char pci_address[FPGA_NAME_SIZE], struct error *err);

struct emulated_bitstream {
    enum bitstream_format format; /* a GBS or an xclbin */
    char interface_id[BITSTREAM_ID_SIZE];
    char afu_id[BITSTREAM_ID_SIZE];
    int64_t file_size;
    int64_t build; /* builds differ in their payloads alone */
    int64_t clock_high_mhz;
    int64_t clock_low_mhz;
    bool uses_all_banks; /* of an Alveo's memory */
};

/* Fills an empty buffer with the file. The same description gives the same bytes. */
int emulate_bitstream(const struct emulated_bitstream *bitstream, struct buffer *out,
                      struct error *err);
