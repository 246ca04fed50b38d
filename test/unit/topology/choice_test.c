#include <kubefpga/base/memory.h>
#include <kubefpga/topology/choice.h>

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum {
    MAX_CANDIDATES = 100,
    COLD = CHOICE_COLD,
};

/* A port of a card, below a switch, a top switch and a NUMA node. */
#define AT(node, top, below, card) .place = { { (card), (below), (top), (node) } }

static const struct choice_case {
    const char *name;
    size_t size;
    size_t units[2];
    const char *chosen; /* a letter for each candidate: x for chosen */
    struct choice_candidate candidates[4];
} cases[] = {
    { "without topology, a warm device wins over a less used one",
      1,
      { 1 },
      "-x",
      { { .function = COLD }, { .function = 0, .last_used = 9 } } },
    { "among cold devices, the least recently used wins",
      1,
      { 1 },
      "-x-",
      { { .function = COLD, .last_used = INT64_MAX },
        { .function = COLD, .last_used = INT64_MIN },
        { .function = COLD } } },
    { "a second holder of one function saves no load",
      2,
      { 1, 1 },
      "x-x",
      { { .function = 0 }, { .function = 0, .last_used = 1 }, { .function = 1, .last_used = 2 } } },
    { "a cold pair on one switch wins over a warm pair apart",
      2,
      { 2 },
      "-xx-",
      { { AT(0, 1, 1, 1), .function = 0 },
        { AT(0, 1, 2, 2), .function = COLD },
        { AT(0, 1, 2, 3), .function = COLD },
        { AT(0, 1, 3, 4), .function = 0 } } },
    { "nearness wins over closeness",
      2,
      { 0 },
      "x--x",
      { { AT(0, 1, 1, 1), .nearness = TOPOLOGY_PIX },
        { AT(0, 2, 2, 2), .nearness = TOPOLOGY_PHB },
        { AT(0, 2, 2, 3), .nearness = TOPOLOGY_PHB },
        { AT(1, 3, 3, 4), .nearness = TOPOLOGY_PXB } } },
    { "a required device draws its neighbour",
      2,
      { 0 },
      "--xx",
      { { AT(0, 1, 1, 1) },
        { AT(0, 1, 1, 2) },
        { AT(1, 2, 2, 3) },
        { AT(1, 3, 3, 4), .required = true } } },
    { "nothing is asked for", 0, { 0 }, "--", { { .function = COLD }, { .function = COLD } } },
};

static void known_choices(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct choice_case *c = &cases[i];
        const struct choice_request request = { c->candidates, strlen(c->chosen), c->size, c->units,
                                                ARRAY_SIZE(c->units) };
        bool chosen[ARRAY_SIZE(c->candidates)];

        assert_true(choice_make(&request, chosen));
        for (size_t j = 0; j < request.candidate_count; j++) {
            if (chosen[j] != (c->chosen[j] == 'x'))
                fail_msg("%s: candidate %zu", c->name, j);
        }
    }
}

static void impossible_requests_choose_nothing(void **state)
{
    const struct choice_candidate both[] = { { .required = true }, { .required = true } };
    bool chosen[] = { true, true };

    (void)state;
    assert_false(choice_make(&(struct choice_request){ both, 2, .size = 3 }, chosen));
    assert_false(choice_make(&(struct choice_request){ both, 2, .size = 1 }, chosen));
    assert_false(chosen[0] || chosen[1]);
}

struct problem {
    struct choice_request request;
    struct choice_candidate candidates[MAX_CANDIDATES];
    size_t units[MAX_CANDIDATES];
};

static int below(unsigned *seed, size_t limit)
{
    return (int)((size_t)rand_r(seed) % limit);
}

static void generate(unsigned *seed, size_t count, size_t size, struct problem *problem)
{
    size_t function_count = 1 + (size_t)below(seed, size);
    size_t classes = 1 + (size_t)below(seed, 3);
    size_t required = below(seed, 3) == 0 ? (size_t)below(seed, size + 1) : 0;
    size_t fan_out[TOPOLOGY_SYS];

    *problem = (struct problem){
        .request = { problem->candidates, count, size, problem->units, function_count },
    };
    for (size_t level = 0; level < ARRAY_SIZE(fan_out); level++)
        fan_out[level] = below(seed, 4) == 0 ? 100 : 1 + (size_t)below(seed, 3);
    for (size_t i = 0; i < size; i++)
        problem->units[below(seed, function_count)]++;
    for (size_t i = 0; i < count; i++) {
        struct choice_candidate *candidate = &problem->candidates[i];

        for (size_t level = 0; level < ARRAY_SIZE(fan_out); level++)
            candidate->place.groups[level] = below(seed, fan_out[level]);
        candidate->nearness = TOPOLOGY_PIX + below(seed, classes);
        candidate->function = below(seed, function_count + 1) - 1;
        candidate->last_used = below(seed, 20);
    }
    for (size_t i = 0; i < required; i++)
        problem->candidates[below(seed, count)].required = true;
}

/* The ranking as the header states it: lower is better, and earlier counts for more. */
struct score {
    int terms[2 * (TOPOLOGY_SYS + 1) + 2];
};

enum {
    NEARNESS_TERMS = 0,
    CLOSENESS_TERMS = TOPOLOGY_SYS + 1,
    LOADS_TERM = 2 * CLOSENESS_TERMS,
    USE_TERM,
};

static struct score score_of(const struct choice_request *request, const bool *chosen)
{
    const struct choice_candidate *all = request->candidates;
    size_t held[MAX_CANDIDATES] = { 0 };
    struct score score = { .terms[LOADS_TERM] = (int)request->size };

    for (size_t i = 0; i < request->candidate_count; i++) {
        if (!chosen[i])
            continue;
        score.terms[NEARNESS_TERMS + TOPOLOGY_SYS - all[i].nearness]++;
        if (all[i].function != COLD && held[all[i].function]++ < request->units[all[i].function])
            score.terms[LOADS_TERM]--;
        for (size_t j = 0; j < request->candidate_count; j++) {
            score.terms[USE_TERM] += all[j].last_used < all[i].last_used;
            if (j < i && chosen[j])
                score.terms[CLOSENESS_TERMS + TOPOLOGY_SYS -
                            topology_path_between(&all[i].place, &all[j].place)]++;
        }
    }
    return score;
}

/* Tries every way to choose `left` more from `next` on. Returns the term in which one wins. */
static int find_better(const struct choice_request *request, const struct score *rival,
                       bool *chosen, size_t next, size_t left)
{
    if (left > request->candidate_count - next)
        return -1;
    if (next == request->candidate_count) {
        struct score score = score_of(request, chosen);

        for (int i = 0; i <= USE_TERM; i++) {
            if (score.terms[i] != rival->terms[i])
                return score.terms[i] < rival->terms[i] ? i : -1;
        }
        return -1;
    }

    chosen[next] = true;
    int term = left > 0 ? find_better(request, rival, chosen, next + 1, left - 1) : -1;

    chosen[next] = false;
    if (term >= 0 || request->candidates[next].required)
        return term;
    return find_better(request, rival, chosen, next + 1, left);
}

static struct score choose_validly(const struct choice_request *request)
{
    bool chosen[MAX_CANDIDATES];
    size_t count = 0;

    assert_true(choice_make(request, chosen));
    for (size_t i = 0; i < request->candidate_count; i++) {
        assert_true(chosen[i] || !request->candidates[i].required);
        count += chosen[i];
    }
    assert_int_equal(count, request->size);
    return score_of(request, chosen);
}

static void check_against_brute_force(unsigned trees, size_t least_count, size_t most_count,
                                      size_t most_size)
{
    for (unsigned tree = 0; tree < trees; tree++) {
        unsigned seed = tree;
        size_t count = least_count + (size_t)below(&seed, most_count - least_count + 1);
        size_t size = 1 + (size_t)below(&seed, count < most_size ? count : most_size);
        bool scratch[MAX_CANDIDATES] = { 0 };
        struct problem problem;

        generate(&seed, count, size, &problem);

        struct score score = choose_validly(&problem.request);
        int term = find_better(&problem.request, &score, scratch, 0, size);

        if (term >= 0)
            fail_msg("tree %u, %zu of %zu: another set is better in term %d", tree, size, count,
                     term);
    }
}

static void no_set_is_better_in_small_trees(void **state)
{
    (void)state;
    check_against_brute_force(3000, 1, 14, 8);
}

static void no_set_is_better_in_large_trees(void **state)
{
    (void)state;
    check_against_brute_force(30, 60, CHOICE_MAX_CANDIDATES, 3);
}

/* Of 8 switches with 8 cards each, only one holds all 8 functions. */
static void eight_of_sixty_four(void **state)
{
    static const size_t units[] = { 1, 1, 1, 1, 1, 1, 1, 1 };
    struct choice_candidate candidates[64];
    const struct choice_request request = { candidates, 64, 8, units, 8 };
    bool chosen[64];

    (void)state;
    for (int i = 0; i < 64; i++) {
        int group = i % 8;

        candidates[i] = (struct choice_candidate){
            AT(group / 4, group, group, i),
            .function = i / 8 == group && group != 5 ? (group + 1) % 8 : i / 8,
            .last_used = group,
        };
    }
    assert_true(choice_make(&request, chosen));
    for (int i = 0; i < 64; i++)
        assert_int_equal(chosen[i], i % 8 == 5);
}

static void beyond_the_limits_the_choice_is_valid_and_nearest(void **state)
{
    (void)state;
    for (unsigned tree = 0; tree < 100; tree++) {
        unsigned seed = tree;
        size_t left = 1 + (size_t)below(&seed, MAX_CANDIDATES);
        int expected[TOPOLOGY_SYS + 1] = { 0 };
        struct problem problem;

        generate(&seed, MAX_CANDIDATES, left, &problem);
        for (int rank = -1; rank <= TOPOLOGY_SYS; rank++) {
            for (size_t i = 0; i < MAX_CANDIDATES && left > 0; i++) {
                const struct choice_candidate *candidate = &problem.candidates[i];

                if (rank == (candidate->required ? -1 : (int)candidate->nearness)) {
                    expected[TOPOLOGY_SYS - candidate->nearness]++;
                    left--;
                }
            }
        }

        struct score score = choose_validly(&problem.request);

        assert_memory_equal(&score.terms[NEARNESS_TERMS], expected, sizeof expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_choices),
        cmocka_unit_test(impossible_requests_choose_nothing),
        cmocka_unit_test(no_set_is_better_in_small_trees),
        cmocka_unit_test(no_set_is_better_in_large_trees),
        cmocka_unit_test(eight_of_sixty_four),
        cmocka_unit_test(beyond_the_limits_the_choice_is_valid_and_nearest),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
