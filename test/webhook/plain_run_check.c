/* Holds the vector path against the scalar one, and prints which vector path that was. */
#include "webhook/plain_run.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_LENGTH = 50,
    MAX_OFFSET = 16,
};

/* Tries every byte at one position, with a quote after it and quotes all round the text. */
static int check_position(int offset, int length, int position)
{
    char memory[MAX_OFFSET + MAX_LENGTH + 16];
    char *text = memory + offset;

    memset(memory, '"', sizeof memory);
    memset(text, 'a', (size_t)length);
    text[length] = 'a';
    text[position + 5] = '"';
    for (int byte = 0; byte < 256; byte++) {
        int stops = byte < 0x20 || byte > 0x7f || byte == '"' || byte == '\\';
        int expected = stops ? position : position + 5 < length ? position + 5 : length;

        text[position] = (char)byte;
        if (plain_run(text, text + length) != text + expected ||
            plain_run_scalar(text, text + length) != text + expected) {
            printf("byte %d at %d of %d, offset %d\n", byte, position, length, offset);
            return -1;
        }
    }
    return 0;
}

int main(void)
{
    for (int offset = 0; offset < MAX_OFFSET; offset++) {
        for (int length = 1; length <= MAX_LENGTH; length++) {
            for (int position = 0; position < length; position++) {
                if (check_position(offset, length, position) < 0)
                    return 1;
            }
        }
    }
#ifdef PLAIN_RUN_VECTOR
    puts(PLAIN_RUN_VECTOR);
#endif
    return 0;
}
