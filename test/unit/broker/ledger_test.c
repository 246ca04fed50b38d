/* What a namespace is charged, tick by tick. */
#include "broker/ledger.h"

#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const int64_t day_ms = 24 * 3600 * 1000LL;

static bool is_live = true;

/* Both ports are held by that pod of team red, or with NULL by none. */
static void tick(json_t **ledger, int64_t now_ms, const char *pod, const char *function)
{
    struct port ports[2] = { { .seen.id = "a-0" }, { .seen.id = "a-1" } };
    const struct port_table table = { .ports = ports, .count = ARRAY_SIZE(ports) };
    json_auto_t *before = *ledger;

    PORTS_EACH (port, &table) {
        port->holder = pod ? HOLDER_READY : HOLDER_FREE;
        port->owner_is_live = is_live;
        TEXT_COPY(port->owner.namespace, "red");
        TEXT_COPY(port->owner.pod, pod);
        TEXT_COPY(port->grant.name, function);
    }
    *ledger = ledger_advance(before, &table, now_ms);
}

static long charged_ms(const json_t *ledger, const char *key)
{
    return (long)(json_number_value(JSON_AT(ledger, "totals", key, "seconds")) * 1000);
}

static void test_each_port_is_charged_to_the_function_that_it_is_granted(void **state)
{
    json_auto_t *ledger = NULL;

    (void)state;
    tick(&ledger, 1000, "one", "");
    tick(&ledger, 2000, "one", "zip");
    tick(&ledger, 3500, "one", "zip");
    assert_int_equal(json_object_size(JSON_AT(ledger, "holds")), 2);
    tick(&ledger, 4500, NULL, "");
    assert_int_equal(json_object_size(JSON_AT(ledger, "holds")), 0);
    assert_int_equal(charged_ms(ledger, "red/"), 2 * 1000);
    assert_int_equal(charged_ms(ledger, "red/zip"), 2 * 2500);
}

static void test_a_gap_is_charged_only_to_a_pod_that_spans_it(void **state)
{
    json_auto_t *ledger = NULL;

    (void)state;
    tick(&ledger, 1000, "one", "zip");
    tick(&ledger, 61000, "one", "zip");
    assert_int_equal(charged_ms(ledger, "red/zip"), 2 * 61000);
    tick(&ledger, 121000, "two", "zip");
    assert_int_equal(charged_ms(ledger, "red/zip"), 2 * 62000);
    tick(&ledger, 181000, NULL, "");
    assert_int_equal(charged_ms(ledger, "red/zip"), 2 * 62000);
}

static void test_a_gap_waits_until_its_pod_is_known_to_live(void **state)
{
    json_auto_t *ledger = NULL;

    (void)state;
    tick(&ledger, 1000, "one", "zip");
    is_live = false;
    tick(&ledger, 61000, "one", "zip");
    assert_int_equal(charged_ms(ledger, "red/zip"), 2 * 1000);
    is_live = true;
    tick(&ledger, 62000, "one", "zip");
    assert_int_equal(charged_ms(ledger, "red/zip"), 2 * 62000);
}

static void test_an_idle_ledger_rests_and_forgets_after_a_week(void **state)
{
    json_auto_t *ledger = NULL;

    (void)state;
    tick(&ledger, 1000, "one", "zip");
    tick(&ledger, 2000, NULL, "");

    json_auto_t *at_rest = json_incref(ledger);
    tick(&ledger, 6 * day_ms, NULL, "");
    assert_true(json_equal(ledger, at_rest));
    tick(&ledger, 8 * day_ms, NULL, "");
    assert_int_equal(json_object_size(JSON_AT(ledger, "totals")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_port_is_charged_to_the_function_that_it_is_granted),
        cmocka_unit_test(test_a_gap_is_charged_only_to_a_pod_that_spans_it),
        cmocka_unit_test(test_a_gap_waits_until_its_pod_is_known_to_live),
        cmocka_unit_test(test_an_idle_ledger_rests_and_forgets_after_a_week),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
