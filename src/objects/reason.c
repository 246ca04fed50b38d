#include <kubefpga/objects/reason.h>

#include <kubefpga/base/text.h>

static const char *const names[] = {
    [REASON_NONE] = "",
    [REASON_AGENT_RESTARTING] = "AgentRestarting",
    [REASON_CONTAINER_UNKNOWN] = "ContainerUnknown",
    [REASON_NOT_OFFERED] = "NotOffered",
    [REASON_CLAIM_UNANSWERED] = "ClaimUnanswered",
    [REASON_CLAIM_REFUSED] = "ClaimRefused",
    [REASON_BITSTREAM_AWAITED] = "BitstreamAwaited",
    [REASON_BITSTREAM_UNDELIVERED] = "BitstreamUndelivered",
    [REASON_BITSTREAM_MISSING] = "BitstreamMissing",
    [REASON_BITSTREAM_INVALID] = "BitstreamInvalid",
    [REASON_BITSTREAM_UNTRUSTED] = "BitstreamUntrusted",
    [REASON_BITSTREAM_REJECTED] = "BitstreamRejected",
    [REASON_BITSTREAM_UNTRIED] = "BitstreamUntried",
    [REASON_MISSING] = "Missing",
    [REASON_UNHEALTHY] = "Unhealthy",
    [REASON_RENAMED] = "Renamed",
    [REASON_PORT_IN_USE] = "PortInUse",
    [REASON_CARD_RESERVED] = "CardReserved",
    [REASON_MEMORY_NOT_CLEARED] = "MemoryNotCleared",
    [REASON_CLOCKS_UNFIT] = "ClocksUnfit",
    [REASON_WRONG_FUNCTION] = "WrongFunction",
    [REASON_LOADING] = "Loading",
    [REASON_LOAD_FAILED] = "LoadFailed",
};

const char *reason_name(enum reason reason)
{
    return names[reason];
}

enum reason reason_from_name(const char *name)
{
    for (enum reason reason = 0; reason < ARRAY_SIZE(names); reason++) {
        if (text_equal(name, names[reason]))
            return reason;
    }
    return REASON_NONE;
}

bool reason_is_under_way(enum reason reason)
{
    return reason == REASON_CLAIM_UNANSWERED || reason == REASON_BITSTREAM_AWAITED ||
           reason == REASON_LOADING;
}

int reason_prefix(enum reason reason, struct error *err)
{
    const struct error sentence = *err;

    return error_set(err, "[%s] %s", names[reason], sentence.text);
}

/* Only the first bracket counts, since the sentence may quote what a user wrote. */
enum reason reason_find(const char *message, const char **sentence)
{
    const char *opening = strchr(message, '[');
    const char *closing = opening ? strstr(opening, "] ") : NULL;
    AUTO_FREE char *name = closing ? xstrndup(opening + 1, closing - opening - 1) : NULL;
    enum reason reason = reason_from_name(name);

    *sentence = reason == REASON_NONE ? message : closing + strlen("] ");
    return reason;
}
