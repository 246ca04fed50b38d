#include <kubefpga/base/metrics.h>

#include <kubefpga/base/text.h>

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

struct series {
    const struct metric *metric;
    _Atomic double value; /* of a histogram, the sum */
    /* Observations in each bucket alone; the one after the last bound takes the rest. */
    _Atomic uint64_t counts[METRIC_MAX_BUCKETS + 1];
};

struct collector {
    metrics_collector *collect;
    void *context;
    struct collector *next;
};

/* Collectors look up series, so collector_lock is taken first. */
static pthread_mutex_t collector_lock = PTHREAD_MUTEX_INITIALIZER;
static struct collector *collectors;
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct map public_metrics; /* by name */
static struct map confidential_metrics;

static struct map *registry_of(const struct metric *metric)
{
    return metric->confidential ? &confidential_metrics : &public_metrics;
}

static void append_label_value(struct buffer *out, const char *value)
{
    size_t left = strlen(value);

    while (left > 0) {
        size_t length = text_utf8_char_length(value, left);

        if (length == 0) {
            buffer_append_text(out, "?");
            length = 1;
        } else if (*value == '\n') {
            buffer_append_text(out, "\\n");
        } else if (*value == '"' || *value == '\\') {
            buffer_printf(out, "\\%c", *value);
        } else {
            buffer_append(out, value, length);
        }
        value += length;
        left -= length;
    }
}

struct series *metric_series(struct metric *metric, const char *const *values)
{
    AUTO_BUFFER struct buffer labels = { 0 };

    for (size_t i = 0; values && i < METRIC_MAX_LABELS && metric->labels[i]; i++) {
        buffer_printf(&labels, "%s%s=\"", i > 0 ? "," : "", metric->labels[i]);
        append_label_value(&labels, values[i]);
        buffer_append_text(&labels, "\"");
    }

    LOCK_SCOPE(&registry_lock);
    struct series *series = map_get(&metric->series, buffer_text(&labels));
    if (!series) {
        series = xcalloc(1, sizeof *series);
        series->metric = metric;
        map_put(&metric->series, buffer_text(&labels), series);
        map_put(registry_of(metric), metric->name, metric);
    }
    return series;
}

void metric_reset(struct metric *metric)
{
    LOCK_SCOPE(&registry_lock);
    map_clear(&metric->series, free);
    map_remove(registry_of(metric), metric->name);
}

void series_add(struct series *series, double amount)
{
    double seen = atomic_load(&series->value);

    while (!atomic_compare_exchange_weak(&series->value, &seen, seen + amount))
        continue;
}

void series_set(struct series *series, double value)
{
    atomic_store(&series->value, value);
}

static bool has_bound(const struct metric *metric, size_t bucket)
{
    return bucket < METRIC_MAX_BUCKETS && metric->buckets[bucket] > 0;
}

void series_observe(struct series *series, double value)
{
    size_t bucket = 0;

    while (has_bound(series->metric, bucket) && value > series->metric->buckets[bucket])
        bucket++;
    atomic_fetch_add(&series->counts[bucket], 1);
    series_add(series, value);
}

void metrics_add_collector(metrics_collector *collect, void *context)
{
    struct collector *collector = xmalloc(sizeof *collector);

    LOCK_SCOPE(&collector_lock);
    *collector = (struct collector){ collect, context, collectors };
    collectors = collector;
}

void metrics_remove_collector(metrics_collector *collect, const void *context)
{
    LOCK_SCOPE(&collector_lock);
    for (struct collector **link = &collectors; *link; link = &(*link)->next) {
        struct collector *collector = *link;

        if (collector->collect == collect && collector->context == context) {
            *link = collector->next;
            free(collector);
            return;
        }
    }
}

static void render_sample(struct buffer *out, const char *name, const char *suffix,
                          const char *labels, double value)
{
    if (labels[0])
        buffer_printf(out, "%s%s{%s} %.15g\n", name, suffix, labels, value);
    else
        buffer_printf(out, "%s%s %.15g\n", name, suffix, value);
}

static void render_histogram(struct buffer *out, const char *labels, struct series *series)
{
    const struct metric *metric = series->metric;
    uint64_t total = 0;

    for (size_t bucket = 0; bucket == 0 || has_bound(metric, bucket - 1); bucket++) {
        char bound[32] = "+Inf";

        if (has_bound(metric, bucket))
            snprintf(bound, sizeof bound, "%g", metric->buckets[bucket]);
        total += atomic_load(&series->counts[bucket]);
        buffer_printf(out, "%s_bucket{%s%sle=\"%s\"} %" PRIu64 "\n", metric->name, labels,
                      labels[0] ? "," : "", bound, total);
    }
    render_sample(out, metric->name, "_sum", labels, atomic_load(&series->value));
    render_sample(out, metric->name, "_count", labels, (double)total);
}

static void render_series(const char *labels, void *value, void *out)
{
    struct series *series = value;

    if (series->metric->type == METRIC_HISTOGRAM)
        render_histogram(out, labels, series);
    else
        render_sample(out, series->metric->name, "", labels, atomic_load(&series->value));
}

static void render_metric(const char *name, void *value, void *out)
{
    static const char *const type_names[] = {
        [METRIC_COUNTER] = "counter",
        [METRIC_GAUGE] = "gauge",
        [METRIC_HISTOGRAM] = "histogram",
    };
    const struct metric *metric = value;

    buffer_printf(out, "# HELP %s %s\n", name, metric->help);
    buffer_printf(out, "# TYPE %s %s\n", name, type_names[metric->type]);
    map_each(&metric->series, render_series, out);
}

static void render_registry(struct map *registry, struct buffer *out)
{
    LOCK_SCOPE(&registry_lock);
    map_each(registry, render_metric, out);
}

void metrics_render(struct buffer *out)
{
    LOCK_SCOPE(&collector_lock);
    for (const struct collector *collector = collectors; collector; collector = collector->next)
        collector->collect(collector->context);
    render_registry(&public_metrics, out);
}

void metrics_render_confidential(struct buffer *out)
{
    render_registry(&confidential_metrics, out);
}
