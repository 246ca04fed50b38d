/* Holds the vector code against its rules, byte by byte, and prints which vectors it used. */
#include "base/plain_run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_LENGTH = 200,
    MARGIN = 16,
};

static bool is_ascii_text(char byte)
{
    return (unsigned char)byte >= 0x20 && (unsigned char)byte <= 0x7f;
}

static bool has_right_runs(const char *at, const char *end)
{
    for (const char *run = at; at <= end; at++) {
        if (at < end && is_ascii_text(*at) && *at != '"' && *at != '\\')
            continue;
        if (plain_run_end(run, end) != at)
            return false;
        run = at + 1;
    }
    return true;
}

static bool has_right_stops(const char *start, const char *end)
{
    struct stops stops = stops_from(start, end);

    for (const char *at = start; at < end; at++) {
        bool is_escaped = at > start && at[-1] == '\\';
        bool is_stop = !is_ascii_text(*at) || (is_escaped ? *at != '"' : *at == '"');

        if (is_stop && stops_take(&stops) != at)
            return false;
    }
    return stops_take(&stops) == end;
}

static int check_from(const char *text, int length, int start)
{
    if (has_right_runs(text + start, text + length) && has_right_stops(text + start, text + length))
        return 0;
    printf("from %d of %d bytes\n", start, length);
    return -1;
}

static int check_byte_at(int position, char before, int byte)
{
    char text[MAX_LENGTH];

    memset(text, 'a', sizeof text);
    text[position] = (char)byte;
    if (position > 0)
        text[position - 1] = before;
    if (check_from(text, MAX_LENGTH, 0) == 0)
        return 0;
    printf("byte %d at %d, after %c\n", byte, position, before);
    return -1;
}

/* A quote lies a little past the end, where it must not be found. */
static int check_spacing(int length, int spacing)
{
    char text[MAX_LENGTH + MARGIN];

    memset(text, 'a', sizeof text);
    for (int i = spacing - 1; i < length; i += spacing)
        text[i] = '"';
    text[length + 1] = '"';
    for (int start = 0; start <= length; start++) {
        if (check_from(text, length, start) < 0)
            return -1;
    }
    return 0;
}

int main(void)
{
    for (int i = 0; i < MAX_LENGTH; i++) {
        for (int byte = 0; byte < 256; byte++) {
            if (check_byte_at(i, 'a', byte) < 0 || check_byte_at(i, '\\', byte) < 0)
                return 1;
        }
        for (int spacing = 1; spacing < MAX_LENGTH; spacing += 1 + spacing / 8) {
            if (check_spacing(i, spacing) < 0)
                return 1;
        }
    }
#ifdef PLAIN_RUN_VECTOR
    puts(PLAIN_RUN_VECTOR);
#endif
    return 0;
}
