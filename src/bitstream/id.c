#include <kubefpga/bitstream/id.h>

#include <kubefpga/base/text.h>

#include <ctype.h>

static int parse(const char *text, char *id, size_t size, const char *lengths, struct error *err)
{
    char digits[BITSTREAM_STORE_ID_SIZE] = "";
    size_t count = 0;

    for (const char *next = text; *next; next++) {
        if (*next == '-')
            continue;
        if (!isxdigit((unsigned char)*next))
            return error_set(err, "\"%.64s\" is not hex: an ID has %s hex digits", text, lengths);
        if (count < size - 1)
            digits[count] = (char)tolower((unsigned char)*next);
        count++;
    }
    if (count != BITSTREAM_ID_SIZE - 1 && count != size - 1)
        return error_set(err, "\"%.64s\" has %zu hex digits, not %s", text, count, lengths);
    text_copy(id, size, digits);
    return 0;
}

int bitstream_id_parse(const char *text, char id[BITSTREAM_ID_SIZE], struct error *err)
{
    return parse(text, id, BITSTREAM_ID_SIZE, "32", err);
}

int bitstream_store_id_parse(const char *text, char id[BITSTREAM_STORE_ID_SIZE], struct error *err)
{
    return parse(text, id, BITSTREAM_STORE_ID_SIZE, "32 or 40", err);
}
