/* Times the choice of 8 devices from 64, and prints Markdown. */
#include <kubefpga/base/memory.h>
#include <kubefpga/topology/choice.h>

#include <stdio.h>
#include <time.h>

enum {
    DEVICES = 64,
    CHOSEN = 8,
    RUNS = 1000,
};

static const struct shape {
    const char *name;
    int group_size[TOPOLOGY_SYS]; /* devices of a card, a switch, a top switch and a NUMA node */
} shapes[] = {
    { "2 NUMA nodes, 8 switches of 8 cards", { 1, 8, 8, 32 } },
    { "2 NUMA nodes, 4 top switches, 32 switches of 2", { 1, 2, 16, 32 } },
    { "4 NUMA nodes, 16 cards of 4 ports", { 4, 4, 4, 16 } },
    { "No switch, so that every set is equally close", { 1, 1, 1, 64 } },
};

/* The processor time of this thread, which other load on the machine does not lengthen. */
static double thread_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double time_choice(const struct shape *shape, int function_count, unsigned seed)
{
    struct choice_candidate candidates[DEVICES] = { 0 };
    size_t units[CHOSEN] = { 0 };
    const struct choice_request request = { candidates, DEVICES, CHOSEN, units, function_count };
    bool chosen[DEVICES];

    for (int i = 0; i < CHOSEN; i++)
        units[i % function_count]++;
    for (int i = 0; i < DEVICES; i++) {
        for (int level = 0; level < TOPOLOGY_SYS; level++)
            candidates[i].place.groups[level] = i / shape->group_size[level];
        candidates[i].function = rand_r(&seed) % (function_count + 1) - 1;
        candidates[i].last_used = rand_r(&seed);
    }

    double start = thread_ms();

    if (!choice_make(&request, chosen))
        abort();
    return thread_ms() - start;
}

static int compare_times(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;

    return (a > b) - (a < b);
}

static void print_row(const struct shape *shape, int function_count)
{
    double times[RUNS];

    for (unsigned run = 0; run < RUNS; run++)
        times[run] = time_choice(shape, function_count, run);
    qsort(times, RUNS, sizeof times[0], compare_times);
    printf("|%s|%d|%.2f|%.2f|\n", shape->name, function_count, times[RUNS / 2], times[RUNS - 1]);
}

int main(void)
{
    printf("|%d devices of %d|Functions|Median, ms|Slowest of %d, ms|\n|-|-|-|-|\n", CHOSEN,
           DEVICES, RUNS);
    for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
        print_row(&shapes[i], 1);
        print_row(&shapes[i], CHOSEN);
    }
    return 0;
}
