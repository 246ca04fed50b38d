/*
 * Levenshtein's table has a row for each letter of a mapping's name. The names are sorted, so
 * neighbours share the rows of their common start, and a start that is already too far off rules
 * out every name that has it.
 */
#include "nearest.h"

#include <string.h>
#include <sys/param.h>

enum {
    MAX_COMPARED = 63, /* no resource name is longer, after its prefix */
    MAX_ROWS = 8192,   /* for one search */
};

struct search {
    const struct catalog_view *view;
    const char *name;
    size_t length;
    unsigned char rows[MAX_COMPARED + 1][MAX_COMPARED + 1];
    size_t rows_filled;
};

/* Fills the row below `depth` for one more letter, and returns its least distance. */
static unsigned fill_row(struct search *search, size_t depth, char letter)
{
    const unsigned char *above = search->rows[depth];
    unsigned char *row = search->rows[depth + 1];
    unsigned least = row[0] = (unsigned char)(depth + 1);

    for (size_t i = 0; i < search->length; i++) {
        int replaced = above[i] + (search->name[i] != letter);

        row[i + 1] = (unsigned char)MIN(replaced, MIN(above[i + 1], row[i]) + 1);
        least = MIN(least, row[i + 1]);
    }
    search->rows_filled++;
    return least;
}

/* The position of the first name after `at` that differs from it in the first `length` letters. */
static size_t skip_start(const struct catalog_view *view, size_t at, size_t length)
{
    size_t low = at + 1;
    size_t high = view->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (strncmp(view->mappings[middle]->name, view->mappings[at]->name, length) == 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The nearest whose distance is less than `bound`, or NULL. */
static const struct mapping *search_below(struct search *search, unsigned bound)
{
    const struct catalog_view *view = search->view;
    const struct mapping *nearest = NULL;
    const char *previous = "";

    for (size_t at = 0; at < view->count && search->rows_filled < MAX_ROWS;) {
        const struct mapping *mapping = view->mappings[at];
        size_t length = strnlen(mapping->name, MAX_COMPARED);
        size_t depth = 0;

        while (depth < length && mapping->name[depth] == previous[depth])
            depth++;
        while (depth < length && fill_row(search, depth, mapping->name[depth]) < bound)
            depth++;
        previous = mapping->name;
        if (depth < length) {
            at = skip_start(view, at, depth + 1);
            continue;
        }
        if (search->rows[length][search->length] < bound && catalog_view_is_usable(view, mapping)) {
            bound = search->rows[length][search->length];
            nearest = mapping;
        }
        at++;
    }
    return nearest;
}

static const struct mapping *first_usable(const struct catalog_view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        if (catalog_view_is_usable(view, view->mappings[i]))
            return view->mappings[i];
    }
    return NULL;
}

const struct mapping *nearest_mapping(const struct catalog_view *view, const char *name)
{
    struct search search = { .view = view, .name = name, .length = strnlen(name, MAX_COMPARED) };

    for (size_t i = 0; i <= search.length; i++)
        search.rows[0][i] = (unsigned char)i;
    /* Most mistakes are small, and a tight bound rules out the most. */
    for (unsigned bound = 2; bound <= MAX_COMPARED + 1; bound *= 2) {
        const struct mapping *nearest = search_below(&search, bound);

        if (nearest)
            return nearest;
    }
    return first_usable(view);
}
