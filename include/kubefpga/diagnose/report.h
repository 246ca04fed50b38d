/* What `explain` and `check` have found, step by step. Pure. */
#pragma once

#include <kubefpga/base/json.h>

enum finding_status {
    FINDING_OK,
    FINDING_SKIPPED, /* not needed, or not reached */
    FINDING_WAITING,
    FINDING_UNKNOWN, /* what would tell could not be read */
    FINDING_WARNING,
    FINDING_FAILED,
};

struct finding {
    const char *step; /* has static storage */
    enum finding_status status;
    char *message;
    char *fix; /* or NULL */
};

/* Start from `{ 0 }`. A step may have several findings. */
struct report {
    struct finding *findings;
    size_t count;
    const char *step; /* what report_add() files under */
};

PRINTF_LIKE(3, 4)
void report_add(struct report *report, enum finding_status status, const char *format, ...);

/* Says what to do about the finding that was added last. */
PRINTF_LIKE(2, 3) void report_fix(struct report *report, const char *format, ...);

bool report_has(const struct report *report, enum finding_status status);

/* "ok", "failed" and so on. */
const char *finding_status_name(enum finding_status status);

/* An array of {step, status, message, fix}, which the caller owns. */
json_t *report_to_json(const struct report *report);

void report_release(struct report *report);
#define AUTO_REPORT __attribute__((cleanup(report_release)))
