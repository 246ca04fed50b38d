#include "cluster.h"

#include <kubefpga/diagnose/cleanup.h>

#include <stdio.h>

static void print_removed(const char *what, const struct cleanup_options *options)
{
    printf("%s %s\n", options->dry_run ? "would remove" : "removed", what);
}

static void print_kept(const char *what)
{
    printf("kept %s\n", what);
}

static void print_failure(const struct error *why)
{
    verb_fail(why);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    AUTO_CLUSTER struct cluster cluster = { 0 };
    struct cleanup_options options = {
        .tls_secret = "kubefpga-webhook-ca",
        .wait_ms = 60000,
        .removed = print_removed,
        .kept = print_kept,
        .failed = print_failure,
    };
    /* clang-format off */
    const struct flag flags[] = {
        { .name = "dry-run", .enabled = &options.dry_run,
          .help = "only print what would be removed" },
        { .name = "tls-secret", .value_name = "NAME", .text = &options.tls_secret,
          .help = "the webhook's Secret, removed if the webhook made it" },
        { .name = "wait", .value_name = "DURATION", .duration_ms = &options.wait_ms,
          .help = "how long to wait for the daemons' pods to end" },
        CLUSTER_FLAGS(&cluster, "where the release was; else the context's"),
        { 0 },
    };
    /* clang-format on */
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, NULL);

    if (status != FLAGS_PARSED)
        return status;
    if (cluster_connect(&cluster, "cli", &err) < 0)
        return verb_fail(&err);
    options.namespace = cluster.namespace;
    return cleanup_run(cluster.client, &options, &err) < 0 ? verb_fail(&err) : EXIT_OK;
}

static const struct verb cleanup_verb = {
    .name = "cleanup",
    .group = VERB_GROUP_CLUSTER,
    .summary = "Remove what the daemons leave behind after an uninstall",
    .example = "-n kubefpga-system --dry-run",
    .run = run,
};
VERB_REGISTER(cleanup_verb);
