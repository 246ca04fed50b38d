/* The rules for a card that its pod can load. */
#include "port/rules.h"

#include <kubefpga/base/text.h>
#include <kubefpga/port/stored.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define GRANTED "11111111111111111111111111111111"
#define OWN "22222222222222222222222222222222"
#define BLANK "00000000000000000000000000000000"
#define ID "card-0"

static int64_t now_ms = 1000;

static void tell(struct port_table *table, struct port_event event)
{
    struct port_effects effects = { 0 };

    event.since = table->version;
    event.now_ms = now_ms;
    assert_int_equal(port_step(table, &event, &effects, &(struct error){ 0 }), 0);
    free(effects.items);
}

static void scan(struct port_table *table, const char *afu_id)
{
    struct fpga_port seen = {
        .id = ID, .card.id = "card", .healthy = true, .holder_can_load = true
    };
    const struct fpga_scan found = { &seen, .port_count = 1 };
    const struct hand_load no_load = { 0 };

    TEXT_COPY(seen.afu_id, afu_id);
    tell(table,
         (struct port_event){ .kind = PORT_SCANNED, .scan = &found, .hand_loads = &no_load });
}

/* Pod "first" of `tenant` has started on the granted function, and `pod` of "team" is preparing. */
static struct port_table prepare(const char *tenant, const char *pod, const char *grant,
                                 const char *afu_id)
{
    json_auto_t *state = json_pack(
        "{s:{s:{s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:b, s:b}}}", "ports", ID,
        "storeId", GRANTED, "afuId", GRANTED, "tenant", tenant, "exclusiveFor", "first",
        "holderNamespace", "team", "claimNamespace", "team", "claimUid", pod, "grantedAfuId", grant,
        "givenStoreId", grant, "givenSha256", "digest", "granted", true, "waiting", true);
    struct port_table table = { "node", .reload_between_namespaces = true, .auto_reset = true };

    port_table_restore(&table, state);
    scan(&table, afu_id);
    table.holders_known = true;
    table.ports->holder = HOLDER_PREPARING;
    return table;
}

/* The part of a survey that concerns resets, a minute later. */
static void pass_time(struct port_table *table)
{
    struct port_effects effects = { 0 };
    const struct port_event event = { .now_ms = now_ms += 60000 };
    struct step step = { table, &event, &effects, table->version };

    reset_advance(&step);
    step_prepare_when_free(&step, table->ports);
    free(effects.items);
}

static void end_job(struct port_table *table, const struct findings *found)
{
    tell(table, (struct port_event){ .kind = PORT_JOB_ENDED, .id = ID, .findings = found });
}

static bool plans_load(const struct port *port)
{
    struct findings found = { 0 };

    TEXT_COPY(found.afu_id, port->seen.afu_id);
    while (job_next_task(port, &found) != TASK_END)
        continue;
    return found.done[TASK_LOAD];
}

static void test_a_pod_keeps_its_own_load_and_its_file_when_it_is_prepared_again(void **state)
{
    AUTO_PORT_TABLE struct port_table own = prepare("team", "first", GRANTED, OWN);
    AUTO_PORT_TABLE struct port_table blank = prepare("team", "first", GRANTED, BLANK);
    AUTO_PORT_TABLE struct port_table next = prepare("team", "next", GRANTED, OWN);
    json_auto_t *saved = port_table_to_json(&own);

    (void)state;
    assert_false(plans_load(own.ports));
    assert_true(plans_load(blank.ports));
    assert_true(plans_load(next.ports));
    assert_string_equal(JSON_TEXT_AT(saved, "ports", ID, "givenSha256"), "digest");
    step_drop_claim(own.ports);
    assert_string_equal(own.ports->given.sha256, "");
}

static void test_a_card_that_had_hung_costs_the_next_build_nothing(void **state)
{
    AUTO_PORT_TABLE struct port_table table = prepare("team", "next", GRANTED, OWN);
    struct port *port = table.ports;
    struct findings found = { .done[TASK_LOAD] = true,
                              .is_trial = true,
                              .file.build = { .store_id = GRANTED, .payload_sha256 = "a" },
                              .load_failure = FPGA_LOAD_CARD_HUNG };

    (void)state;
    port->job = (struct port_job){ JOB_LOADING, .has_trial = true };
    error_set_code(&found.failure, REASON_LOAD_FAILED, "hung");
    end_job(&table, &found);
    assert_true(port_needs_reset(port));
    assert_int_equal(port->trial.state, TRIAL_DECLINED);
    assert_string_equal(port->fault.build.store_id, "");
    assert_int_equal(port->fault.times, 0);
}

static void test_another_team_gets_a_whole_card_only_after_a_reset_that_worked(void **state)
{
    AUTO_PORT_TABLE struct port_table table = prepare("other", "next", "", BLANK);
    struct port *port = table.ports;
    const struct findings failed = { .failure.code = REASON_UNHEALTHY };
    const struct findings worked = { 0 };

    (void)state;
    for (int attempt = 0; attempt < 2; attempt++) {
        for (int i = 0; i < 3; i++)
            pass_time(&table);
        assert_int_equal(port->job.state, JOB_RESETTING);
        assert_true(port_health(port).good);
        end_job(&table, attempt == 0 ? &failed : &worked);
        scan(&table, BLANK);
    }
    pass_time(&table);
    assert_int_equal(port->job.state, JOB_CHECKING);
    assert_false(plans_load(port));
    assert_true(port->reset.began_ms[0] && !port->reset.began_ms[1]);
}

static void test_a_reset_that_is_left_to_a_person_is_asked_for(void **state)
{
    AUTO_PORT_TABLE struct port_table table = prepare("other", "next", "", OWN);

    (void)state;
    table.auto_reset = false;
    pass_time(&table);
    assert_int_equal(table.ports->holder, HOLDER_FAILED);
    assert_non_null(strstr(table.ports->prepared.message, "reset --device card"));
    reset_observe_by_hand(table.ports, &(struct hand_load){ .reset_stamp = "1" });
    assert_false(job_needs_blank_card(&table, table.ports));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_pod_keeps_its_own_load_and_its_file_when_it_is_prepared_again),
        cmocka_unit_test(test_a_card_that_had_hung_costs_the_next_build_nothing),
        cmocka_unit_test(test_another_team_gets_a_whole_card_only_after_a_reset_that_worked),
        cmocka_unit_test(test_a_reset_that_is_left_to_a_person_is_asked_for),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
