#include <kubefpga/kube/queue.h>

#include <kubefpga/base/clock.h>
#include <kubefpga/base/stop.h>
#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    DEADLINE_MS = 60000,
    HOUR_MS = 3600000,
};

/* Keys are single letters. */
struct fixture {
    struct kube_queue *queue;
    struct stop *unblocked; /* "B" runs until then */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct buffer runs;
    int failures_left; /* of "F" */
};

static int reconcile(const char *key, void *context, struct error *err)
{
    struct fixture *fixture = context;

    pthread_mutex_lock(&fixture->lock);
    buffer_append_text(&fixture->runs, key);
    pthread_cond_broadcast(&fixture->changed);
    pthread_mutex_unlock(&fixture->lock);

    if (text_equal(key, "B"))
        stop_wait(fixture->unblocked, DEADLINE_MS);
    if (text_equal(key, "F") && fixture->failures_left-- > 0)
        return error_set(err, "failed");
    return 0;
}

static int set_up(void **state)
{
    struct fixture *fixture = xcalloc(1, sizeof *fixture);

    fixture->queue = kube_queue_new("test");
    fixture->unblocked = stop_new();
    pthread_mutex_init(&fixture->lock, NULL);
    pthread_cond_init(&fixture->changed, NULL);
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;

    kube_queue_free(fixture->queue);
    stop_free(fixture->unblocked);
    buffer_release(&fixture->runs);
    free(fixture);
    return 0;
}

static void expect_runs(struct fixture *fixture, const char *expected)
{
    int64_t deadline = clock_monotonic_ms() + DEADLINE_MS;
    char runs[32];

    pthread_mutex_lock(&fixture->lock);
    while (fixture->runs.length < strlen(expected)) {
        if (!clock_wait_until(&fixture->changed, &fixture->lock, deadline))
            break;
    }
    TEXT_COPY(runs, buffer_text(&fixture->runs));
    pthread_mutex_unlock(&fixture->lock);
    assert_string_equal(runs, expected);
}

static void keys_run_once_and_in_order(void **state)
{
    struct fixture *fixture = *state;
    const char *keys[] = { "b", "a", "b", "a", "c" };

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        kube_queue_add(fixture->queue, keys[i]);
    kube_queue_start(fixture->queue, 1, reconcile, fixture);
    expect_runs(fixture, "bac");
}

static void a_key_added_while_it_runs_waits_and_runs_again(void **state)
{
    struct fixture *fixture = *state;

    kube_queue_start(fixture->queue, 2, reconcile, fixture);
    kube_queue_add(fixture->queue, "B");
    expect_runs(fixture, "B");
    kube_queue_add(fixture->queue, "B");
    kube_queue_add(fixture->queue, "a");
    expect_runs(fixture, "Ba");
    stop_trigger(fixture->unblocked);
    expect_runs(fixture, "BaB");
}

static void the_earliest_delay_wins(void **state)
{
    struct fixture *fixture = *state;

    kube_queue_start(fixture->queue, 1, reconcile, fixture);
    kube_queue_add_after(fixture->queue, "z", HOUR_MS);
    kube_queue_add_after(fixture->queue, "a", HOUR_MS);
    kube_queue_add_after(fixture->queue, "a", 10);
    kube_queue_add_after(fixture->queue, "b", 20);
    kube_queue_add_after(fixture->queue, "b", HOUR_MS);
    expect_runs(fixture, "ab");
}

static void failures_are_retried_ever_later(void **state)
{
    struct fixture *fixture = *state;
    int64_t started = clock_monotonic_ms();

    fixture->failures_left = 4;
    kube_queue_start(fixture->queue, 1, reconcile, fixture);
    kube_queue_add(fixture->queue, "F");
    expect_runs(fixture, "FFFFF");
    assert_true(clock_monotonic_ms() - started >= 5 + 10 + 20 + 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(keys_run_once_and_in_order, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_key_added_while_it_runs_waits_and_runs_again, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_earliest_delay_wins, set_up, tear_down),
        cmocka_unit_test_setup_teardown(failures_are_retried_ever_later, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
