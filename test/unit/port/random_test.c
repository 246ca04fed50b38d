/*
 * Drives the port core with seeded random events, crashes and lost state files among them. After
 * each, the world checks what docs/security.md says always holds. KUBEFPGA_FIRST_SEED picks other
 * runs.
 */
#include "world.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    RUNS = 200,
    STEPS_IN_A_RUN = 5000,
};

static void a_million_steps_break_no_rule(void **state)
{
    uint64_t first_seed = strtoull(getenv("KUBEFPGA_FIRST_SEED") ?: "1", NULL, 10);
    static struct world world;
    struct world_counts counts = { 0 };

    (void)state;
    for (uint64_t seed = first_seed; seed < first_seed + RUNS; seed++) {
        world_begin(&world, seed, &counts);
        for (int step = 0; step < STEPS_IN_A_RUN; step++)
            world_step(&world);
        world_end(&world);
    }
    print_message("%ld starts, %ld loads (%ld for pools), %ld renames, %ld crashes (%ld lost the "
                  "state), %ld refused events\n",
                  counts.starts, counts.loads, counts.pool_loads, counts.renames, counts.crashes,
                  counts.losses, counts.refused_events);
    print_message("%ld clearings, %ld releases, %ld cards passed on uncleared\n", counts.clearings,
                  counts.releases, counts.cards_passed_on);
    print_message("%ld cordons, %ld ports failed under a pod\n", counts.cordons, counts.harms);
    print_message("%ld resets, %ld cards given up, %ld trials\n", counts.resets,
                  counts.cards_given_up, counts.trials);
    print_message("%ld reads of a hidden function\n", counts.hidden_reads);
    print_message("%ld claims prepared, %ld passed to a further pod\n", counts.claims_prepared,
                  counts.claims_passed_on);

    /* A core that let nothing happen would break no rule either. */
    assert_true(counts.starts > 1500 && counts.loads > 1000 && counts.pool_loads > 200);
    assert_true(counts.renames > 1000 && counts.losses > 500);
    assert_true(counts.clearings > 200 && counts.releases > 200 && counts.cards_passed_on > 50);
    assert_true(counts.resets > 100 && counts.cards_given_up > 0);
    assert_true(counts.cordons > 100 && counts.harms > 20 && counts.trials > 50);
    assert_true(counts.hidden_reads > 300);
    assert_true(counts.claims_prepared > 300 && counts.claims_passed_on > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_million_steps_break_no_rule) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
