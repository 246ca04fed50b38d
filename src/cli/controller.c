#include "cluster.h"

#include <kubefpga/controller/controller.h>

static int run(const struct verb *verb, int argc, char **argv)
{
    AUTO_CLUSTER struct cluster cluster = { 0 };
    struct daemon_flags common = DAEMON_FLAG_DEFAULTS;
    struct controller_options options = { .lease_duration_ms = 15000, .warm_placement = true };
    struct shell_flags shells = { 0 };
    /* clang-format off */
    const struct flag flags[] = {
        { .name = "leader-elect", .enabled = &options.leader_elect,
          .help = "work only while holding the Lease kubefpga-controller" },
        { .name = "namespace", .value_name = "NS", .text = &options.lease_namespace,
          .help = "where the Lease is; else the pod's or the context's" },
        { .name = "lease-duration", .value_name = "DURATION",
          .duration_ms = &options.lease_duration_ms,
          .help = "how long a silent leader is waited for" },
        { .name = "pod-uid", .value_name = "UID", .text = &options.pod_uid,
          .help = "of its own pod, so that after a restart it takes its Lease up again at once" },
        { .name = "warm-placement", .enabled = &options.warm_placement,
          .help = "label nodes with the functions that their idle ports hold" },
        { .name = "claims", .enabled = &options.claims,
          .help = "keep classes and templates for Intel's mappings too, as for webhook --claims" },
        SHELL_FLAGS(&shells),
        DAEMON_FLAGS(&cluster, &common),
        { 0 },
    };
    /* clang-format on */
    struct error err = { 0 };
    int status = daemon_parse_flags(verb, argc, argv, flags, &common);

    if (status != FLAGS_PARSED)
        return status;
    if (options.lease_duration_ms < 1000)
        return verb_usage_error(verb, "--lease-duration must be at least 1s");
    options.health_listen = common.health_listen;
    options.shells = shell_flags_policy(&shells);

    if (cluster_connect(&cluster, "controller", &err) < 0)
        return daemon_fail(&err);
    if (!options.lease_namespace)
        options.lease_namespace = cluster.namespace;
    /* Only its watches can show a waiting claim, and its replicas are too few to be a crowd. */
    kube_client_hurry(cluster.client);
    if (controller_run(&options, cluster.client, stop_on_signals(), &err) < 0)
        return daemon_fail(&err);
    return EXIT_OK;
}

static const struct verb controller_verb = {
    .name = "controller",
    .group = VERB_GROUP_DAEMONS,
    .summary = "Decide what each FPGA must hold",
    .example = "--leader-elect --namespace kubefpga",
    .run = run,
};
VERB_REGISTER(controller_verb);
