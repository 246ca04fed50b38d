/* What verbs print on standard output: JSON, YAML, and tables like kubectl's. */
#pragma once

#include "verb.h"

#include <kubefpga/base/json.h>

/* Bits, so that a verb can name the ones it has. */
enum output_format {
    OUTPUT_TEXT = 1 << 0, /* no -o was given */
    OUTPUT_WIDE = 1 << 1,
    OUTPUT_JSON = 1 << 2,
    OUTPUT_YAML = 1 << 3,
    OUTPUT_DATA = OUTPUT_JSON | OUTPUT_YAML,
};

/* A row for a flag table, as in OUTPUT_FLAG(&output, "json, yaml or wide"). */
#define OUTPUT_FLAG(destination, choices)                                                          \
    {                                                                                              \
        .name = "output", .letter = 'o', .value_name = "FORMAT", .text = (destination),            \
        .help = (choices)                                                                          \
    }

/*
 * Reads the flag's value, where NULL is OUTPUT_TEXT. Returns FLAGS_PARSED, or else has printed a
 * usage error that lists the `allowed` formats and returns the status to exit with.
 */
int output_parse_format(const struct verb *verb, const char *text, unsigned allowed,
                        enum output_format *format);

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
