/* The flags that say where the webhook's certificate comes from. */
#pragma once

#include "flags.h"

#include <kubefpga/webhook/certificates.h>

struct certificate_flags {
    struct certificate_options options;
    struct flag_list hosts;
};

#define CERTIFICATE_FLAG_DEFAULTS                                                                  \
    {                                                                                              \
        .options = {.ca_lifetime_ms = 365 * 86400000LL, .lifetime_ms = 7 * 86400000LL }            \
    }

/* Rows for a flag table. */
/* clang-format off */
#define CERTIFICATE_FLAGS(values)                                                                  \
    { .name = "tls-cert", .value_name = "FILE", .text = &(values)->options.cert_file,              \
      .help = "serve this certificate chain, reloaded when it changes" },                          \
    { .name = "tls-key", .value_name = "FILE", .text = &(values)->options.key_file,                \
      .help = "the private key of --tls-cert" },                                                   \
    { .name = "tls-secret", .value_name = "NAME", .text = &(values)->options.secret,               \
      .help = "or else issue certificates from a CA kept in this Secret" },                        \
    { .name = "namespace", .value_name = "NAME", .text = &(values)->options.namespace,             \
      .help = "the namespace of that Secret and of the Service" },                                 \
    { .name = "service", .value_name = "NAME", .text = &(values)->options.service,                 \
      .help = "the Service by which the API server calls" },                                       \
    { .name = "webhook-configuration", .value_name = "NAME",                                       \
      .text = &(values)->options.webhook_configuration,                                            \
      .help = "the MutatingWebhookConfiguration whose caBundle to keep" },                         \
    { .name = "tls-host", .value_name = "HOST", .list = &(values)->hosts,                          \
      .help = "a further DNS name or IP address to certify" },                                     \
    { .name = "tls-ca-lifetime", .value_name = "DURATION",                                         \
      .duration_ms = &(values)->options.ca_lifetime_ms, .help = "how long each CA lasts" },        \
    { .name = "tls-lifetime", .value_name = "DURATION",                                            \
      .duration_ms = &(values)->options.lifetime_ms, .help = "how long each certificate lasts" }
/* clang-format on */

/* Call after parsing. The result points into `flags`. */
static inline const struct certificate_options *
certificate_flags_options(struct certificate_flags *flags)
{
    flags->options.hosts = flags->hosts.values;
    flags->options.host_count = flags->hosts.count;
    return &flags->options;
}
