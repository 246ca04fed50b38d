#include <kubefpga/webhook/certificates.h>

#include "certificate_files.h"
#include "certificate_manager.h"
#include "certificate_served.h"

#include <kubefpga/pki/pki.h>

enum {
    MIN_LIFETIME_SECONDS = 3,
    MAX_LIFETIME_HOURS = 100 * 365 * 24,
};

/* Has one of the two. */
struct certificates {
    struct certificate_files *files;
    struct certificate_manager *manager;
};

static int check_lifetime(const char *flag, int64_t lifetime_ms, struct error *err)
{
    if (lifetime_ms < MIN_LIFETIME_SECONDS * 1000LL || lifetime_ms > MAX_LIFETIME_HOURS * 3600000LL)
        return error_set(err, "%s must be from %ds to %dh", flag, MIN_LIFETIME_SECONDS,
                         MAX_LIFETIME_HOURS);
    return 0;
}

static int check_name(const char *flag, const char *name, struct error *err)
{
    if (!name)
        return error_set(err, "--tls-secret needs %s", flag);
    return pki_host_is_valid(name) ? 0
                                   : error_set(err, "%s: \"%s\" is not a valid name", flag, name);
}

static int check_managed(const struct certificate_options *options, struct error *err)
{
    if (check_name("--tls-secret", options->secret, err) < 0 ||
        check_name("--namespace", options->namespace, err) < 0 ||
        check_name("--webhook-configuration", options->webhook_configuration, err) < 0)
        return -1;
    if (!options->service && options->host_count == 0)
        return error_set(err, "--tls-secret needs --service or --tls-host");
    if (options->service && check_name("--service", options->service, err) < 0)
        return -1;
    for (size_t i = 0; i < options->host_count; i++) {
        if (check_name("--tls-host", options->hosts[i], err) < 0)
            return -1;
    }
    if (check_lifetime("--tls-ca-lifetime", options->ca_lifetime_ms, err) < 0)
        return -1;
    return check_lifetime("--tls-lifetime", options->lifetime_ms, err);
}

int certificate_options_check(const struct certificate_options *options, struct error *err)
{
    if (options->secret && (options->cert_file || options->key_file))
        return error_set(err, "--tls-secret cannot be used with --tls-cert or --tls-key");
    if (options->secret)
        return check_managed(options, err);
    if (!options->cert_file || !options->key_file)
        return error_set(err, "give --tls-cert and --tls-key, or else --tls-secret");
    if (options->service || options->webhook_configuration || options->host_count > 0)
        return error_set(err,
                         "--service, --webhook-configuration and --tls-host need --tls-secret");
    return 0;
}

struct certificates *certificates_start(const struct certificate_options *options,
                                        struct kube_client *client, struct error *err)
{
    AUTO_FREE struct certificates *certificates = xcalloc(1, sizeof *certificates);

    if (options->secret)
        certificates->manager = certificate_manager_start(options, client);
    else
        certificates->files = certificate_files_start(options->cert_file, options->key_file, err);
    return certificates->manager || certificates->files ? STEAL(certificates) : NULL;
}

void certificates_stop(struct certificates *certificates)
{
    if (!certificates)
        return;
    certificate_files_stop(certificates->files);
    certificate_manager_stop(certificates->manager);
    served_certificate_clear();
    free(certificates);
}

int certificates_ready(struct certificates *certificates, struct error *why_not)
{
    return certificates->manager ? certificate_manager_ready(certificates->manager, why_not) : 0;
}
