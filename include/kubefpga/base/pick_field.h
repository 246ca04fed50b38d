/* Tables that say which fields of a JSON text are wanted, so that the rest need not be built. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum pick_type {
    PICK_SCALAR, /* a string or a number */
    PICK_OBJECT,
    PICK_LIST, /* of objects; those that nothing selects become null, so positions stay */
    PICK_ANY,  /* the whole value, of whatever type; the only way to a boolean */
    PICK_NONE, /* keeps the key from a later row of the table */
};

/*
 * A table has at most 32 of these, and ends with `{ 0 }`. Its texts have no quote or backslash, and
 * no value prefix is empty.
 */
struct pick_field {
    const char *key;
    size_t key_length;
    bool key_is_prefix;
    enum pick_type type;
    const struct pick_field *fields; /* of the object, or of each item of the list */

    /*
     * Inside a list's item: this scalar selects the item, or this object leads to one that does.
     * A value of the wrong type always selects; with value_prefixes, null and other strings do not.
     */
    bool selects;
    const char *value_prefixes[2];
};

#define PICK_KEY(literal) .key = (literal), .key_length = sizeof(literal) - 1

/* Every key that no earlier row has. */
#define PICK_OTHER_KEYS PICK_KEY(""), .key_is_prefix = true
