/* Whether the API server reaches and trusts the webhook. */
#include "advice.h"
#include "check_steps.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/pki/pki.h>

#define READ_THE_LOG "see what the webhook waits for, in its log or at its /readyz"

enum {
    EXPIRY_WARNING_SECONDS = 14 * 24 * 3600
};

static const json_t *find_our_webhook(const struct check_snapshot *snapshot)
{
    JSON_EACH (configuration, snapshot->configurations.value) {
        const json_t *webhook = install_find_webhook(configuration, INSTALL_WEBHOOK_NAME);

        if (webhook)
            return webhook;
    }
    return NULL;
}

static bool probe_says(const struct check_snapshot *snapshot, const char *phrase)
{
    return !snapshot->probe.value && strstr(snapshot->probe.failure.text, phrase);
}

static bool probe_was_denied(const struct check_snapshot *snapshot)
{
    return probe_says(snapshot, INSTALL_WEBHOOK_DENIED) &&
           probe_says(snapshot, "kubefpga-check-unmapped");
}

static bool probe_met_our_admission(const struct check_snapshot *snapshot)
{
    return probe_says(snapshot, INSTALL_WEBHOOK_QUOTED) ||
           probe_says(snapshot, INSTALL_POLICY_DENIED);
}

bool check_webhook_serves(const struct check_snapshot *snapshot)
{
    const json_t *deployment = install_find(&snapshot->install.deployments, "webhook");

    /* Intel's denies the probe too, and may be asked first. */
    return probe_was_denied(snapshot) ||
           (find_our_webhook(snapshot) && !probe_met_our_admission(snapshot) &&
            json_integer_value(JSON_AT(deployment, "status", "readyReplicas")) > 0);
}

static void report_admitted_probe(const struct checking *work, const json_t *webhook)
{
    const char *namespace = work->snapshot->probe_namespace;

    if (json_object_size(JSON_AT(webhook, "namespaceSelector")) > 0) {
        report_add(work->report, FINDING_WARNING,
                   "not tested, since its namespaceSelector leaves out namespace %s", namespace);
        report_fix(work->report, "run this with -n and a namespace that uses FPGAs");
    } else {
        report_add(work->report, FINDING_FAILED,
                   "a dry-run pod in namespace %s was admitted without passing it", namespace);
        report_fix(work->report, "restore its configuration with helm upgrade");
    }
}

static void report_probe(const struct checking *work, const json_t *webhook)
{
    const struct check_snapshot *snapshot = work->snapshot;
    const json_t *deployment = install_find(&snapshot->install.deployments, "webhook");
    struct report *report = work->report;

    if (probe_was_denied(snapshot)) {
        report_add(report, FINDING_OK, "it judged a dry-run pod in namespace %s",
                   snapshot->probe_namespace);
    } else if (snapshot->probe.value) {
        report_admitted_probe(work, webhook);
    } else if (probe_says(snapshot, "\"" INTEL_WEBHOOK_NAME "\"")) {
        report_add(report, FINDING_UNKNOWN, "not tested, since Intel's webhook answers first");
        report_fix(report, "see the step intel, below");
    } else if (!probe_met_our_admission(snapshot)) {
        report_add(report, FINDING_UNKNOWN, "the dry-run pod did not reach it: %s",
                   snapshot->probe.failure.text);
        report_fix(report, "run this with -n and a namespace where you may create pods");
    } else {
        report_add(report, FINDING_FAILED, "%s", snapshot->probe.failure.text);
        if (probe_says(snapshot, "x509"))
            report_fix(report, "see the certificate, below");
        else if (probe_says(snapshot, INSTALL_PRIVATE_CALL_FAILED))
            report_fix(report, READ_THE_LOG);
        else if (json_integer_value(JSON_AT(deployment, "status", "readyReplicas")) > 0)
            report_fix(report, "its pods are ready, so let the API server reach them: open the "
                               "firewall, or set webhook.securePort or webhook.hostNetwork");
        else if (snapshot->install.deployments.value)
            reading_advise_on_daemon(report, deployment, "webhook");
    }
}

/* A failed call to these is ignored, and the probe tries only one. Their paths are secret. */
static void report_private_entries(const struct checking *work, const json_t *public_entry)
{
    bool needs_bundle = JSON_TEXT_AT(public_entry, "clientConfig", "caBundle")[0];
    AUTO_TROUBLES struct troubles troubles = { 0 };

    JSON_EACH (configuration, work->snapshot->configurations.value) {
        JSON_EACH (entry, JSON_AT(configuration, "webhooks")) {
            const char *name = JSON_TEXT_AT(entry, "name");
            const json_t *client = JSON_AT(entry, "clientConfig");
            const json_t *address = JSON_AT(client, "url") ?: JSON_AT(client, "service", "path");

            if (!install_is_our_entry(entry) || !text_starts_with(name, "private."))
                continue;
            if (!strstr(json_text_or_empty(address), "/pods/"))
                troubles_add(&troubles, READ_THE_LOG, "%s in %s has no secret path", name,
                             OBJECT_NAME(configuration));
            else if (needs_bundle && !JSON_TEXT_AT(client, "caBundle")[0])
                troubles_add(&troubles, "have every entry given the caBundle",
                             "%s in %s has no caBundle", name, OBJECT_NAME(configuration));
        }
    }
    troubles_report(&troubles, work->report, FINDING_FAILED, "cannot be called");
}

void check_webhook(const struct checking *work)
{
    const struct check_snapshot *snapshot = work->snapshot;
    const json_t *webhook = find_our_webhook(snapshot);
    const json_t *deployment = install_find(&snapshot->install.deployments, "webhook");

    if (snapshot->configurations.value && !webhook) {
        report_add(work->report, FINDING_FAILED,
                   "no MutatingWebhookConfiguration has " INSTALL_WEBHOOK_NAME);
        report_fix(work->report, "install the chart, or restore it with helm upgrade");
        return;
    }
    report_probe(work, webhook);
    report_private_entries(work, webhook);
    if (deployment)
        check_replicas(work, deployment);
}

static int64_t bundle_expiry(const char *encoded)
{
    AUTO_BUFFER struct buffer pem = { 0 };

    return text_base64_decode(encoded, &pem) ? pki_bundle_expiry(buffer_text(&pem)) : 0;
}

void check_certificate(const struct checking *work)
{
    const struct check_snapshot *snapshot = work->snapshot;
    const json_t *webhook = find_our_webhook(snapshot);
    int64_t expiry = bundle_expiry(JSON_TEXT_AT(webhook, "clientConfig", "caBundle"));
    struct timestamp until = clock_format_seconds(expiry * 1000000);
    struct report *report = work->report;

    if (!reading_was_read(report, &snapshot->configurations, "MutatingWebhookConfigurations"))
        return;
    if (!webhook) {
        report_add(report, FINDING_SKIPPED, "there is no webhook");
        return;
    }

    if (expiry == 0 && !probe_was_denied(snapshot))
        report_add(report, FINDING_FAILED, "the webhook's caBundle holds no certificate");
    else if (expiry > 0 && expiry <= work->now_seconds)
        report_add(report, FINDING_FAILED, "its CA expired at %s", until.text);
    else if (probe_says(snapshot, "x509"))
        report_add(report, FINDING_FAILED, "the API server does not trust the one that is served");
    else if (expiry > 0 && expiry < work->now_seconds + EXPIRY_WARNING_SECONDS)
        report_add(report, FINDING_WARNING, "its CA expires at %s", until.text);
    else if (!probe_was_denied(snapshot))
        report_add(report, FINDING_SKIPPED, "untried; its CA is valid until %s", until.text);
    else if (expiry == 0)
        report_add(report, FINDING_OK, "the API server trusts it");
    else
        report_add(report, FINDING_OK, "the API server trusts it; its CA is valid until %s",
                   until.text);

    if (report->findings[report->count - 1].status >= FINDING_WARNING)
        report_fix(report, "a running webhook renews a CA that it has made, so read its log; "
                           "replace a CA of your own in its Secret, and with "
                           "webhook.tls.source=secret also in the caBundle");
}
