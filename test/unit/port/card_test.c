/* What the ports of one card mean to each other. */
#include <kubefpga/port/step.h>

#include <kubefpga/base/text.h>
#include <kubefpga/port/stored.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define AFU "11111111111111111111111111111111"

/* As format version 1 has it: `team` has used the port, and with a `uid` its pod still runs. */
static json_t *record(const char *team, const char *uid)
{
    return json_pack("{s:s, s:s, s:s, s:s*, s:s*, s:s*, s:s*, s:b}", "storeId", AFU, "afuId", AFU,
                     "tenant", team, "holderNamespace", uid ? team : NULL, "claimNamespace",
                     uid ? team : NULL, "claimUid", uid, "exclusiveFor", uid, "granted", !!uid);
}

/* Takes the records. */
static struct port_table restore(json_t *first, json_t *second)
{
    json_auto_t *state = json_pack("{s:{s:o, s:o}}", "ports", "card-0", first, "card-1", second);
    struct port_table table = { .node_name = "node" };

    port_table_restore(&table, state);
    return table;
}

static void scan(struct port_table *table, enum fpga_memory memory, bool busy)
{
    struct fpga_port seen[2] = { { .id = "card-0" }, { .id = "card-1" } };
    const struct fpga_scan found = { seen, .port_count = 2 };
    const struct hand_load hand_loads[2] = { 0 };
    const struct port_event event = { PORT_SCANNED, .since = table->version, .scan = &found,
                                      .hand_loads = hand_loads };
    struct port_effects effects = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(seen); i++) {
        TEXT_COPY(seen[i].card.id, "card");
        TEXT_COPY(seen[i].afu_id, busy ? "" : AFU);
        seen[i].memory = memory;
        seen[i].busy = busy;
    }
    assert_int_equal(port_step(table, &event, &effects, &(struct error){ 0 }), 0);
    free(effects.items);
}

static void test_ports_that_teams_have_shared_agree_on_one_user(void **state)
{
    static const struct {
        enum fpga_memory memory;
        const char *second_pod;
        const char *user;
    } cases[] = {
        { FPGA_MEMORY_CLEARABLE, NULL, "" }, /* so it is cleared for either */
        { FPGA_MEMORY_CLEARABLE, "uid", "blue" },   { FPGA_MEMORY_UNCLEARABLE, NULL, "red" },
        { FPGA_MEMORY_UNCLEARABLE, "uid", "blue" }, { FPGA_MEMORY_NONE, "uid", "" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_PORT_TABLE struct port_table table =
            restore(record("red", NULL), record("blue", cases[i].second_pod));

        scan(&table, cases[i].memory, false);
        PORTS_EACH (port, &table)
            assert_string_equal(port->memory.use.namespace, cases[i].user);
    }
}

static void test_no_team_starts_beside_anothers_pod_from_before(void **state)
{
    AUTO_PORT_TABLE struct port_table table = restore(record("red", "a"), record("blue", "b"));
    struct error err = { 0 };

    (void)state;
    scan(&table, FPGA_MEMORY_CLEARABLE, false);
    assert_int_equal(port_check_namespace(&table, &table.ports[0], "red", &err), -1);
    assert_int_equal(port_check_namespace(&table, &table.ports[1], "blue", &err), -1);
}

/* Else two ports of a pool would have each other loaded for ever. */
static void test_our_own_load_costs_the_other_port_nothing(void **state)
{
    AUTO_PORT_TABLE struct port_table table = restore(record("red", NULL), record("red", NULL));

    (void)state;
    table.ports[0].job.state = JOB_LOADING;
    scan(&table, FPGA_MEMORY_NONE, true);
    assert_int_equal(table.ports[1].contents.state, CONTENTS_LOADED);

    table.ports[0].job.state = JOB_NONE;
    scan(&table, FPGA_MEMORY_NONE, true);
    assert_int_equal(table.ports[1].contents.state, CONTENTS_FOUND);
}

/* Whether the first port's pod is told of a failure, once both ports have long needed a reset. */
static bool alarms_first_pod(const char *pci_address, bool has_fatal_error, bool second_has_failed)
{
    AUTO_PORT_TABLE struct port_table table = restore(record("red", "uid"), record("blue", NULL));
    struct fpga_port seen[2] = { { .id = "card-0" }, { .id = "card-1" } };
    const struct fpga_scan found = { seen, .port_count = 2 };
    const struct hand_load hand_loads[2] = { 0 };
    struct port_effects effects = { 0 };

    table.ports[0].watch = (struct watch){ WATCH_RUNNING, .afu_id = AFU };
    TEXT_COPY(table.ports[1].fault.message, second_has_failed ? "CRC error" : "");
    for (size_t i = 0; i < ARRAY_SIZE(seen); i++) {
        TEXT_COPY(seen[i].card.id, "card");
        TEXT_COPY(seen[i].pci_address, pci_address);
        seen[i].needs_reset = true;
        seen[i].has_fatal_error = has_fatal_error;
    }
    for (int64_t now_ms = 1000; now_ms < 10000; now_ms += 1000) {
        const struct port_event event = { PORT_SCANNED, now_ms, .since = table.version,
                                          .scan = &found, .hand_loads = hand_loads };

        assert_int_equal(port_step(&table, &event, &effects, &(struct error){ 0 }), 0);
    }
    free(effects.items);
    return !port_intact(&table.ports[0]).good;
}

static void test_a_neighbours_bad_file_costs_no_pod_behind_a_virtual_function(void **state)
{
    (void)state;
    assert_false(alarms_first_pod("virtual", false, true));
    assert_true(alarms_first_pod("virtual", false, false));
    assert_true(alarms_first_pod("virtual", true, true));
    assert_true(alarms_first_pod("card", false, true));
}

/* Else one file could use up the card's resets, two on each port. */
static void test_a_build_that_failed_twice_on_one_port_is_not_tried_on_the_other(void **state)
{
    const struct findings found = { .file.build.payload_sha256 = "digest" };
    const struct port_event event = { PORT_LOAD_WANTED, .id = "card-1", .findings = &found };

    (void)state;
    for (int times = 1; times <= 2; times++) {
        AUTO_PORT_TABLE struct port_table table = restore(record("red", NULL), record("red", "a"));
        struct error err = { 0 };

        table.ports[0].fault = (struct fault){ .last_digest = "digest", .times = times };
        port_step(&table, &event, &(struct port_effects){ 0 }, &err);
        assert_int_equal(err.code, times == 1 ? REASON_NONE : REASON_BITSTREAM_REJECTED);
    }
}

static enum holder_state advance_on_builds(const char *first, const char *second)
{
    AUTO_PORT_TABLE struct port_table table = restore(record("red", "a"), record("red", "a"));
    const struct claim claim = table.ports[0].claim;
    const struct port_request request = { "name", (const char *[]){ "card-0", "card-1" }, 2 };
    const struct port_event event = { PORT_ADVANCED, .request = &request, .claim = &claim };

    scan(&table, FPGA_MEMORY_NONE, false);
    PORTS_EACH (port, &table) {
        port->holder = HOLDER_PREPARED;
        port->started_uid[0] = '\0';
        TEXT_COPY(port->resource, request.resource);
        TEXT_COPY(port->contents.build.name, "declared");
        TEXT_COPY(port->contents.build.payload_sha256, port == table.ports ? first : second);
    }
    assert_int_equal(port_step(&table, &event, &(struct port_effects){ 0 }, &(struct error){ 0 }),
                     0);
    return table.ports[0].holder;
}

static void test_no_container_starts_on_two_builds_of_a_bitstream(void **state)
{
    (void)state;
    assert_int_equal(advance_on_builds("new", "new"), HOLDER_READY);
    assert_int_equal(advance_on_builds("new", "old"), HOLDER_FAILED);
}

static void test_no_pod_offers_its_port_for_a_trial_beside_another(void **state)
{
    (void)state;
    for (int pods = 1; pods <= 2; pods++) {
        AUTO_PORT_TABLE struct port_table table =
            restore(record("red", "a"), record("red", pods == 2 ? "b" : NULL));
        struct port *port = table.ports;
        const struct port_event event = { PORT_SURVEYED, .survey = &(struct holder_survey){ 0 } };
        struct port_effects effects = { 0 };

        scan(&table, FPGA_MEMORY_NONE, false);
        port->holder = HOLDER_PREPARING;
        port->started_uid[0] = '\0';
        TEXT_COPY(port->grant.afu_id, AFU);
        TEXT_COPY(port->claim.devices, "card-0");
        assert_int_equal(port_step(&table, &event, &effects, &(struct error){ 0 }), 0);
        free(effects.items);
        assert_int_equal(job_volunteers(port), pods == 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ports_that_teams_have_shared_agree_on_one_user),
        cmocka_unit_test(test_no_team_starts_beside_anothers_pod_from_before),
        cmocka_unit_test(test_our_own_load_costs_the_other_port_nothing),
        cmocka_unit_test(test_a_neighbours_bad_file_costs_no_pod_behind_a_virtual_function),
        cmocka_unit_test(test_a_build_that_failed_twice_on_one_port_is_not_tried_on_the_other),
        cmocka_unit_test(test_no_container_starts_on_two_builds_of_a_bitstream),
        cmocka_unit_test(test_no_pod_offers_its_port_for_a_trial_beside_another),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
