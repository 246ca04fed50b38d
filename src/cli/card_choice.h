/* The cards that a verb is to act on: by any one of their ports, or all of a node's. */
#pragma once

#include "cluster.h"

#include <kubefpga/diagnose/snapshot.h>

/* Start from CARD_CHOICE_INIT. */
struct card_choice {
    struct cluster cluster;
    const char *node; /* or "" */
    struct operands names;
    json_t *cards; /* for each, the array of its FpgaDevices; the one that was named is first */
};

/* clang-format off */
#define CARD_CHOICE_INIT { .node = "", .names.most = SIZE_MAX }

/* Rows for a flag table. */
#define CARD_NODE_FLAG(choice)                                                                     \
    { .name = "node", .value_name = "NAME", .text = &(choice)->node,                               \
      .help = "where the devices are; with none named, all of this node's" }
#define CARD_CLUSTER_FLAGS(choice) CLUSTER_FLAGS(&(choice)->cluster, "ignored: devices have none")
/* clang-format on */

/* As flags_parse(), and then connects and finds the cards. One wrong name fails them all. */
int card_choice_parse(struct card_choice *choice, const struct verb *verb, int argc, char **argv,
                      const struct flag *flags);
void card_choice_release(struct card_choice *choice);
#define AUTO_CARD_CHOICE __attribute__((cleanup(card_choice_release)))

/* The FpgaDevice by which a card was named. Borrowed. */
const json_t *card_named_port(const json_t *card);

/* Reads its FpgaDevices again. One that is being made anew stays as it was. */
int card_refresh(struct kube_client *client, json_t *card, struct error *err);
