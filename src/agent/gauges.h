/* The metrics that describe each port, taken at every scrape. */
#pragma once

/* A metrics_collector whose context is the agent. */
void gauges_collect(void *context);
