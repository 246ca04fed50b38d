#include "survey.h"

#include "fleet.h"

#include <kubefpga/base/map.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/bitstream_report.h>

#include <stdatomic.h>
#include <stdio.h>

struct surveying {
    const struct declarations *declared;
    struct map by_function; /* to a struct surveyed_file */
    struct map stores;      /* the set of those that have been added */
};

/* `name` is that of a Bitstream, or NULL for the file that the IDs select. */
static struct surveyed_file *entry_for(struct surveying *surveying, const char *interface_id,
                                       const char *afu_id, const char *name)
{
    const struct steering_file file = steering_file_of(afu_id, name);
    char key[RESOURCE_INTERFACE_ID_SIZE + RESOURCE_AFU_ID_SIZE];

    snprintf(key, sizeof key, "%.32s %.40s", interface_id, file.id);
    struct surveyed_file *entry = map_get(&surveying->by_function, key);
    if (!entry) {
        entry = xcalloc(1, sizeof *entry);
        entry->key = file;
        entry->file = name ? wanted_file_named(surveying->declared, interface_id, name)
                           : wanted_file_of(surveying->declared, interface_id, afu_id);
        map_put(&surveying->by_function, key, entry);
    }
    return entry;
}

static void add_declaration(struct surveying *surveying, const struct declaration *declaration)
{
    const struct rollout rollout = rollout_of(declaration, NULL);

    for (size_t i = 0; i < rollout.count; i++)
        entry_for(surveying, declaration->interface_id, rollout.builds[i].afu_id, NULL);
    if (rollout_is_named(declaration))
        entry_for(surveying, declaration->interface_id, declaration->afu_id, declaration->name);
}

static bool have_same_files(const struct device *a, const struct device *b)
{
    return text_equal(a->interface_id, b->interface_id) &&
           text_equal(a->stored_functions, b->stored_functions) &&
           bitstream_reports_same_files(a->bitstreams, b->bitstreams);
}

static void note_if_present(const char *key, void *value, void *context)
{
    struct surveyed_file *entry = value;
    const struct device *device = context;

    (void)key;
    if (!entry->stored && text_equal(entry->file.interface_id, device->interface_id))
        entry->stored = device_file(device, &entry->file) == FILE_PRESENT;
}

/* Most stores are like many others, and devices share what they have in common. */
static bool is_new_store(struct surveying *surveying, const struct device *device)
{
    char key[3 * (sizeof "0x" + 2 * sizeof(void *))];

    snprintf(key, sizeof key, "%p %p %p", (const void *)device->interface_id,
             (const void *)device->stored_functions, (const void *)device->bitstreams);
    return !map_put(&surveying->stores, key, surveying);
}

static void add_files(struct surveying *surveying, const struct device *device)
{
    json_auto_t *stored = device_list_to_json(device->stored_functions);

    for (size_t i = 0; i < json_array_size(stored); i++)
        entry_for(surveying, device->interface_id, json_text_or_empty(json_array_get(stored, i)),
                  NULL);
    map_each(&surveying->by_function, note_if_present, (void *)device);
}

static void collect(const char *key, void *value, void *context)
{
    struct surveyed_file *entry = value;
    struct survey *survey = context;

    (void)key;
    entry->loaded &= !entry->stored && !entry->file.declared;
    survey->items[survey->count++] = *entry;
}

/* What came from a Bitstream serves no longer than that does. */
static bool holds_undeclared(const struct device *device)
{
    return !device_function_is_blank(device_function(device)) && !device->bitstream.name[0];
}

struct survey survey_of(const struct declarations *declared, const struct fleet_node *nodes,
                        size_t count)
{
    struct surveying surveying = { .declared = declared };
    const struct device *previous = NULL;

    for (size_t i = 0; i < declared->count; i++)
        add_declaration(&surveying, &declared->items[i]);
    for (const struct fleet_node *node = nodes; node < nodes + count; node++) {
        for (size_t i = 0; i < node->count; i++) {
            const struct device *device = node->devices[i];
            const struct device *reporter = device_reporter(device, node->devices, node->count);

            if (!device_state_loads(device_state(device, node->down)))
                continue;
            if (reporter != previous && is_new_store(&surveying, reporter))
                add_files(&surveying, reporter);
            previous = reporter;
            if (holds_undeclared(device))
                entry_for(&surveying, device->interface_id, device_function(device), NULL)->loaded =
                    true;
        }
    }

    struct survey survey = {
        .made = true,
        .items = xcalloc(surveying.by_function.count, sizeof *survey.items),
        .copies = xcalloc(1, sizeof *survey.copies),
    };
    map_each(&surveying.by_function, collect, &survey);
    map_clear(&surveying.by_function, free);
    map_clear(&surveying.stores, NULL);
    return survey;
}

struct survey survey_copy(const struct survey *survey)
{
    if (survey->made)
        atomic_fetch_add(survey->copies, 1);
    return *survey;
}

static int compare_functions(const void *left, const void *right)
{
    const struct surveyed_file *a = left;
    const struct surveyed_file *b = right;

    return strcmp(a->file.interface_id, b->file.interface_id) ?: strcmp(a->key.id, b->key.id);
}

bool survey_equal(const struct survey *a, const struct survey *b)
{
    if (a->made != b->made || a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const struct surveyed_file *left = &a->items[i];
        const struct surveyed_file *right = &b->items[i];

        if (compare_functions(left, right) != 0 || left->stored != right->stored ||
            left->loaded != right->loaded || !wanted_file_equal(&left->file, &right->file))
            return false;
    }
    return true;
}

void survey_release(struct survey *survey)
{
    if (!survey->made || atomic_fetch_sub(survey->copies, 1) > 0)
        return;
    free(survey->copies);
    free(survey->items);
}

struct surveyed_file survey_find(const struct survey *survey, const char *interface_id,
                                 const char *afu_id)
{
    const struct surveyed_file nowhere = { .file = wanted_file_of(NULL, interface_id, afu_id),
                                           .key = steering_file_of(afu_id, NULL) };
    const struct surveyed_file *found =
        survey->count > 0
            ? bsearch(&nowhere, survey->items, survey->count, sizeof nowhere, compare_functions)
            : NULL;

    return found ? *found : nowhere;
}

bool survey_is_affected(const struct device *before, const struct device *after)
{
    return !have_same_files(before, after) ||
           device_state_loads(before->reported_state) !=
               device_state_loads(after->reported_state) ||
           !text_equal(before->node, after->node);
}

static bool counts_as_loaded(const struct survey *survey, const struct device *device)
{
    if (!holds_undeclared(device))
        return false;

    struct surveyed_file found = survey_find(survey, device->interface_id, device_function(device));
    return !found.stored && !found.file.declared;
}

bool survey_minds_load(const struct survey *survey, const struct device *before,
                       const struct device *after)
{
    if (text_equal(device_function(before), device_function(after)) &&
        holds_undeclared(before) == holds_undeclared(after))
        return false;
    return counts_as_loaded(survey, before) || counts_as_loaded(survey, after);
}
