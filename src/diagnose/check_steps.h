/* The steps of `check`. Each adds findings, whatever the others have found. Pure. */
#pragma once

#include "reading.h"

#include <kubefpga/diagnose/check.h>

#define INTEL_WEBHOOK_NAME "fpga.mutator.webhooks.intel.com"

struct checking {
    const struct check_snapshot *snapshot;
    int64_t now_seconds;
    struct report *report;
};

void check_webhook(const struct checking *work);
void check_certificate(const struct checking *work);
void check_controller(const struct checking *work);
void check_agents(const struct checking *work);
void check_devices(const struct checking *work);
void check_claims(const struct checking *work);
void check_bitstreams(const struct checking *work);
void check_mappings(const struct checking *work);
void check_pools(const struct checking *work);
void check_quotas(const struct checking *work);
void check_tunings(const struct checking *work);
void check_intel(const struct checking *work);
void check_amd(const struct checking *work);

/* Whether the webhook is installed so that it makes claims of Intel's names. */
bool check_webhook_makes_claims(const struct check_snapshot *snapshot);

/* The same for the names of AMD's plugin. */
bool check_webhook_serves_shells(const struct check_snapshot *snapshot);

/* Whether pods would still be translated without Intel's webhook. */
bool check_webhook_serves(const struct check_snapshot *snapshot);

/* Adds a finding unless all of a Deployment's pods run. Returns whether any is ready. */
bool check_replicas(const struct checking *work, const json_t *deployment);

/* Adds a finding if not. A kind whose CRD is missing is skipped, since the first step tells. */
bool check_could_list(struct report *report, const struct seen *objects, const char *plural);
