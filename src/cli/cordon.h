/* What `drain` shares with `cordon`. */
#pragma once

#include "card_choice.h"

enum {
    CORDON_WAIT_MS = 30000 /* an agent does without the controller after 10 s */
};

struct cordoning {
    bool cordoned; /* what the cards are to be */
    bool dry_run;
    int64_t wait_ms; /* for the agents; 0 not to wait */
};

/* Whether its agent has said so of every port. Pure. */
bool card_shows_cordon(const json_t *card, bool cordoned);

/* Writes the spec of every port. A card that fails holds up no other. Returns an exit status. */
int cards_set_cordon(const struct card_choice *choice, const struct cordoning *cordoning);

/* Prints a line for each card, or why its agent has not answered. Returns an exit status. */
int cards_await_cordon(const struct card_choice *choice, const struct cordoning *cordoning);
