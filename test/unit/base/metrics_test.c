#include <kubefpga/base/metrics.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void expect_and_reset(struct metric *metric, const char *expected)
{
    AUTO_BUFFER struct buffer text = { 0 };

    metrics_render(&text);
    metric_reset(metric);
    assert_string_equal(buffer_text(&text), expected);
}

static void *count_up(void *series)
{
    for (int i = 0; i < 100000; i++)
        series_add(series, 1);
    return NULL;
}

static void counters_escape_labels_and_lose_no_update(void **state __attribute__((unused)))
{
    static struct metric counter = {
        .name = "c", .help = "C.", .type = METRIC_COUNTER, .labels = { "a", "b" }
    };
    pthread_t thread = xthread_start("count", count_up, METRIC_SERIES(&counter, "\"\n\\", ""));

    count_up(METRIC_SERIES(&counter, "\"\n\\", ""));
    pthread_join(thread, NULL);
    expect_and_reset(&counter, "# HELP c C.\n# TYPE c counter\n"
                               "c{a=\"\\\"\\n\\\\\",b=\"\"} 200000\n");
}

static void histogram_buckets_are_cumulative_and_inclusive(void **state __attribute__((unused)))
{
    static struct metric histogram = {
        .name = "h", .help = "H.", .type = METRIC_HISTOGRAM, .buckets = { 0.5, 2 }
    };
    static const double values[] = { 0.5, 1, 7 };

    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        series_observe(metric_series(&histogram, NULL), values[i]);
    expect_and_reset(&histogram, "# HELP h H.\n# TYPE h histogram\n"
                                 "h_bucket{le=\"0.5\"} 1\nh_bucket{le=\"2\"} 2\n"
                                 "h_bucket{le=\"+Inf\"} 3\nh_sum 8.5\nh_count 3\n");
}

static void collect(void *gauge)
{
    series_set(metric_series(gauge, NULL), -1.5);
}

static void a_collector_runs_until_it_is_removed(void **state __attribute__((unused)))
{
    static struct metric gauge = { .name = "g", .help = "G.", .type = METRIC_GAUGE };

    metrics_add_collector(collect, &gauge);
    expect_and_reset(&gauge, "# HELP g G.\n# TYPE g gauge\ng -1.5\n");
    metrics_remove_collector(collect, &gauge);
    expect_and_reset(&gauge, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counters_escape_labels_and_lose_no_update),
        cmocka_unit_test(histogram_buckets_are_cumulative_and_inclusive),
        cmocka_unit_test(a_collector_runs_until_it_is_removed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
