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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ports_that_teams_have_shared_agree_on_one_user),
        cmocka_unit_test(test_no_team_starts_beside_anothers_pod_from_before),
        cmocka_unit_test(test_our_own_load_costs_the_other_port_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
