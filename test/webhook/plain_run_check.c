/* Holds the vector path against the scalar one, and prints which vector path that was. */
#include "base/plain_run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_LENGTH = 200,
    MARGIN = 16,
};

static int check_from(const char *text, int length, int start)
{
    const char *end = text + length;
    struct stops stops = stops_from(text + start, end);

    for (const char *at = text + start; at <= end; at++) {
        const char *expected = plain_run_scalar(at, end);

        if (plain_run_short(at, end) != expected || stops_take(&stops) != expected) {
            printf("at %td, from %d of %d bytes\n", at - text, start, length);
            return -1;
        }
        at = expected;
    }
    return 0;
}

static int check_byte_at(int position, int byte)
{
    char text[MAX_LENGTH];
    const char *end = text + sizeof text;
    int is_stop = byte < 0x20 || byte > 0x7f || byte == '"' || byte == '\\';
    const char *expected = is_stop ? text + position : end;

    memset(text, 'a', sizeof text);
    text[position] = (char)byte;
    if (plain_run_scalar(text, end) == expected && check_from(text, MAX_LENGTH, 0) == 0)
        return 0;
    printf("byte %d at %d\n", byte, position);
    return -1;
}

/* A stop lies a little past the end, where it must not be found. */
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
            if (check_byte_at(i, byte) < 0)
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
