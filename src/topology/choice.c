/*
 * Nearness alone settles which candidates must be taken, and which compete for the places left.
 * Those form a tree: NUMA nodes, top switches, switches, cards. For each subtree and each number
 * of devices, a row holds the closest sets: one for each way of covering the wanted functions,
 * since which of those is warmest shows only once the set is whole. Rows are joined up to the root.
 */
#include <kubefpga/topology/choice.h>

enum {
    /* A prime, so that coverings share slots evenly where there are more of them than slots. */
    SLOTS = 257,
    /* Enough for the pairs among CHOICE_MAX_CANDIDATES. */
    BITS_PER_LEVEL = 12,
    MAX_UNITS = 64,
};

struct entry {
    const struct choice_candidate *candidate;
    size_t index; /* in the request */
    bool warm;
    bool forced;
    unsigned use_rank;
    uint64_t units; /* a bit for each wanted unit of the function that it holds */
};

struct set {
    uint64_t members; /* a bit for each entry */
    uint64_t covered; /* a bit for each wanted unit; a function's are set from the lowest up */
    unsigned slot;    /* numbers the covering, modulo SLOTS */
    unsigned use;
};

struct row {
    /* The pairs that share a group, counted for each level; higher levels in higher bits. */
    int64_t closeness;
    struct set *sets;
    size_t count; /* 0 where no set of this size has all the forced entries */
};

struct table {
    struct row rows[CHOICE_MAX_CANDIDATES + 1]; /* by number of devices */
};

struct search {
    const struct entry *entries;
    size_t size;
    /* For each wanted unit: all the units of its function, and what one adds to a slot. */
    uint64_t siblings[MAX_UNITS];
    unsigned stride[MAX_UNITS];
};

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_merit(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;

    return COMPARE(b->candidate->required, a->candidate->required)
               ?: COMPARE(a->candidate->nearness, b->candidate->nearness)
               ?: COMPARE(b->warm, a->warm)
               ?: COMPARE(a->candidate->last_used, b->candidate->last_used)
               ?: COMPARE(a->index, b->index);
}

static int compare_places(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;

    for (int level = TOPOLOGY_PHB; level >= 0; level--) {
        int order = COMPARE(a->candidate->place.groups[level], b->candidate->place.groups[level]);

        if (order != 0)
            return order;
    }
    return COMPARE(a->index, b->index);
}

static bool is_better(const struct set *a, const struct set *b)
{
    if (a->covered != b->covered) {
        int gain = __builtin_popcountll(a->covered) - __builtin_popcountll(b->covered);

        if (gain != 0)
            return gain > 0;
    }
    return a->use != b->use ? a->use < b->use : a->members < b->members;
}

/* Lets the set cover one more unit of the same function as `unit`, if one is still wanted. */
static void cover(const struct search *search, struct set *set, int unit)
{
    uint64_t open = search->siblings[unit] & ~set->covered;

    if (open) {
        set->covered |= open & -open;
        set->slot = (set->slot + search->stride[unit]) % SLOTS;
    }
}

static struct set unite(const struct search *search, struct set a, const struct set *b)
{
    a.members |= b->members;
    a.use += b->use;
    for (uint64_t units = b->covered; units; units &= units - 1)
        cover(search, &a, __builtin_ctzll(units));
    return a;
}

/* `positions` holds, for each slot, one more than the index of the row's set that has it. */
static void add_unions(const struct search *search, const struct row *left, const struct row *right,
                       struct row *row, uint16_t *positions)
{
    for (size_t i = 0; i < left->count; i++) {
        for (size_t j = 0; j < right->count; j++) {
            struct set set = unite(search, left->sets[i], &right->sets[j]);
            uint16_t *position = &positions[set.slot];

            if (*position == 0)
                *position = (uint16_t)++row->count;
            else if (!is_better(&set, &row->sets[*position - 1]))
                continue;
            row->sets[*position - 1] = set;
        }
    }
}

static struct row join_row(const struct search *search, const struct table *left,
                           const struct table *right, size_t size)
{
    struct row row = { .closeness = -1, .sets = xreallocarray(NULL, SLOTS, sizeof *row.sets) };
    uint16_t positions[SLOTS] = { 0 };

    for (size_t taken = 0; taken <= size; taken++) {
        const struct row *a = &left->rows[size - taken];
        const struct row *b = &right->rows[taken];

        if (a->count > 0 && b->count > 0 && a->closeness + b->closeness > row.closeness)
            row.closeness = a->closeness + b->closeness;
    }
    for (size_t taken = 0; taken <= size; taken++) {
        const struct row *a = &left->rows[size - taken];
        const struct row *b = &right->rows[taken];

        if (a->closeness + b->closeness == row.closeness)
            add_unions(search, a, b, &row, positions);
    }
    return row;
}

static void table_release(struct table *table)
{
    for (size_t size = 0; size < ARRAY_SIZE(table->rows); size++)
        free(table->rows[size].sets);
}

/* Releases both tables. */
static struct table join(const struct search *search, struct table *left, struct table *right)
{
    struct table table = { 0 };

    for (size_t size = 0; size <= search->size; size++)
        table.rows[size] = join_row(search, left, right, size);
    table_release(left);
    table_release(right);
    return table;
}

static struct row row_of(struct set set)
{
    struct row row = { .sets = xmalloc(sizeof set), .count = 1 };

    row.sets[0] = set;
    return row;
}

static struct table solve_entry(const struct search *search, size_t position)
{
    const struct entry *entry = &search->entries[position];
    struct set alone = { .members = UINT64_C(1) << position, .use = entry->use_rank };
    struct table table = { 0 };

    if (entry->units)
        cover(search, &alone, __builtin_ctzll(entry->units));
    if (!entry->forced)
        table.rows[0] = row_of((struct set){ 0 });
    table.rows[1] = row_of(alone);
    return table;
}

/* The entries from `first` up to `end` are those within a path of class `path` of each other. */
static struct table solve(const struct search *search, size_t first, size_t end,
                          enum topology_path path)
{
    struct table table = { .rows[0] = row_of((struct set){ 0 }) };

    while (first < end) {
        const struct topology_place *place = &search->entries[first].candidate->place;
        size_t next = first + 1;

        while (next < end &&
               topology_path_between(place, &search->entries[next].candidate->place) < path)
            next++;

        struct table part =
            next == first + 1 ? solve_entry(search, first) : solve(search, first, next, path - 1);

        table = join(search, &table, &part);
        first = next;
    }
    for (size_t size = 2; path < TOPOLOGY_SYS && size <= search->size; size++)
        table.rows[size].closeness += (int64_t)(size * (size - 1) / 2) << (path * BITS_PER_LEVEL);
    return table;
}

/* Gives each function a run of bits: one for each wanted unit that some entry could cover. */
static void number_units(const struct choice_request *request, struct entry *entries, size_t count,
                         struct search *search)
{
    size_t unit = 0;
    unsigned stride = 1;

    for (size_t function = 0; function < request->function_count; function++) {
        size_t first = unit;
        uint64_t units = 0;

        for (size_t i = 0; i < count && unit - first < request->units[function]; i++) {
            if (entries[i].candidate->function == (int)function)
                units |= UINT64_C(1) << unit++;
        }
        for (size_t i = 0; i < count; i++) {
            if (entries[i].candidate->function == (int)function)
                entries[i].units = units;
        }
        for (size_t i = first; i < unit; i++) {
            search->siblings[i] = units;
            search->stride[i] = stride;
        }
        stride = stride * (unit - first + 1) % SLOTS;
    }
}

/* Takes entries in order of merit. Returns how many of them are forced or compete. */
static size_t shortlist(const struct choice_request *request, struct entry *entries)
{
    const struct choice_candidate *last = entries[request->size - 1].candidate;
    size_t count = request->size;

    while (count < request->candidate_count && count < CHOICE_MAX_CANDIDATES && !last->required &&
           entries[count].candidate->nearness == last->nearness)
        count++;
    for (size_t i = 0; i < count; i++) {
        const struct choice_candidate *candidate = entries[i].candidate;

        entries[i].forced = candidate->required || candidate->nearness < last->nearness;
        for (size_t j = 0; j < request->candidate_count; j++)
            entries[i].use_rank += request->candidates[j].last_used < candidate->last_used;
    }
    return count;
}

/* Returns a bit for each chosen entry, after putting the entries in the order of the tree. */
static uint64_t search_best(const struct choice_request *request, struct entry *entries,
                            size_t count)
{
    struct search search = { .entries = entries, .size = request->size };

    qsort(entries, count, sizeof *entries, compare_places);
    number_units(request, entries, count, &search);

    struct table table = solve(&search, 0, count, TOPOLOGY_SYS);
    const struct row *row = &table.rows[request->size];
    struct set best = { 0 };

    for (size_t i = 0; i < row->count; i++) {
        if (i == 0 || is_better(&row->sets[i], &best))
            best = row->sets[i];
    }
    table_release(&table);
    return best.members;
}

bool choice_make(const struct choice_request *request, bool *chosen)
{
    AUTO_FREE struct entry *entries = xcalloc(request->candidate_count + 1, sizeof *entries);
    size_t required = 0;

    for (size_t i = 0; i < request->candidate_count; i++) {
        const struct choice_candidate *candidate = &request->candidates[i];

        entries[i] = (struct entry){ candidate, i, .warm = candidate->function != CHOICE_COLD };
        required += candidate->required;
        chosen[i] = false;
    }
    if (request->size > request->candidate_count || request->size < required)
        return false;
    if (request->size == 0)
        return true;
    qsort(entries, request->candidate_count, sizeof *entries, compare_merit);

    size_t count = shortlist(request, entries);
    bool contested = count > request->size;
    uint64_t members = contested ? search_best(request, entries, count) : 0;

    for (size_t i = 0; i < count; i++)
        chosen[entries[i].index] = !contested || (members >> i & 1);
    return true;
}
