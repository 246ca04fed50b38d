#include "cluster.h"

#include <kubefpga/diagnose/check.h>

#include <time.h>

static int run(const struct verb *verb, int argc, char **argv)
{
    AUTO_CLUSTER struct cluster cluster = { 0 };
    bool all_namespaces = false;
    enum output_format format = OUTPUT_TEXT;
    /* clang-format off */
    const struct flag flags[] = {
        { .name = "all-namespaces", .letter = 'A', .enabled = &all_namespaces,
          .help = "has no effect: the install is found in any namespace" },
        CLUSTER_FLAGS(&cluster, "where to try the dry-run pod; else the context's"),
        OUTPUT_FLAG(&format, OUTPUT_DATA | OUTPUT_WIDE, "json, yaml or wide"),
        { 0 },
    };
    /* clang-format on */
    AUTO_CHECK_SNAPSHOT struct check_snapshot snapshot = { 0 };
    AUTO_REPORT struct report report = { 0 };
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, NULL);

    if (status != FLAGS_PARSED)
        return status;
    if (cluster_connect(&cluster, "cli", &err) < 0 ||
        check_fetch(&snapshot, cluster.client, cluster.namespace, &err) < 0)
        return verb_fail(&err);

    check_decide(&snapshot, time(NULL), &report);
    /* What could not be read has not been verified. */
    bool ok = !report_has(&report, FINDING_FAILED) && !report_has(&report, FINDING_UNKNOWN);
    return cluster_print_report(&report, ok, format);
}

static const struct verb check_verb = {
    .name = "check",
    .group = VERB_GROUP_CLUSTER,
    .summary = "Verify the install, and find what is left of Intel's stack",
    .example = "--context staging",
    .run = run,
};
VERB_REGISTER(check_verb);
