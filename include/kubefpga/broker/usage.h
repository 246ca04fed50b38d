/* Who has held which port for how long. That names teams, so only one scraper is told. */
#pragma once

#include <kubefpga/broker/broker.h>

#define USAGE_AUDIENCE "kubefpga.io/usage"

struct usage_options {
    const char *scraper; /* a service account, as NAMESPACE/NAME */
    const char *listen;
};

/* Whether it is of that form. Pure. */
bool usage_scraper_is_valid(const char *scraper);

struct usage;

/* Counts, and serves /metrics. It borrows `node`. NULL on failure. */
struct usage *usage_start(const struct node *node, const struct usage_options *options,
                          struct error *err);
void usage_stop(struct usage *usage);
DEFINE_CLEANUP(struct usage *, usage_stop)
