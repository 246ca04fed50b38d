/*
 * Why an agent does not let a container start, or cannot load a port for a pool. It is the reason
 * of a false Prepared condition, and opens each answer to kubelet, which puts that into the pod's
 * status and Events. Programs go by it, and never by the sentence that follows. Pure.
 */
#pragma once

#include <kubefpga/base/error.h>

enum reason {
    REASON_NONE,

    /* Before the grant. */
    REASON_AGENT_RESTARTING,
    REASON_CONTAINER_UNKNOWN,
    REASON_NOT_OFFERED, /* under that name, or to that container, any more */
    REASON_CLAIM_UNANSWERED,
    REASON_CLAIM_REFUSED,

    /* The file. */
    REASON_BITSTREAM_AWAITED, /* a download is under way */
    REASON_BITSTREAM_UNDELIVERED,
    REASON_BITSTREAM_MISSING,
    REASON_BITSTREAM_INVALID,
    REASON_BITSTREAM_UNTRUSTED,
    REASON_BITSTREAM_REJECTED,
    REASON_BITSTREAM_UNTRIED, /* the agent asks to be the first of its pool to load it */

    /* The card. */
    REASON_MISSING,
    REASON_UNHEALTHY,
    REASON_RENAMED,
    REASON_PORT_IN_USE,
    REASON_CARD_RESERVED, /* for the namespace whose data its memory has */
    REASON_MEMORY_NOT_CLEARED,
    REASON_CLOCKS_UNFIT, /* too fast for the build, or not running, and they cannot be set */
    REASON_WRONG_FUNCTION,
    REASON_LOADING, /* under way */
    REASON_LOAD_FAILED,
};

/* In CamelCase; "" for REASON_NONE. */
const char *reason_name(enum reason reason);

/* REASON_NONE for a name that is not known. */
enum reason reason_from_name(const char *name);

/* Whether it tells of work that goes on, and not of a failure. */
bool reason_is_under_way(enum reason reason);

/* Turns a sentence into an answer: "[BitstreamMissing] sentence". Returns -1. */
int reason_prefix(enum reason reason, struct error *err);

/*
 * Finds an answer in a message, which kubelet begins with words of its own, and points `sentence`
 * past the reason. Where there is none, gives REASON_NONE and the whole message.
 */
enum reason reason_find(const char *message, const char **sentence);
