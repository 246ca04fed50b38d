/*
 * Picks a few fields out of a large JSON text, and only checks the syntax of the rest.
 *
 * The result has the layout of the text, so code that reads a whole tree reads it too. A value
 * that does not have its field's type, or that jansson cannot hold, becomes `false`, which leaves
 * the complaint to that code.
 */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/base/pick_field.h>

#include <jansson.h>

enum {
    PICK_MAX_VALUES = 50000 /* bounds the memory that one text can take */
};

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
