#include <kubefpga/tuning/tuning.h>

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <stdatomic.h>
#include <sys/param.h>

enum {
    MAX_NAME_LENGTH = 253 /* of any Kubernetes object */
};

#define NAME_RULE "lower-case letters, digits, - and ."

/* Where a merge has got to in one object's entries. */
struct cursor {
    const struct tuning *tuning;
    size_t index;
};

static bool is_object_name(const json_t *value)
{
    size_t length = json_string_length(value);

    return length > 0 && length <= MAX_NAME_LENGTH &&
           strspn(json_string_value(value), "abcdefghijklmnopqrstuvwxyz0123456789-.") == length;
}

static int check_list(const json_t *list, const char *field, size_t most, struct error *err)
{
    if (json_array_size(list) == 0 || json_array_size(list) > most)
        return error_set(err, "spec.%s must be a list of 1 to %zu items", field, most);
    return 0;
}

static int read_functions(struct tuning *tuning, const json_t *list, const json_t **blamed,
                          struct error *err)
{
    *blamed = list;
    if (check_list(list, "functions", TUNING_MAX_FUNCTIONS, err) < 0)
        return -1;
    tuning->functions = xcalloc(json_array_size(list), sizeof *tuning->functions);
    for (size_t i = 0; i < json_array_size(list); i++) {
        *blamed = json_array_get(list, i);
        if (!is_object_name(*blamed))
            return error_set(err,
                             "spec.functions[%zu] must be the name of a mapping, without "
                             "fpga.intel.com/: text of " NAME_RULE,
                             i);
        tuning->functions[tuning->function_count++] = xstrdup(json_string_value(*blamed));
    }
    return 0;
}

static int compare_entries(const void *a, const void *b)
{
    return tuning_entry_compare(a, b);
}

static int read_entries(struct tuning *tuning, const json_t *list, const json_t **blamed,
                        struct error *err)
{
    size_t count = json_array_size(list);

    *blamed = list;
    if (check_list(list, "entries", TUNING_MAX_ENTRIES, err) < 0)
        return -1;

    AUTO_FREE struct tuning_entry *entries = xcalloc(count, sizeof *entries);
    for (size_t i = 0; i < count; i++) {
        *blamed = json_array_get(list, i);
        if (tuning_entry_read(*blamed, &entries[i], err) < 0)
            return error_wrap(err, "spec.entries[%zu]", i);
        for (size_t j = 0; j < i; j++) {
            if (tuning_entry_compare(&entries[j], &entries[i]) == 0)
                return error_set(err, "spec.entries[%zu] has the same keys as [%zu]", i, j);
        }
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    tuning->entries = STEAL(entries);
    tuning->entry_count = count;
    return 0;
}

/* Kubelet would expand $(NAME) and shorten $$. JSON has a `$` only in strings, which can escape. */
static int append_without_dollars(const char *json, size_t length, void *out)
{
    for (size_t i = 0; i < length; i++) {
        if (json[i] == '$')
            buffer_append_text(out, "\\u0024");
        else
            buffer_append(out, &json[i], 1);
    }
    return 0;
}

static void write_text(struct tuning *tuning)
{
    tuning->starts = xcalloc(tuning->entry_count + 1, sizeof *tuning->starts);
    for (size_t i = 0; i < tuning->entry_count; i++) {
        json_auto_t *entry = tuning_entry_to_json(&tuning->entries[i]);

        buffer_append_text(&tuning->text, i == 0 ? "[" : ",");
        tuning->starts[i] = tuning->text.length;
        json_dump_callback(entry, append_without_dollars, &tuning->text, JSON_COMPACT);
    }
    buffer_append_text(&tuning->text, "]");
    tuning->starts[tuning->entry_count] = tuning->text.length;
    buffer_append_json_string(&tuning->quoted, tuning->text.data, tuning->text.length);
}

static int read_object(struct tuning *tuning, const json_t *object, const json_t **blamed,
                       struct error *err)
{
    *blamed = JSON_AT(object, "metadata", "name");
    if (!is_object_name(*blamed))
        return error_set(err, "metadata.name must be text of " NAME_RULE);
    if (read_functions(tuning, JSON_AT(object, "spec", "functions"), blamed, err) < 0)
        return -1;
    return read_entries(tuning, JSON_AT(object, "spec", "entries"), blamed, err);
}

static struct tuning *outline_new(const char *name, const char *created, size_t listed_entries)
{
    struct tuning *outline = xcalloc(1, sizeof *outline);

    atomic_init(&outline->references, 1);
    outline->name = xstrdup(name);
    TEXT_COPY(outline->created, created);
    outline->listed_entries = MIN(listed_entries, TUNING_MAX_ENTRIES);
    outline->is_outline = true;
    return outline;
}

struct tuning *tuning_outline_from_json(const json_t *object)
{
    return outline_new(JSON_TEXT_AT(object, "metadata", "name"),
                       JSON_TEXT_AT(object, "metadata", "creationTimestamp"),
                       json_array_size(JSON_AT(object, "spec", "entries")));
}

struct tuning *tuning_outline(const struct tuning *tuning)
{
    return outline_new(tuning->name, tuning->created, tuning->listed_entries);
}

struct tuning *tuning_from_json(const json_t *object, const json_t **blamed)
{
    struct tuning *tuning = tuning_outline_from_json(object);
    struct error problem = { 0 };
    const json_t *unwanted;

    tuning->is_outline = false;
    if (read_object(tuning, object, blamed ? blamed : &unwanted, &problem) < 0)
        tuning->problem = xstrdup(problem.text);
    else
        write_text(tuning);
    return tuning;
}

struct tuning *tuning_retain(struct tuning *tuning)
{
    atomic_fetch_add(&tuning->references, 1);
    return tuning;
}

void tuning_release(struct tuning *tuning)
{
    if (!tuning || atomic_fetch_sub(&tuning->references, 1) > 1)
        return;
    for (size_t i = 0; i < tuning->function_count; i++)
        free(tuning->functions[i]);
    free(tuning->functions);
    free(tuning->name);
    free(tuning->problem);
    free(tuning->entries);
    free(tuning->starts);
    buffer_release(&tuning->text);
    buffer_release(&tuning->quoted);
    free(tuning);
}

bool tuning_share_take(struct tuning_share *share, const struct tuning *tuning)
{
    share->objects++;
    share->entries += tuning->listed_entries;
    return share->objects <= TUNING_SHARE_OBJECTS && share->entries <= TUNING_SHARE_ENTRIES;
}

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
    selection->left_out = 0;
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
