#include "cluster.h"

#include <kubefpga/base/health.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/pick.h>
#include <kubefpga/mapping/files.h>
#include <kubefpga/objects/quota_watch.h>
#include <kubefpga/objects/tuning_watch.h>
#include <kubefpga/webhook/certificates.h>
#include <kubefpga/webhook/server.h>

struct settings {
    struct daemon_flags daemon;
    struct certificate_options tls;
    struct patch_flags patch;
    const char *listen;
    const char *mappings;
    const char *older_replicas;
    int64_t read_timeout_ms;
    int64_t shutdown_delay_ms;
};

struct readiness {
    const struct stop *stop;
    struct certificates *certificates;
    struct paths *paths;
    struct mapping_watch *watch;
    struct kube_informer *quota_watch;
    struct tuning_watch *tuning_watch;
};

static int check_ready(void *context, struct error *why_not)
{
    const struct readiness *readiness = context;

    if (stop_triggered(readiness->stop))
        return error_set(why_not, "shutting down");
    if (readiness->watch && mapping_watch_ready(readiness->watch, why_not) < 0)
        return -1;
    if (readiness->quota_watch && kube_informer_ready(readiness->quota_watch, why_not) < 0)
        return -1;
    if (readiness->tuning_watch && tuning_watch_ready(readiness->tuning_watch, why_not) < 0)
        return -1;
    if (certificates_ready(readiness->certificates, why_not) < 0)
        return -1;
    return readiness->paths ? paths_ready(readiness->paths, why_not) : 0;
}

/* `client` is NULL where the mappings come from files, and there is no configuration to keep. */
static int serve(const struct settings *settings, struct kube_client *client, struct error *err)
{
    const struct stop *stop = stop_on_signals();
    AUTO(catalog_free) struct catalog *catalog = catalog_new();
    AUTO(quota_catalog_free) struct quota_catalog *quotas = quota_catalog_new();
    AUTO(tuning_catalog_free) struct tuning_catalog *tunings = NULL;

    catalog_set_shell_policy(catalog, shell_flags_policy(&settings->patch.shells));
    if (settings->patch.tuning)
        tunings = tuning_catalog_new();
    if (settings->mappings &&
        mapping_files_load(settings->mappings, "default", catalog, tunings, err) < 0)
        return -1;

    AUTO(certificates_stop) struct certificates *certificates = NULL;
    certificates = certificates_start(&settings->tls, client, err);
    if (!certificates)
        return -1;

    const struct paths_options paths_options = {
        .configurations = settings->tls.configurations,
        .configuration_count = settings->tls.configuration_count,
        .namespace = settings->tls.namespace,
        .older_replicas = settings->older_replicas,
    };
    AUTO(paths_stop) struct paths *paths = NULL;
    if (paths_options.configuration_count > 0)
        paths = paths_start(&paths_options, client);

    AUTO(mapping_watch_stop) struct mapping_watch *watch = NULL;
    if (!settings->mappings)
        watch = mapping_watch_start(client, catalog, NULL, NULL);

    AUTO(kube_informer_stop) struct kube_informer *quota_watch = NULL;
    if (!settings->mappings)
        quota_watch = quota_watch_start(client, quotas);

    AUTO(tuning_watch_stop) struct tuning_watch *tuning_watch = NULL;
    if (!settings->mappings && tunings)
        tuning_watch = tuning_watch_start(client, tunings, NULL, NULL);

    const struct webhook_options options = {
        .address = settings->listen,
        .read_timeout_ms = settings->read_timeout_ms,
        .retrieve_certificate = certificates_retrieve,
        .paths = paths,
        .catalog = catalog,
        .watch = watch,
        .patch = { .warm_placement = settings->patch.warm_placement,
                   .claims = settings->patch.claims,
                   .tunings = tunings,
                   .quotas = quotas },
    };
    AUTO(webhook_server_stop) struct webhook_server *server = webhook_server_start(&options, err);
    if (!server)
        return -1;

    struct readiness readiness = { stop, certificates, paths, watch, quota_watch, tuning_watch };
    AUTO(health_server_stop) struct health_server *health = NULL;
    health = health_server_start(settings->daemon.health_listen, check_ready, &readiness, err);
    if (!health)
        return -1;

    stop_wait(stop, -1);
    webhook_server_drain(server);
    log_info("draining", LOG_NUMBER("delay_ms", settings->shutdown_delay_ms));

    /* The API server goes on calling until it learns that this replica is leaving. */
    AUTO(stop_free) struct stop *never = stop_new();
    stop_wait(never, settings->shutdown_delay_ms);
    webhook_server_stop(STEAL(server));
    return 0;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    AUTO_CLUSTER struct cluster cluster = { 0 };
    struct settings settings = {
        .daemon = DAEMON_FLAG_DEFAULTS,
        .tls = { .ca_lifetime_ms = 365 * 86400000LL, .lifetime_ms = 7 * 86400000LL },
        .patch = PATCH_FLAG_DEFAULTS,
        .listen = ":9443",
        .read_timeout_ms = 10000,
        .shutdown_delay_ms = 2000,
    };
    struct flag_list hosts = { 0 }, configurations = { 0 };
    /* clang-format off */
    const struct flag flags[] = {
        { .name = "listen", .value_name = "ADDR:PORT", .text = &settings.listen,
          .help = "where to serve admission, over HTTPS" },
        { .name = "mappings", .value_name = "FILE", .text = &settings.mappings,
          .help = "take mappings and KernelTunings from this file or directory, not a cluster" },
        { .name = "read-timeout", .value_name = "DURATION",
          .duration_ms = &settings.read_timeout_ms,
          .help = "how long a client has for its handshake, and for each request" },
        { .name = "shutdown-delay", .value_name = "DURATION",
          .duration_ms = &settings.shutdown_delay_ms,
          .help = "how long to go on serving, unready, after SIGTERM" },
        PATCH_FLAGS(&settings.patch),
        { .name = "tls-cert", .value_name = "FILE", .text = &settings.tls.cert_file,
          .help = "serve this certificate chain, reloaded when it changes" },
        { .name = "tls-key", .value_name = "FILE", .text = &settings.tls.key_file,
          .help = "the private key of --tls-cert" },
        { .name = "tls-secret", .value_name = "NAME", .text = &settings.tls.secret,
          .help = "or else issue certificates from a CA kept in this Secret" },
        { .name = "namespace", .value_name = "NAME", .text = &settings.tls.namespace,
          .help = "the namespace of that Secret, the Service and the replicas" },
        { .name = "service", .value_name = "NAME", .text = &settings.tls.service,
          .help = "the Service by which the API server calls" },
        { .name = "webhook-configuration", .value_name = "NAME", .list = &configurations,
          .help = "a MutatingWebhookConfiguration whose secret paths to keep, and with "
                  "--tls-secret its caBundle" },
        { .name = "older-replicas", .value_name = "SELECTOR", .text = &settings.older_replicas,
          .help = "keep /pods open while a pod with these labels runs, as during an upgrade" },
        { .name = "tls-host", .value_name = "HOST", .list = &hosts,
          .help = "a further DNS name or IP address to certify" },
        { .name = "tls-ca-lifetime", .value_name = "DURATION",
          .duration_ms = &settings.tls.ca_lifetime_ms, .help = "how long each CA lasts" },
        { .name = "tls-lifetime", .value_name = "DURATION",
          .duration_ms = &settings.tls.lifetime_ms, .help = "how long each certificate lasts" },
        DAEMON_FLAGS(&cluster, &settings.daemon),
        { 0 },
    };
    /* clang-format on */
    struct error err = { 0 };
    int status = daemon_parse_flags(verb, argc, argv, flags, &settings.daemon);

    if (status != FLAGS_PARSED)
        return status;
    settings.tls.hosts = hosts.values;
    settings.tls.host_count = hosts.count;
    settings.tls.configurations = configurations.values;
    settings.tls.configuration_count = configurations.count;
    if (certificate_options_check(&settings.tls, &err) < 0)
        return verb_usage_error(verb, "%s", err.text);
    if (settings.older_replicas && (configurations.count == 0 || !settings.tls.namespace))
        return verb_usage_error(verb,
                                "--older-replicas needs --webhook-configuration and --namespace");
    if (settings.read_timeout_ms == 0)
        return verb_usage_error(verb, "--read-timeout must be more than 0");
    pick_use_arenas();

    bool needs_cluster = !settings.mappings || configurations.count > 0;
    if (needs_cluster && cluster_connect(&cluster, "webhook", &err) < 0)
        return daemon_fail(&err);
    /* Any pod may be waiting, and the replicas are too few to crowd a server that returns. */
    if (needs_cluster)
        kube_client_hurry(cluster.client);
    return serve(&settings, cluster.client, &err) < 0 ? daemon_fail(&err) : EXIT_OK;
}

static const struct verb webhook_verb = {
    .name = "webhook",
    .group = VERB_GROUP_DAEMONS,
    .summary = "Serve the admission webhook, which turns function names into claims or resources",
    .example = "--tls-cert tls.crt --tls-key tls.key --mappings mappings.yaml",
    .run = run,
};
VERB_REGISTER(webhook_verb);
