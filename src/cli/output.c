#include "output.h"

#include <kubefpga/base/text.h>
#include <kubefpga/base/yaml.h>

#include <float.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
    COLUMN_GAP = 3
};

struct cell {
    char *text;
    enum output_colour colour;
};

struct output_table {
    const struct output_column *columns;
    size_t column_count;
    bool wide;
    struct cell *cells; /* row by row, from the headings on */
    size_t cell_count;
};

/* jansson's default of 17 digits would print 0.1 as 0.10000000000000001. */
static void print_json(const json_t *value)
{
    const size_t flags = JSON_INDENT(4) | JSON_ENCODE_ANY;
    AUTO_FREE char *brief = json_dumps(value, flags | JSON_REAL_PRECISION(DBL_DIG));
    json_auto_t *reread = json_loads(brief, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

    if (brief && json_equal(value, reread))
        fputs(brief, stdout);
    else
        json_dumpf(value, stdout, flags);
    putchar('\n');
}

void output_print(const json_t *value, enum output_format format)
{
    AUTO_BUFFER struct buffer yaml = { 0 };

    if (format == OUTPUT_JSON) {
        print_json(value);
        return;
    }
    yaml_write(value, &yaml);
    fputs(buffer_text(&yaml), stdout);
}

const char *output_colour(enum output_colour colour)
{
    static const char *const sequences[] = {
        [OUTPUT_PLAIN] = "\033[0m",  [OUTPUT_BOLD] = "\033[1m",    [OUTPUT_RED] = "\033[31m",
        [OUTPUT_GREEN] = "\033[32m", [OUTPUT_YELLOW] = "\033[33m",
    };
    const char *no_colour = getenv("NO_COLOR");

    if (!isatty(STDOUT_FILENO) || (no_colour && no_colour[0]) || text_equal(getenv("TERM"), "dumb"))
        return "";
    return sequences[colour];
}

void output_disarm(char *text)
{
    for (; *text; text++) {
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            *text = ' ';
    }
}

struct output_table *output_table_new(const struct output_column *columns,
                                      enum output_format format)
{
    struct output_table *table = xcalloc(1, sizeof *table);

    table->columns = columns;
    table->wide = format == OUTPUT_WIDE;
    for (; columns[table->column_count].heading; table->column_count++)
        output_table_cell(table, "%s", columns[table->column_count].heading);
    return table;
}

void output_table_free(struct output_table *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < table->cell_count; i++)
        free(table->cells[i].text);
    free(table->cells);
    free(table);
}

void output_table_cell(struct output_table *table, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    output_disarm(text);
    table->cells = xreallocarray(table->cells, table->cell_count + 1, sizeof *table->cells);
    table->cells[table->cell_count++] = (struct cell){ .text = xstrdup(text[0] ? text : "<none>") };
}

void output_table_colour(struct output_table *table, enum output_colour colour)
{
    table->cells[table->cell_count - 1].colour = colour;
}

static size_t count_characters(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += ((unsigned char)*text & 0xc0) != 0x80;
    return count;
}

static void print_cell(const struct cell *cell)
{
    if (cell->colour == OUTPUT_PLAIN)
        fputs(cell->text, stdout);
    else
        printf("%s%s%s", output_colour(cell->colour), cell->text, output_colour(OUTPUT_PLAIN));
}

void output_table_print(const struct output_table *table)
{
    AUTO_FREE size_t *widths = xcalloc(table->column_count, sizeof *widths);
    size_t padding = 0; /* owed by the previous cell, so that no line ends in spaces */

    for (size_t i = 0; i < table->cell_count; i++) {
        size_t width = count_characters(table->cells[i].text);

        if (width > widths[i % table->column_count])
            widths[i % table->column_count] = width;
    }
    for (size_t i = 0; i < table->cell_count; i++) {
        size_t column = i % table->column_count;

        if (table->wide || !table->columns[column].wide) {
            printf("%*s", (int)padding, "");
            print_cell(&table->cells[i]);
            padding = widths[column] - count_characters(table->cells[i].text) + COLUMN_GAP;
        }
        if (column == table->column_count - 1) {
            putchar('\n');
            padding = 0;
        }
    }
}
