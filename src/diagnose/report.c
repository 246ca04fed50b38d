#include <kubefpga/diagnose/report.h>

#include <stdarg.h>
#include <stdio.h>

PRINTF_LIKE(1, 0) static char *format_text(const char *format, va_list arguments)
{
    char *text = NULL;

    if (vasprintf(&text, format, arguments) < 0)
        abort();
    return text;
}

void report_add(struct report *report, enum finding_status status, const char *format, ...)
{
    va_list arguments;

    report->findings = xreallocarray(report->findings, report->count + 1, sizeof *report->findings);
    va_start(arguments, format);
    report->findings[report->count++] = (struct finding){
        .step = report->step,
        .status = status,
        .message = format_text(format, arguments),
    };
    va_end(arguments);
}

void report_fix(struct report *report, const char *format, ...)
{
    struct finding *last = &report->findings[report->count - 1];
    va_list arguments;

    free(last->fix);
    va_start(arguments, format);
    last->fix = format_text(format, arguments);
    va_end(arguments);
}

bool report_has(const struct report *report, enum finding_status status)
{
    for (size_t i = 0; i < report->count; i++) {
        if (report->findings[i].status == status)
            return true;
    }
    return false;
}

const char *finding_status_name(enum finding_status status)
{
    static const char *const names[] = {
        [FINDING_OK] = "ok",           [FINDING_SKIPPED] = "skipped", [FINDING_WAITING] = "waiting",
        [FINDING_UNKNOWN] = "unknown", [FINDING_WARNING] = "warning", [FINDING_FAILED] = "failed",
    };

    return names[status];
}

json_t *report_to_json(const struct report *report)
{
    json_t *findings = json_array();

    for (size_t i = 0; i < report->count; i++) {
        const struct finding *finding = &report->findings[i];

        json_array_append_new(findings,
                              json_pack("{s:s, s:s, s:o, s:o*}", "step", finding->step, "status",
                                        finding_status_name(finding->status), "message",
                                        json_string_lossy(finding->message), "fix",
                                        finding->fix ? json_string_lossy(finding->fix) : NULL));
    }
    return findings;
}

void report_release(struct report *report)
{
    for (size_t i = 0; i < report->count; i++) {
        free(report->findings[i].message);
        free(report->findings[i].fix);
    }
    free(report->findings);
}
