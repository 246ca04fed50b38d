/* What the verbs for cards and bitstreams share with fpga_tool. */
#pragma once

#include "verb.h"

#include <kubefpga/bitstream/store.h>
#include <kubefpga/fpga/by_hand.h>
#include <kubefpga/fpga/card.h>
#include <kubefpga/fpga/clocks.h>

/* Rows for a flag table. */
#define CARDS_ROOT_FLAG(destination)                                                               \
    {                                                                                              \
        .name = "root", .value_name = "DIR", .text = (destination),                                \
        .help = "the folder that holds sys and dev"                                                \
    }
#define CARDS_STORE_FLAG(destination)                                                              \
    {                                                                                              \
        .name = "store", .value_name = "DIR", .text = (destination),                               \
        .help = "the folder of bitstreams"                                                         \
    }
#define CARDS_STATE_FLAG(destination)                                                              \
    {                                                                                              \
        .name = "state-dir", .value_name = "DIR", .text = (destination),                           \
        .help = "the state folder of the node's agent, if there is one"                            \
    }
#define CARDS_CARD_FLAG(destination)                                                               \
    {                                                                                              \
        .name = "device", .letter = 'd', .value_name = "ID", .text = (destination),                \
        .required = true,                                                                          \
        .help = "the card or any of its ports, by ID, kernel name or device node"                  \
    }
#define CARDS_REGION_FLAG(destination)                                                             \
    {                                                                                              \
        .name = "region", .value_name = "INTERFACE=FUNCTIONS", .list = (destination),              \
        .help = "the PCI functions in an OFS interface's region, such as vf0,vf1 or pf1"           \
    }

/* How a verb is to change a port. */
struct cards_change {
    const char *state_directory;
    bool force; /* also while a pod holds it */
    bool dry_run;
};

/* As flags_parse(), and puts into effect the flag's regions, or else those of the node's agent. */
int cards_parse_flags(const struct verb *verb, int argc, char **argv, const struct flag *flags,
                      struct operands *operands, const struct flag_list *regions,
                      const char *const *state_directory);

/* As fpga_scan(), but a root that does not exist is a mistake, not a machine without cards. */
int cards_scan(const char *root, struct fpga_scan *scan, struct error *err);

/* Borrowed from the scan. Returns NULL, and lists the ports that there are, where none matches. */
const struct fpga_port *cards_find_port(const struct fpga_scan *scan, const char *name,
                                        struct error *err);

/* A name that the scan does not know may be the address of a card that has lost its driver. */
const char *cards_find_card_id(const struct fpga_scan *scan, const char *name);

/* Says that no card or port has the name, and lists the cards that there are. Returns -1. */
int cards_explain_unknown(const struct fpga_scan *scan, const char *name, struct error *err);

/* Fails for a port that a pod holds, unless the change is forced. */
int cards_check_free(const struct fpga_port *port, const struct cards_change *change,
                     struct error *err);

/* Loads the port and tells the agent, or on a dry run only checks. Prints any warning. */
int cards_program(const struct fpga_port *port, const struct bitstream *bitstream,
                  const struct cards_change *change, struct fpga_clock_report *clocks,
                  struct error *err);

/* Resets the card, unless a pod runs on one of its ports in `scan`, and tells the agent. */
int cards_reset(const char *root, const struct fpga_scan *scan, const char *card_id,
                const struct cards_change *change, struct error *err);

/* Returns a store_outcome, or -1. */
int cards_install(const char *store, const struct bitstream *bitstream, bool force, bool dry_run,
                  struct error *err);
