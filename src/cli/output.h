/* What verbs print on standard output: JSON, YAML, and tables like kubectl's. */
#pragma once

#include "verb.h"

#include <kubefpga/base/json.h>

/* Prints JSON for OUTPUT_JSON, and YAML for any other format. */
void output_print(const json_t *value, enum output_format format);

enum output_colour {
    OUTPUT_PLAIN,
    OUTPUT_BOLD,
    OUTPUT_RED,
    OUTPUT_GREEN,
    OUTPUT_YELLOW,
};

/* The escape sequence that switches to a colour; "" off a terminal, or with $NO_COLOR set. */
const char *output_colour(enum output_colour colour);

/* Blanks control characters, so that a cluster's text breaks no line and steers no terminal. */
void output_disarm(char *text);

struct output_column {
    const char *heading; /* in capitals */
    bool wide;           /* shown only with -o wide */
};

struct output_table;

/* `columns` ends with `{ 0 }`, and must outlive the table. */
struct output_table *output_table_new(const struct output_column *columns,
                                      enum output_format format);
void output_table_free(struct output_table *table);
DEFINE_CLEANUP(struct output_table *, output_table_free)

/* Adds the next cell, row by row, for wide columns too. An empty one shows as <none>. */
PRINTF_LIKE(2, 3) void output_table_cell(struct output_table *table, const char *format, ...);

/* Colours the cell that was added last. */
void output_table_colour(struct output_table *table, enum output_colour colour);

void output_table_print(const struct output_table *table);
