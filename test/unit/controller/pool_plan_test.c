/* Properties of the plan on seeded random fleets, and its choices in small ones. */
#include "controller/pool_plan.h"

#include <kubefpga/base/text.h>

#include <ctype.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    FLEETS = 2000,
    DEVICES = 12,
    POOLS = 3,
};

static const char *const functions[] = { "aa", "bb", "cc" };
static const char *const pool_names[] = { "first", "second", "third", "deleted", "" };
static const enum node_mode modes[] = { NODE_MODE_AF, NODE_MODE_REGION, NODE_MODE_REGION,
                                        NODE_MODE_REGIONDEVEL };
static const char *const node_names[] = { "one", "two", "three" };
static const struct node unlabelled = { 0 };

struct fleet_case {
    struct pool pools[POOLS];
    struct device devices[DEVICES];
    struct pool_slot slots[DEVICES];
};

#define PICK(array, seed) (array)[(size_t)rand_r(seed) % ARRAY_SIZE(array)]

static void generate(struct fleet_case *fleet, unsigned seed)
{
    for (size_t i = 0; i < POOLS; i++) {
        fleet->pools[i] = (struct pool){
            .name = pool_names[i],
            .interface_id = "ii",
            .afu_id = PICK(functions, &seed),
            .replicas = (size_t)rand_r(&seed) % 6,
        };
    }
    for (size_t i = 0; i < DEVICES; i++) {
        fleet->devices[i] = (struct device){
            .node = PICK(node_names, &seed),
            .interface_id = rand_r(&seed) % 8 ? "ii" : "other",
            .afu_id = PICK(functions, &seed),
            .node_mode = PICK(modes, &seed),
            .reported_state = rand_r(&seed) % 8 ? DEVICE_OFFERED : DEVICE_UNHEALTHY,
            .held = rand_r(&seed) % 3 == 0,
            .function = { .afu_id = "" },
            .bitstream = { .store_id = "" },
            .pool = { .name = PICK(pool_names, &seed), .afu_id = PICK(functions, &seed) },
            .unprepared_because = "",
            .reserved_for = "",
            .stored_functions = "",
        };
    }
}

static void plan(struct fleet_case *fleet)
{
    for (size_t i = 0; i < DEVICES; i++)
        fleet->slots[i] = (struct pool_slot){ .device = &fleet->devices[i],
                                              .reporter = &fleet->devices[i],
                                              .node = &unlabelled };
    pool_plan(fleet->pools, POOLS, fleet->slots, DEVICES);
}

static bool can_serve(const struct device *device, const struct pool *pool)
{
    return device->reported_state == DEVICE_OFFERED &&
           text_equal(device->interface_id, pool->interface_id) &&
           device->node_mode != NODE_MODE_REGIONDEVEL &&
           (!device->held || text_equal(device->afu_id, pool->afu_id));
}

static void test_a_pool_is_short_only_if_no_free_device_can_serve_it(void **state)
{
    struct fleet_case fleet;

    (void)state;
    for (unsigned seed = 0; seed < FLEETS; seed++) {
        generate(&fleet, seed);
        plan(&fleet);
        for (const struct pool *pool = fleet.pools; pool < fleet.pools + POOLS; pool++) {
            size_t members = pool_census(pool, fleet.slots, DEVICES).members;

            assert_in_range(members, 0, pool->replicas);
            for (const struct pool_slot *slot = fleet.slots; slot < fleet.slots + DEVICES; slot++) {
                if (slot->pool == pool)
                    assert_true(can_serve(slot->device, pool));
                if (!slot->pool && members < pool->replicas)
                    assert_false(can_serve(slot->device, pool));
            }
        }
    }
}

static void test_a_plan_stands_while_its_loads_finish(void **state)
{
    struct fleet_case fleet;
    const struct pool *planned[DEVICES];

    (void)state;
    for (unsigned seed = 0; seed < FLEETS; seed++) {
        generate(&fleet, seed);
        plan(&fleet);
        for (size_t i = 0; i < DEVICES; i++) {
            planned[i] = fleet.slots[i].pool;
            fleet.devices[i].pool.name = planned[i] ? planned[i]->name : "";
            fleet.devices[i].pool.afu_id = planned[i] ? planned[i]->afu_id : "";
        }
        for (size_t loaded = 0; loaded < DEVICES; loaded++) {
            plan(&fleet);
            for (size_t i = 0; i < DEVICES; i++)
                assert_ptr_equal(fleet.slots[i].pool, planned[i]);
            if (planned[loaded])
                fleet.devices[loaded].afu_id = planned[loaded]->afu_id;
        }
    }
}

/* A letter a device: its function, in upper case where its node has the pool's file. */
static void test_which_devices_a_pool_of_function_p_takes(void **state)
{
    static const struct {
        const char *name;
        const char *devices; /* s is spare, m is mapped, and h mapped but with no file */
        size_t replicas;
        const char *members;
        const char *taken;
    } cases[] = {
        { "a spare before a mapped one", "MHS", 1, "...", "..x" },
        { "a mapped one that can be loaded again", "HM", 2, "..", ".x" },
        { "all but the last of a function with no file", "HHH", 3, "...", "xx." },
        { "a member that has become the last is let go", "HS", 1, "x.", ".x" },
        { "where the file is", "sS", 1, "..", ".x" },
        { "also at the cost of a mapped one", "sM", 1, "..", ".x" },
        { "a member without the file is replaced", "sS", 1, "x.", ".x" },
        { "but not by another without it", "ss", 1, ".x", ".x" },
        { "what is loaded needs no file", "Sp", 1, "..", ".x" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct pool pool = { .name = "pool", .interface_id = "ii", .afu_id = "p" };
        size_t count = strlen(cases[i].devices);
        char held[DEVICES][2] = { 0 };
        struct device devices[DEVICES];
        struct pool_slot slots[DEVICES];
        char taken[DEVICES + 1] = "";

        pool.replicas = cases[i].replicas;
        pool.file = wanted_file_of(NULL, "ii", "p");
        for (size_t j = 0; j < count; j++) {
            held[j][0] = (char)tolower(cases[i].devices[j]);
            devices[j] = (struct device){
                .node = "one",
                .interface_id = "ii",
                .afu_id = held[j],
                .node_mode = NODE_MODE_REGION,
                .bitstream = { .store_id = "" },
                .pool = { .name = cases[i].members[j] == 'x' ? "pool" : "", .afu_id = "p" },
                .reserved_for = "",
                .store_is_known = true,
                .stored_functions = isupper(cases[i].devices[j]) ? "m,p" : "m",
            };

            struct wanted_file file = wanted_file_of(NULL, "ii", held[j]);
            slots[j] = (struct pool_slot){ &devices[j], &devices[j], .node = &unlabelled };
            slots[j].loss = pool_loss(
                &slots[j], strchr("mh", held[j][0]) ? POOL_MODE(MAPPING_MODE_REGION) : 0, &file);
        }
        pool_plan(&pool, 1, slots, count);
        for (size_t j = 0; j < count; j++)
            taken[j] = slots[j].pool ? 'x' : '.';
        if (!text_equal(taken, cases[i].taken))
            fail_msg("%s: took %s", cases[i].name, taken);
    }
}

static void test_a_function_is_lost_only_to_pods_that_could_have_it_there(void **state)
{
    static const struct {
        enum node_mode node;
        enum mapping_mode mapping;
        enum loss loss;
    } cases[] = {
        { NODE_MODE_AF, MAPPING_MODE_AF, LOSS_FOR_GOOD },
        { NODE_MODE_AF, MAPPING_MODE_REGION, LOSS_NONE },
        { NODE_MODE_REGION, MAPPING_MODE_AF, LOSS_NONE },
        { NODE_MODE_REGION, MAPPING_MODE_FUNCTION, LOSS_NONE },
        { NODE_MODE_DRA, MAPPING_MODE_AF, LOSS_FOR_GOOD },
        { NODE_MODE_DRA, MAPPING_MODE_REGION, LOSS_PASSING },
        { NODE_MODE_DRA, MAPPING_MODE_FUNCTION, LOSS_PASSING },
    };
    const struct wanted_file file = wanted_file_of(NULL, "ii", "m");

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct device device = { .afu_id = "m",
                                       .node_mode = cases[i].node,
                                       .bitstream = { .store_id = "" },
                                       .store_is_known = true,
                                       .stored_functions = "m" };

        const struct pool_slot slot = { .device = &device, .reporter = &device };

        assert_int_equal(pool_loss(&slot, POOL_MODE(cases[i].mapping), &file), cases[i].loss);
    }
}

/* The Bitstream's build is "new" by now. The first device is blank, and there for the taking. */
static void test_a_pool_keeps_a_member_with_an_earlier_build_of_its_bitstream(void **state)
{
    static const struct {
        const char *loaded_from;
        bool is_held;
        bool stays;
        size_t ready;
    } cases[] = {
        { "vadd", false, true, 1 },
        { "vadd", true, true, 1 },
        { "another", false, true, 0 },
        { "another", true, false, 0 },
    };
    const struct pool pool = {
        .name = "pool", .bitstream = "vadd", .interface_id = "ii", .afu_id = "new", .replicas = 1
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct device blank = { .node = "one",
                                      .interface_id = "ii",
                                      .afu_id = "00",
                                      .node_mode = NODE_MODE_DRA,
                                      .bitstream = { .store_id = "" },
                                      .unprepared_because = "",
                                      .stored_functions = "" };
        struct device member = blank;
        struct pool_slot slots[] = { { &blank, &blank, .node = &unlabelled },
                                     { &member, &member, .node = &unlabelled } };

        member.held = cases[i].is_held;
        member.bitstream.store_id = member.function.afu_id = member.pool.afu_id = "old";
        member.bitstream.name = member.function.bitstream = cases[i].loaded_from;
        member.pool.name = "pool";
        member.pool.bitstream = "vadd";
        pool_plan(&pool, 1, slots, ARRAY_SIZE(slots));
        assert_int_equal(slots[1].pool != NULL, cases[i].stays);
        assert_int_equal(slots[0].pool != NULL, !cases[i].stays);
        assert_int_equal(pool_census(&pool, slots, ARRAY_SIZE(slots)).ready, cases[i].ready);
    }
}

static struct device loaded_from(const char *afu_id, const char *bitstream, const char *sha256)
{
    return (struct device){
        .node = "one",
        .interface_id = "ii",
        .afu_id = afu_id,
        .node_mode = NODE_MODE_DRA,
        .bitstream = { .store_id = afu_id, .name = bitstream, .sha256 = sha256 },
        .unprepared_because = "",
        .reserved_for = "",
        .stored_functions = "",
    };
}

static const struct pool pool_of_v2 = {
    .name = "pool",
    .bitstream = "v2",
    .interface_id = "ii",
    .afu_id = "aa",
    .replicas = 1,
    .rollout = { .builds = { { .sha256 = "22" } }, .count = 1 },
};

static void test_a_pool_tells_its_bitstream_from_another_with_the_same_id(void **state)
{
    static const struct {
        const char *bitstream;
        const char *sha256;
        const char *granted; /* the Bitstream that a pod's grant names; NULL for an idle card */
        size_t members;
        size_t ready;
    } cases[] = {
        { "v2", "22", NULL, 1, 1 },     { "v1", "11", NULL, 1, 0 }, { "", "", NULL, 1, 0 },
        { "copy", "22", NULL, 1, 1 },   { "v1", "11", "v1", 0, 0 }, { "v1", "11", "", 0, 0 },
        { "v1", "11", "v2", 1, 0 },     { "v2", "22", "v1", 0, 0 }, { "v2", "22", "", 1, 1 },
        { "copy", "22", "copy", 1, 1 },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct device device = loaded_from("aa", cases[i].bitstream, cases[i].sha256);
        struct pool_slot slot = { &device, &device, .node = &unlabelled };

        device.held = cases[i].granted != NULL;
        device.function.afu_id = "aa";
        device.function.bitstream = cases[i].granted;
        pool_plan(&pool_of_v2, 1, &slot, 1);

        struct pool_census census = pool_census(&pool_of_v2, &slot, 1);
        if (census.members != cases[i].members || census.ready != cases[i].ready)
            fail_msg("case %zu: %zu members, %zu ready", i, census.members, census.ready);
    }
}

static void test_a_pool_leaves_the_last_card_with_an_earlier_id_of_its_bitstream(void **state)
{
    struct device device = loaded_from("old", "v2", "21");
    struct pool_slot slot = { &device, &device, .node = &unlabelled, .loss = LOSS_FOR_GOOD };

    (void)state;
    pool_plan(&pool_of_v2, 1, &slot, 1);
    assert_null(slot.pool);
    assert_true(slot.is_last_card);

    device.pool.name = "pool";
    device.pool.bitstream = "v2";
    pool_plan(&pool_of_v2, 1, &slot, 1);
    assert_ptr_equal(slot.pool, &pool_of_v2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_function_is_lost_only_to_pods_that_could_have_it_there),
        cmocka_unit_test(test_a_pool_is_short_only_if_no_free_device_can_serve_it),
        cmocka_unit_test(test_a_plan_stands_while_its_loads_finish),
        cmocka_unit_test(test_which_devices_a_pool_of_function_p_takes),
        cmocka_unit_test(test_a_pool_keeps_a_member_with_an_earlier_build_of_its_bitstream),
        cmocka_unit_test(test_a_pool_tells_its_bitstream_from_another_with_the_same_id),
        cmocka_unit_test(test_a_pool_leaves_the_last_card_with_an_earlier_id_of_its_bitstream),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
