#include <kubefpga/tuning/import.h>

#include <kubefpga/base/text.h>
#include <kubefpga/base/yaml.h>
#include <kubefpga/tuning/tuning.h>

#include <math.h>

/* The fastest so far for one key. A kernel that is tuned in whole sets has only stage 0. */
struct leader {
    struct tuning_entry entry;
    struct {
        char *file; /* NULL until it has a result */
        double time;
        json_t *problem;
    } stages[TUNING_MAX_PARAMETERS];
};

struct tuning_import {
    struct leader *leaders; /* by key */
    size_t count;
    json_t *warnings;
};

/* What one file is about, and its fastest result. */
struct run {
    struct tuning_entry entry;
    size_t stage;
    double time;
};

static const char *const device_fields[] = { "clblast_device_vendor", "clblast_device_type",
                                             "clblast_device_architecture", "clblast_device_name" };

struct tuning_import *tuning_import_new(void)
{
    struct tuning_import *import = xcalloc(1, sizeof *import);

    import->warnings = json_array();
    return import;
}

void tuning_import_free(struct tuning_import *import)
{
    if (!import)
        return;
    for (size_t i = 0; i < import->count; i++) {
        for (size_t stage = 0; stage < TUNING_MAX_PARAMETERS; stage++) {
            free(import->leaders[i].stages[stage].file);
            json_decref(import->leaders[i].stages[stage].problem);
        }
    }
    free(import->leaders);
    json_decref(import->warnings);
    free(import);
}

static int require_text(const json_t *file, const char *field, struct error *err)
{
    if (json_is_string(json_object_get(file, field)))
        return 0;
    return error_set(err, "not the output of a CLBlast tuner: it has no text \"%s\"", field);
}

/* As in xgemm_12, the family may end in the number of a stage. */
static int read_family(const char *text, struct run *run, struct error *err)
{
    AUTO_FREE char *family = xstrdup(text);
    char *suffix = strrchr(family, '_');
    size_t number = 0;

    if (suffix && suffix[1] && strspn(suffix + 1, "0123456789") == strlen(suffix + 1)) {
        number = strtoul(suffix + 1, NULL, 10);
        *suffix = '\0';
    }

    const struct tuning_kernel *kernel = tuning_kernel_of_family(family, err);
    if (!kernel)
        return -1;
    run->entry.values.kernel = kernel;
    if (!kernel->has_stage_for_each_parameter)
        return 0;
    if (number < 1 || number > tuning_kernel_parameter_count(kernel))
        return error_set(err, "kernel_family \"%.64s\" is no stage of %s", text, kernel->name);
    run->stage = number - 1;
    return 0;
}

static int read_heading(const json_t *file, struct run *run, struct error *err)
{
    if (require_text(file, "kernel_family", err) < 0 || require_text(file, "precision", err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(device_fields); i++) {
        if (require_text(file, device_fields[i], err) < 0)
            return -1;
    }
    if (read_family(JSON_TEXT_AT(file, "kernel_family"), run, err) < 0 ||
        tuning_precision_parse(JSON_TEXT_AT(file, "precision"), &run->entry.precision, err) < 0)
        return -1;
    if (json_array_size(JSON_AT(file, "results")) == 0)
        return error_set(err, "it has no results: the tuner found nothing that ran");
    return tuning_device_read(file, device_fields, &run->entry.device, err);
}

static int read_result(const json_t *result, struct run *run, struct error *err)
{
    json_auto_t *parameters = json_copy(JSON_AT(result, "parameters"));
    const json_t *precision = JSON_AT(result, "parameters", "PRECISION");
    const json_t *time = JSON_AT(result, "time");
    struct tuning_values values = { .kernel = run->entry.values.kernel };

    if (!json_is_number(time) || json_number_value(time) < 0)
        return error_set(err, "time must be a number, 0 or more");
    if (precision && json_integer_value(precision) != run->entry.precision)
        return error_set(err, "PRECISION is not the file's precision, %u", run->entry.precision);
    json_object_del(parameters, "PRECISION");
    if ((values.kernel->has_stage_for_each_parameter
             ? tuning_values_read_one(parameters, run->stage, &values, err)
             : tuning_values_read(parameters, &values, err)) < 0)
        return -1;
    if (json_number_value(time) < run->time) {
        run->time = json_number_value(time);
        run->entry.values = values;
    }
    return 0;
}

static int read_run(const struct yaml_object *file, struct run *run, struct error *err)
{
    const json_t *results = JSON_AT(file->value, "results");

    *run = (struct run){ .time = INFINITY };
    if (read_heading(file->value, run, err) < 0)
        return yaml_locate_error(file, NULL, err);
    for (size_t i = 0; i < json_array_size(results); i++) {
        if (read_result(json_array_get(results, i), run, err) < 0) {
            error_wrap(err, "results[%zu]", i);
            return yaml_locate_error(file, json_array_get(results, i), err);
        }
    }
    return 0;
}

/* A new object of the sizes and scalars that the tuner was run with. */
static json_t *problem_of(json_t *file)
{
    json_t *problem = json_object();
    const char *field;
    json_t *value;

    json_object_foreach (file, field, value) {
        if (text_starts_with(field, "arg_"))
            json_object_set(problem, field, value);
    }
    return problem;
}

/* Takes over the text. */
static void add_warning(struct tuning_import *import, char *text)
{
    json_array_append_new(import->warnings, json_string_lossy(text));
    free(text);
}

static void warn_of_unmatched_name(struct tuning_import *import, const char *name,
                                   const json_t *file, const struct tuning_entry *entry)
{
    const char *device = JSON_TEXT_AT(file, "clblast_device_name");

    if (device[0] && strncmp(device, entry->device.name, TUNING_NAME_LENGTH) != 0)
        add_warning(import, xasprintf("%s: CLBlast never matches a name that ends in a space once "
                                      "cut to %d bytes, as \"%s\" does: set device to default",
                                      name, TUNING_NAME_LENGTH, device));
}

/* Finds or adds it. NULL where there is no room. */
static struct leader *leader_for(struct tuning_import *import, const struct tuning_entry *entry)
{
    size_t at = 0;

    while (at < import->count && tuning_entry_compare(&import->leaders[at].entry, entry) < 0)
        at++;
    if (at < import->count && tuning_entry_compare(&import->leaders[at].entry, entry) == 0)
        return &import->leaders[at];
    if (import->count == TUNING_MAX_ENTRIES)
        return NULL;

    struct leader *leaders = xreallocarray(import->leaders, import->count + 1, sizeof *leaders);
    memmove(&leaders[at + 1], &leaders[at], (import->count++ - at) * sizeof *leaders);
    leaders[at] = (struct leader){ .entry = *entry };
    import->leaders = leaders;
    return &leaders[at];
}

static void compete(struct tuning_import *import, struct leader *leader, const struct run *run,
                    const char *name, json_t *file)
{
    __typeof__(leader->stages[0]) *best = &leader->stages[run->stage];
    json_auto_t *problem = problem_of(file);

    if (best->file && !json_equal(problem, best->problem))
        add_warning(import, xasprintf("%s and %s were tuned with different arguments, so the "
                                      "shorter time may not be the better set",
                                      best->file, name));
    if (best->file && best->time <= run->time)
        return;
    free(best->file);
    json_decref(best->problem);
    best->file = xstrdup(name);
    best->problem = STEAL(problem);
    best->time = run->time;
    if (run->entry.values.kernel->has_stage_for_each_parameter)
        leader->entry.values.of[run->stage] = run->entry.values.of[run->stage];
    else
        leader->entry.values = run->entry.values;
}

int tuning_import_add(struct tuning_import *import, const char *name, const char *bytes,
                      size_t length, struct error *err)
{
    AUTO_YAML_OBJECTS struct yaml_objects files = { 0 };

    if (yaml_parse_documents(name, bytes, length, &files, err) < 0)
        return -1;
    if (files.count == 0)
        return error_set(err, "%s is empty", name);
    for (size_t i = 0; i < files.count; i++) {
        struct run run;

        if (read_run(&files.items[i], &run, err) < 0)
            return -1;

        struct leader *leader = leader_for(import, &run.entry);
        if (!leader)
            return error_set(err, "%s: a " TUNING_KIND " holds at most %d entries", name,
                             TUNING_MAX_ENTRIES);
        warn_of_unmatched_name(import, name, files.items[i].value, &run.entry);
        compete(import, leader, &run, name, files.items[i].value);
    }
    return 0;
}

static int check_complete(const struct leader *leader, struct error *err)
{
    const struct tuning_entry *entry = &leader->entry;
    const struct tuning_kernel *kernel = entry->values.kernel;

    if (!kernel->has_stage_for_each_parameter)
        return 0;
    for (size_t i = 0; i < tuning_kernel_parameter_count(kernel); i++) {
        if (!leader->stages[i].file)
            return error_set(
                err, "the parameter %s of %s is missing for \"%s\": add its clblast_%s_%zu_%u.json",
                kernel->parameters[i].name, kernel->name, entry->device.name, kernel->family, i + 1,
                entry->precision);
    }
    return 0;
}

json_t *tuning_import_entries(const struct tuning_import *import, struct error *err)
{
    json_auto_t *entries = json_array();

    for (size_t i = 0; i < import->count; i++) {
        if (check_complete(&import->leaders[i], err) < 0)
            return NULL;
        json_array_append_new(entries, tuning_entry_to_json(&import->leaders[i].entry));
    }
    return STEAL(entries);
}

const json_t *tuning_import_warnings(const struct tuning_import *import)
{
    return import->warnings;
}
