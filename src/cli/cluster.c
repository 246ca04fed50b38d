#include "cluster.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>

#include <stdio.h>
#include <sys/param.h>

enum {
    STATUS_WIDTH = 9,
    STEP_WIDTH = 13,
};

/* As in kubectl, a bare number is seconds, and 0 is no limit. */
static int read_request_timeout(const char *text, int64_t *ms, struct error *err)
{
    const int64_t unlimited_ms = INT64_MAX / 2; /* leaves room to add the clock's time */
    AUTO_FREE char *spelled = xasprintf("%s%s", text, text[strspn(text, "0123456789")] ? "" : "s");

    if (!flags_parse_duration(spelled, ms))
        return error_set(err, "--request-timeout takes a duration such as 5s or 1m30s, not \"%s\"",
                         text);
    *ms = *ms > 0 ? MIN(*ms, unlimited_ms) : unlimited_ms;
    return 0;
}

int cluster_connect(struct cluster *cluster, const char *component, struct error *err)
{
    struct kube_flags flags = cluster->flags;

    flags.as_groups = cluster->as_groups.values;
    flags.as_group_count = cluster->as_groups.count;
    flags.unattended = !text_equal(component, "cli");
    if (cluster->request_timeout &&
        read_request_timeout(cluster->request_timeout, &flags.request_timeout_ms, err) < 0)
        return -1;
    cluster->config = kube_config_load(&flags, err);
    if (!cluster->config)
        return -1;
    if (!cluster->namespace || !cluster->namespace[0])
        cluster->namespace = cluster->config->default_namespace;
    cluster->client = kube_client_new(cluster->config, component, err);
    return cluster->client ? 0 : -1;
}

void cluster_release(struct cluster *cluster)
{
    kube_client_free(cluster->client);
    if (cluster->config)
        kube_config_free(cluster->config);
}

static void print_finding(const struct finding *finding)
{
    static const enum output_colour colours[] = {
        [FINDING_OK] = OUTPUT_GREEN,       [FINDING_SKIPPED] = OUTPUT_PLAIN,
        [FINDING_WAITING] = OUTPUT_PLAIN,  [FINDING_UNKNOWN] = OUTPUT_YELLOW,
        [FINDING_WARNING] = OUTPUT_YELLOW, [FINDING_FAILED] = OUTPUT_RED,
    };
    const char *status =
        finding->status == FINDING_FAILED ? "FAILED" : finding_status_name(finding->status);

    output_disarm(finding->message);
    printf("%s%-*s%s%-*s%s\n", output_colour(colours[finding->status]), STATUS_WIDTH, status,
           output_colour(OUTPUT_PLAIN), STEP_WIDTH, finding->step, finding->message);
    if (!finding->fix)
        return;
    output_disarm(finding->fix);
    printf("%*s%sFix:%s %s\n", STATUS_WIDTH + STEP_WIDTH, "", output_colour(OUTPUT_BOLD),
           output_colour(OUTPUT_PLAIN), finding->fix);
}

int cluster_print_report(const struct report *report, bool ok, enum output_format format)
{
    if (format & OUTPUT_DATA) {
        json_auto_t *result = json_pack("{s:b, s:o}", "ok", ok, "findings", report_to_json(report));

        output_print(result, format);
    } else {
        for (size_t i = 0; i < report->count; i++)
            print_finding(&report->findings[i]);
    }
    return ok ? EXIT_OK : EXIT_FAILED;
}

int daemon_parse_flags(const struct verb *verb, int argc, char **argv, const struct flag *flags,
                       const struct daemon_flags *values)
{
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, NULL);

    if (status != FLAGS_PARSED)
        return status;
    if (log_configure(values->log_level, values->log_format, &err) < 0)
        return verb_usage_error(verb, "%s", err.text);
    return FLAGS_PARSED;
}

int daemon_fail(const struct error *err)
{
    log_error("exiting", LOG_ERROR(err));
    return EXIT_FAILED;
}
