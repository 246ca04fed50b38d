/* Which of a Bitstream's builds a job gets. Pure. */
#pragma once

#include <kubefpga/objects/rollout.h>

/* How far the node is with one build. */
enum stock {
    STOCK_UNSEEN, /* the agent has yet to look */
    STOCK_COMING,
    STOCK_FAILED,
    STOCK_READY,
};

struct pick_question {
    enum rollout_state state;
    enum stock stocks[ROLLOUT_MAX_BUILDS]; /* as in struct rollout */
    size_t count;
    bool has_inherited; /* the store has a file of the function that someone has put there */

    /* Of the port and the newest build. */
    bool holds_it;
    bool has_trial;
    bool is_nominated; /* the order for a trial is on its way */
    bool volunteers;   /* to try it even where an earlier build would do */
};

enum pick_kind {
    PICK_PROVEN,
    PICK_TRIAL,
    PICK_INHERITED,
    /* There is nothing to load: */
    PICK_AWAIT_FILE,
    PICK_AWAIT_TRIAL,
    PICK_UNDELIVERED,
    PICK_REJECTED,
};

struct pick {
    enum pick_kind kind;
    size_t index; /* of the build that it is about */
};

struct pick pick_build(const struct pick_question *question);
