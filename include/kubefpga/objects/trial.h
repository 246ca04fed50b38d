/*
 * The first load of a build, which one card makes for the whole cluster. Pure.
 *
 * The controller orders it in an FpgaDevice's spec.trial, and the agent answers in status.trial.
 * The agent loads only once it has seen both in one version of the object, and the controller gives
 * the next order only when no device shows either. So no two trials overlap, whoever restarts.
 */
#pragma once

#include <stdbool.h>

enum trial_state {
    TRIAL_NONE,
    TRIAL_ACCEPTED,
    TRIAL_LOADING,
    /* It has ended: */
    TRIAL_PASSED,
    TRIAL_DECLINED, /* the card was not touched */
    TRIAL_FAILED,   /* perhaps through the card's fault */
    TRIAL_REFUSED,  /* through the file's */
};

/* In CamelCase; "" for TRIAL_NONE, which also stands for a name that is not known. */
const char *trial_state_name(enum trial_state state);
enum trial_state trial_state_parse(const char *name);

static inline bool trial_has_ended(enum trial_state state)
{
    return state >= TRIAL_PASSED;
}
