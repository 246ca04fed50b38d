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

/* Replaces jansson's allocator, to speed pick_json() up. Call it before any thread starts. */
void pick_use_arenas(void);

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

/*
 * As pick_json(), for a text that cannot be sent back to its author, such as a stored object.
 * What is not picked may have any depth and any bytes. In what is, bytes that are not UTF-8 and a
 * key's NUL become U+FFFD, the last of two equal keys wins, and unselected items do not count.
 *
 * The caller owns *out, an ordinary value. After a failure it has what came before the fault, and
 * perhaps a stand-in for the value at it.
 */
int pick_json_lenient(const char *text, size_t length, const struct pick_field *fields,
                      json_t **out, struct error *err);
