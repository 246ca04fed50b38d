#include "dra/devices.h"
#include "fpga/driver.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/dra.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define FUNCTION "d8424dc4a4a3c413f89e433683f9040b"

static struct port blank_port(char card, int number)
{
    struct port port = {
        .seen = { .number = number,
                  .driver = &emulated_driver,
                  .healthy = true,
                  .interface_id = "1",
                  .card.id = { card } },
        .present = true,
        .object_uid = "uid",
        .mode = NODE_MODE_DRA,
        .resource = DRA_DRIVER,
    };

    snprintf(port.seen.id, sizeof port.seen.id, "%c%d", card, number);
    return port;
}

static void load(struct port *port, enum contents_state state, int64_t last_held_ms)
{
    port->contents = (struct contents){ state, .build.store_id = FUNCTION, .afu_id = FUNCTION };
    port->last_held_ms = last_held_ms;
    TEXT_COPY(port->seen.afu_id, FUNCTION);
}

static void expect_order(struct port *ports, size_t count, const char *expected)
{
    json_auto_t *devices = devices_describe(&(struct port_table){ .ports = ports, .count = count });
    AUTO_BUFFER struct buffer order = { 0 };

    for (size_t i = 0; i < json_array_size(devices); i++)
        buffer_printf(&order, "%s ",
                      JSON_TEXT_AT(json_array_get(devices, i), "name") + strlen("pci-"));
    assert_string_equal(buffer_text(&order), expected);
}

static void test_the_port_that_costs_least_comes_first(void **state)
{
    struct port ports[8];

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(ports); i++)
        ports[i] = blank_port((char)('a' + i), 0);
    ports[0].holder = HOLDER_RESERVED;
    load(&ports[1], CONTENTS_FOUND, 0);
    TEXT_COPY(ports[2].pool.function.afu_id, FUNCTION);
    load(&ports[3], CONTENTS_LOADED, 2);
    load(&ports[4], CONTENTS_LOADED, 1);
    ports[6].memory = (struct card_memory){ .use.namespace = "team", .is_reserved = true };
    ports[7].mode = NODE_MODE_REGION;
    expect_order(ports, ARRAY_SIZE(ports), "g0 f0 e0 d0 c0 b0 a0 ");
}

static void test_pods_are_spread_only_over_cards_that_have_memory(void **state)
{
    struct port ports[] = { blank_port('a', 0), blank_port('a', 1), blank_port('b', 0) };

    (void)state;
    expect_order(ports, ARRAY_SIZE(ports), "a0 a1 b0 ");
    for (size_t i = 0; i < ARRAY_SIZE(ports); i++)
        ports[i].seen.memory = FPGA_MEMORY_CLEARABLE;
    expect_order(ports, ARRAY_SIZE(ports), "a0 b0 a1 ");
}

static void test_a_port_that_only_seems_free_is_left_out(void **state)
{
    struct port ports[] = { blank_port('a', 0), blank_port('a', 1), blank_port('b', 0) };

    (void)state;
    ports[0].holder = ports[2].holder = HOLDER_READY;
    TEXT_COPY(ports[0].owner.uid, "with-the-whole-card");
    ports[2].lacks_allocation = true;
    expect_order(ports, ARRAY_SIZE(ports), "a0 ");
    TEXT_COPY(ports[0].grant.afu_id, FUNCTION);
    expect_order(ports, ARRAY_SIZE(ports), "a1 a0 ");
}

static bool can_wait(struct port *ports, size_t count, const json_t *shown)
{
    const struct port_table table = { .ports = ports, .count = count };
    json_auto_t *fresh = devices_describe(&table);

    assert_false(json_equal(shown, fresh));
    return devices_change_can_wait(&table, shown, fresh);
}

static void test_only_the_steps_of_a_port_that_is_being_made_ready_can_wait(void **state)
{
    struct port ports[] = { blank_port('a', 0), blank_port('b', 0), blank_port('c', 0) };
    const size_t count = ARRAY_SIZE(ports);
    json_auto_t *shown = devices_describe(&(struct port_table){ .ports = ports, .count = count });

    (void)state;
    ports[0].holder = HOLDER_PREPARING;
    load(&ports[0], CONTENTS_LOADED, 0);
    assert_true(can_wait(ports, count, shown));
    assert_false(can_wait(ports, count, NULL));

    ports[0].seen.healthy = false;
    assert_false(can_wait(ports, count, shown));
    ports[0].seen.healthy = true;

    load(&ports[2], CONTENTS_FOUND, 0);
    assert_false(can_wait(ports, count, shown));
    ports[2].job.state = JOB_LOADING;
    assert_true(can_wait(ports, count, shown));

    ports[0].holder = HOLDER_READY;
    assert_false(can_wait(ports, count, shown));
    ports[0].holder = HOLDER_FAILED;
    assert_false(can_wait(ports, count, shown));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_port_that_costs_least_comes_first),
        cmocka_unit_test(test_pods_are_spread_only_over_cards_that_have_memory),
        cmocka_unit_test(test_a_port_that_only_seems_free_is_left_out),
        cmocka_unit_test(test_only_the_steps_of_a_port_that_is_being_made_ready_can_wait),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
