#include "cards.h"
#include "cluster.h"

#include <kubefpga/agent/agent.h>

static int run(const struct verb *verb, int argc, char **argv)
{
    AUTO_CLUSTER struct cluster cluster = { 0 };
    struct daemon_flags common = DAEMON_FLAG_DEFAULTS;
    const char *mode = "af";
    struct flag_list pull_secrets = { 0 };
    struct flag_list regions = { 0 };
    struct agent_options options = {
        .node = { .name = getenv("NODE_NAME"),
                  .root = "/",
                  .state_directory = AGENT_DEFAULT_STATE_DIRECTORY,
                  .reload_between_namespaces = true,
                  .auto_reset = true,
                  .pool_rest_ms = 10000 },
        .plugin = { .device_plugin_directory = "/var/lib/kubelet/device-plugins",
                    .pod_resources_directory = "/var/lib/kubelet/pod-resources",
                    .warm_placement = true },
        .dra = { .plugin_registry_directory = "/var/lib/kubelet/plugins_registry",
                 .cdi_directory = "/var/run/cdi",
                 .runtime_socket = "/run/containerd/containerd.sock" },
        .delivery = { .store = STORE_DEFAULT_DIRECTORY, .max_mib = 1024, .stall_ms = 30000 },
        .usage.listen = ":8082",
    };
    /* clang-format off */
    const struct flag flags[] = {
        { .name = "mode", .value_name = "MODE", .text = &mode,
          .help = "af, region, regiondevel or dra, unless the node's annotation says" },
        { .name = "node-name", .value_name = "NAME", .text = &options.node.name, .required = true,
          .help = "this node; else $NODE_NAME" },
        { .name = "root", .value_name = "DIR", .text = &options.node.root,
          .help = "where sys and dev are" },
        CARDS_REGION_FLAG(&regions),
        { .name = "store", .value_name = "DIR", .text = &options.delivery.store,
          .help = "where the bitstreams are" },
        { .name = "device-plugin-dir", .value_name = "DIR",
          .text = &options.plugin.device_plugin_directory,
          .help = "kubelet's folder for device plugins" },
        { .name = "pod-resources-dir", .value_name = "DIR",
          .text = &options.plugin.pod_resources_directory,
          .help = "kubelet's folder for the pod resources API" },
        { .name = "plugin-registry-dir", .value_name = "DIR",
          .text = &options.dra.plugin_registry_directory,
          .help = "kubelet's folder for DRA drivers" },
        { .name = "cdi-dir", .value_name = "DIR", .text = &options.dra.cdi_directory,
          .help = "where the container runtime looks for CDI files" },
        { .name = "runtime-socket", .value_name = "FILE", .text = &options.dra.runtime_socket,
          .help = "where to ask the container runtime about CDI and containers" },
        { .name = "state-dir", .value_name = "DIR", .text = &options.node.state_directory,
          .help = "a folder that outlasts the agent" },
        { .name = "reload-between-namespaces", .enabled = &options.node.reload_between_namespaces,
          .help = "reload a port that passes to another namespace" },
        { .name = "share-card-memory", .enabled = &options.node.share_card_memory,
          .help = "pass a card's memory to another namespace as it was left" },
        { .name = "allow-without-iommu", .enabled = &options.node.allow_without_iommu,
          .help = "offer ports whose functions can reach all of the node's memory" },
        { .name = "auto-reset", .enabled = &options.node.auto_reset,
          .help = "reset a disabled card on which no container runs, at most three times an hour" },
        { .name = "warm-placement", .enabled = &options.plugin.warm_placement,
          .help = "prefer ports that hold a container's functions already" },
        { .name = "pool-idle-time", .value_name = "DURATION",
          .duration_ms = &options.node.pool_rest_ms,
          .help = "how long after a pod a pool may load its port" },
        { .name = "topology-file", .value_name = "FILE", .text = &options.topology_file,
          .help = "an NCCL or RCCL topology file, for what a virtual machine hides" },
        { .name = "public-keys", .value_name = "FILE", .text = &options.delivery.public_keys,
          .help = "load only bitstreams that one of these P-256 keys has signed" },
        { .name = "download-ca", .value_name = "FILE", .text = &options.delivery.ca_file,
          .help = "CA certificates to trust for downloads, beside the system's" },
        { .name = "download-credentials", .value_name = "DIR",
          .text = &options.delivery.credentials_directory,
          .help = "a folder with a file of credentials for each server" },
        { .name = "pull-secret", .value_name = "FILE", .list = &pull_secrets,
          .help = "logins for registries, as in a pull Secret; may be repeated" },
        { .name = "download-max-mib", .value_name = "N", .number = &options.delivery.max_mib,
          .help = "the largest file to download" },
        { .name = "download-stall-timeout", .value_name = "TIME",
          .duration_ms = &options.delivery.stall_ms,
          .help = "give up a download that takes this long for 64 KiB" },
        { .name = "usage-scraper", .value_name = "NS/NAME", .text = &options.usage.scraper,
          .help = "the service account that may read who has held which port" },
        { .name = "usage-listen", .value_name = "ADDR:PORT", .text = &options.usage.listen,
          .help = "where to serve /metrics to that one" },
        DAEMON_FLAGS(&cluster, &common),
        { 0 },
    };
    /* clang-format on */
    struct error err = { 0 };
    int status = daemon_parse_flags(verb, argc, argv, flags, &common);

    if (status != FLAGS_PARSED)
        return status;
    options.node.mode = node_mode_parse(mode);
    if (options.node.mode == NODE_MODE_NONE)
        return verb_usage_error(verb, "unknown mode \"%s\": use af, region, regiondevel or dra",
                                mode);
    if (options.usage.scraper && !usage_scraper_is_valid(options.usage.scraper))
        return verb_usage_error(
            verb, "--usage-scraper takes a service account as NAMESPACE/NAME, not \"%s\"",
            options.usage.scraper);
    if (fpga_override_regions(regions.values, regions.count, &err) < 0)
        return verb_usage_error(verb, "%s", err.text);
    options.node.regions = regions.values;
    options.node.region_count = regions.count;
    options.delivery.pull_secrets = pull_secrets.values;
    options.delivery.pull_secret_count = pull_secrets.count;
    options.health_listen = common.health_listen;

    if (cluster_connect(&cluster, "agent", &err) < 0 ||
        agent_run(&options, cluster.client, stop_on_signals(), &err) < 0)
        return daemon_fail(&err);
    return EXIT_OK;
}

static const struct verb agent_verb = {
    .name = "agent",
    .group = VERB_GROUP_DAEMONS,
    .summary = "Offer a node's FPGAs to kubelet, and load them for containers",
    .example = "--node-name node1 --mode dra",
    .run = run,
};
VERB_REGISTER(agent_verb);
