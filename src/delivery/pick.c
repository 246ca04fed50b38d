#include "pick.h"

/* False where the newest build is not to be had, or not worth waiting for. */
static bool choose_newest(const struct pick_question *question, enum pick_kind *kind)
{
    bool is_proven = question->state == ROLLOUT_PROVEN || question->holds_it;
    bool is_asked = question->state == ROLLOUT_AWAITING_POD || question->is_nominated;

    /* An agent that has just started must not take its ignorance for a missing file. */
    if (question->stocks[0] == STOCK_UNSEEN)
        *kind = PICK_AWAIT_FILE;
    else if (question->stocks[0] != STOCK_READY)
        return false;
    else if (is_proven)
        *kind = PICK_PROVEN;
    else
        *kind = question->has_trial ? PICK_TRIAL : PICK_AWAIT_TRIAL;
    return is_proven || (question->volunteers && (question->has_trial || is_asked));
}

/* Where no earlier build is to be had either. */
static struct pick last_resort(const struct pick_question *question)
{
    bool is_rejected = question->state == ROLLOUT_REJECTED;

    if (!is_rejected && question->stocks[0] == STOCK_READY)
        return (struct pick){ question->has_trial ? PICK_TRIAL : PICK_AWAIT_TRIAL, 0 };
    for (size_t i = is_rejected; i < question->count; i++) {
        if (question->stocks[i] != STOCK_FAILED)
            return (struct pick){ PICK_AWAIT_FILE, i };
    }
    return (struct pick){ is_rejected ? PICK_REJECTED : PICK_UNDELIVERED, 0 };
}

struct pick pick_build(const struct pick_question *question)
{
    enum pick_kind kind;

    if (choose_newest(question, &kind))
        return (struct pick){ kind, 0 };
    for (size_t i = 1; i < question->count; i++) {
        if (question->stocks[i] == STOCK_READY)
            return (struct pick){ PICK_PROVEN, i };
        if (question->stocks[i] == STOCK_UNSEEN)
            return (struct pick){ PICK_AWAIT_FILE, i };
    }
    /* It served before the Bitstream came, and does until one of its builds has been proven. */
    if (question->has_inherited && question->count == 1 && question->state != ROLLOUT_PROVEN)
        return (struct pick){ PICK_INHERITED, 0 };
    return last_resort(question);
}
