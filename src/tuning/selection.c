#include <kubefpga/tuning/tuning.h>

#include <kubefpga/base/text.h>

/* Where a merge has got to in one object's entries. */
struct cursor {
    const struct tuning *tuning;
    size_t index;
};

void tuning_selection_add(struct tuning_selection *selection, struct tuning *tuning)
{
    struct tuning **items = selection->items;
    size_t at = 0;

    while (at < selection->count && strcmp(items[at]->name, tuning->name) < 0)
        at++;
    if (at < selection->count && text_equal(items[at]->name, tuning->name))
        return;
    if (selection->count == TUNING_MAX_SELECTED) {
        selection->overflowed = true;
        return;
    }
    memmove(&items[at + 1], &items[at], (selection->count++ - at) * sizeof(struct tuning *));
    items[at] = tuning_retain(tuning);
}

void tuning_selection_release(struct tuning_selection *selection)
{
    while (selection->count > 0)
        tuning_release(selection->items[--selection->count]);
    selection->overflowed = false;
}

/* NULL at the end. */
static const struct tuning_entry *entry_at(const struct cursor *cursor)
{
    return cursor->index < cursor->tuning->entry_count ? &cursor->tuning->entries[cursor->index]
                                                       : NULL;
}

/* The first cursor that is at the lowest key, or NULL once all are at their ends. */
static const struct cursor *find_lowest(const struct cursor *cursors, size_t count)
{
    const struct cursor *lowest = NULL;

    for (size_t i = 0; i < count; i++) {
        const struct tuning_entry *entry = entry_at(&cursors[i]);

        if (entry && (!lowest || tuning_entry_compare(entry, entry_at(lowest)) < 0))
            lowest = &cursors[i];
    }
    return lowest;
}

static void pass_key(struct cursor *cursors, size_t count, struct cursor winner,
                     struct tuning_collision *collision)
{
    const struct tuning_entry *taken = entry_at(&winner);

    for (size_t i = 0; i < count; i++) {
        const struct tuning_entry *entry = entry_at(&cursors[i]);

        if (!entry || tuning_entry_compare(entry, taken) != 0)
            continue;
        if (!collision->winner &&
            memcmp(entry->values.of, taken->values.of, sizeof taken->values.of) != 0)
            *collision = (struct tuning_collision){ winner.tuning, cursors[i].tuning, taken };
        cursors[i].index++;
    }
}

const struct buffer *tuning_selection_text(const struct tuning_selection *selection,
                                           struct buffer *scratch,
                                           struct tuning_collision *collision)
{
    struct cursor cursors[TUNING_MAX_SELECTED] = { 0 };

    *collision = (struct tuning_collision){ 0 };
    if (selection->count == 1)
        return &selection->items[0]->text;
    for (size_t i = 0; i < selection->count; i++)
        cursors[i].tuning = selection->items[i];

    while (scratch->length <= TUNING_MAX_TEXT_SIZE) {
        const struct cursor *lowest = find_lowest(cursors, selection->count);

        if (!lowest)
            break;

        /* A comma or the closing bracket stands between an entry and the next start. */
        const size_t *start = &lowest->tuning->starts[lowest->index];
        buffer_append_text(scratch, scratch->length == 0 ? "[" : ",");
        buffer_append(scratch, lowest->tuning->text.data + start[0], start[1] - start[0] - 1);
        pass_key(cursors, selection->count, *lowest, collision);
    }
    if (scratch->length > 0)
        buffer_append_text(scratch, "]");
    return scratch;
}
