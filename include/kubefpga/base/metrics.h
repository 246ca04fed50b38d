/*
 * The process's Prometheus metrics. Every function is thread-safe.
 *
 *     static struct metric loads = { .name = "kubefpga_loads_total", .help = "Loads by result.",
 *                                    .type = METRIC_COUNTER, .labels = { "result" } };
 *     series_add(METRIC_SERIES(&loads, "ok"), 1);
 *
 * Finding a series takes a lock and updating it does not, so a hot path keeps the pointer.
 */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/map.h>

enum {
    METRIC_MAX_LABELS = 4,
    METRIC_MAX_BUCKETS = 16,
};

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM,
};

/* Has static storage. It is exposed from its first series on. */
struct metric {
    const char *name;
    const char *help;
    enum metric_type type;
    const char *labels[METRIC_MAX_LABELS];
    double buckets[METRIC_MAX_BUCKETS]; /* a histogram's upper bounds: positive and rising */
    bool confidential;                  /* metrics_render() leaves it out */
    struct map series;                  /* private */
};

struct series;

/* Finds or makes the series with these label values, one for each label. */
#define METRIC_SERIES(metric, ...)                                                                 \
    metric_series((metric), (const char *const[METRIC_MAX_LABELS]){ __VA_ARGS__ })
/* `values` is NULL for a metric without labels. */
struct series *metric_series(struct metric *metric, const char *const *values);

/* Drops all of a metric's series, which nobody may still hold: for collectors. */
void metric_reset(struct metric *metric);

void series_add(struct series *series, double amount);
void series_set(struct series *series, double value);
void series_observe(struct series *series, double value);

/* A collector runs before each scrape, never two at once, to set values such as ages. */
typedef void metrics_collector(void *context);
void metrics_add_collector(metrics_collector *collect, void *context);

/* Once this returns, the collector is not running and will not run again. */
void metrics_remove_collector(metrics_collector *collect, const void *context);

/* Append the public metrics, and the confidential ones, in Prometheus' text format. */
void metrics_render(struct buffer *out);
void metrics_render_confidential(struct buffer *out);
