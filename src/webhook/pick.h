/*
 * Picks a few fields out of a large JSON text, and only checks the syntax of the rest.
 *
 * The result has the layout of the text, so code that reads a whole tree reads it too. A value
 * that does not have its field's type, or that jansson cannot hold, becomes `false`, which leaves
 * the complaint to that code.
 */
#pragma once

#include <kubefpga/base/error.h>

#include <jansson.h>

enum {
    PICK_MAX_VALUES = 50000 /* bounds the memory that one text can take */
};

enum pick_type {
    PICK_SCALAR, /* a string or a number */
    PICK_OBJECT,
    PICK_LIST, /* of objects; those that nothing selects become null, so positions stay */
};

/* A table has at most 32 of these, and ends with `{ 0 }`. */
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

/* Start from `{ 0 }`. */
struct picked {
    const json_t *root;
    struct arena *arena; /* private */
};

/*
 * text[length] must be NUL. Fails on bad syntax, on a picked key that is there twice or holds a
 * NUL, and on more than PICK_MAX_VALUES. `out` keeps no pointer into the text.
 */
int pick_json(const char *text, size_t length, const struct pick_field *fields, struct picked *out,
              struct error *err);

void picked_release(struct picked *picked);
