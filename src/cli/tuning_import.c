#include "output.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/yaml.h>
#include <kubefpga/tuning/import.h>
#include <kubefpga/tuning/tuning.h>

#include <stdio.h>

struct settings {
    const char *name;
    const char *namespace;
    struct flag_list functions;
    struct operands files;
    enum output_format format;
};

static int add_file(struct tuning_import *import, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer contents = { 0 };

    if (file_read_input(path, YAML_MAX_FILE_BYTES, &contents, err) < 0)
        return -1;
    return tuning_import_add(import, file_input_name(path), buffer_text(&contents), contents.length,
                             err);
}

/* Takes over the entries. */
static json_t *make_object(const struct settings *settings, json_t *entries)
{
    json_t *functions = json_array();

    for (size_t i = 0; i < settings->functions.count; i++)
        json_array_append_new(functions, json_string_lossy(settings->functions.values[i]));
    return json_pack("{s:s, s:s, s:{s:o, s:o*}, s:{s:o, s:o}}", "apiVersion", TUNING_API_VERSION,
                     "kind", TUNING_KIND, "metadata", "name", json_string_lossy(settings->name),
                     "namespace",
                     settings->namespace ? json_string_lossy(settings->namespace) : NULL, "spec",
                     "functions", functions, "entries", entries);
}

static void print_warnings(const json_t *warnings, const struct tuning *tuning)
{
    for (size_t i = 0; i < json_array_size(warnings); i++)
        fprintf(stderr, "%s: warning: %s\n", verb_program_name(),
                json_text_or_empty(json_array_get(warnings, i)));
    if (tuning->text.length > TUNING_MAX_TEXT_SIZE)
        fprintf(stderr,
                "%s: warning: the entries take %zu bytes, and a container gets at most %d\n",
                verb_program_name(), tuning->text.length, TUNING_MAX_TEXT_SIZE);
}

static int import_files(const struct verb *verb, const struct settings *settings)
{
    AUTO(tuning_import_free) struct tuning_import *import = tuning_import_new();
    struct error err = { 0 };

    for (size_t i = 0; i < settings->files.count; i++) {
        if (add_file(import, settings->files.values[i], &err) < 0)
            return verb_fail(&err);
    }

    json_t *entries = tuning_import_entries(import, &err);
    if (!entries)
        return verb_fail(&err);

    json_auto_t *object = make_object(settings, entries);
    AUTO(tuning_release) struct tuning *tuning = tuning_from_json(object, NULL);

    /* The entries have been checked, so only the flags can be at fault. */
    if (tuning->problem)
        return verb_usage_error(verb, "bad --name or --function: %s", tuning->problem);
    print_warnings(tuning_import_warnings(import), tuning);
    output_print(object, settings->format);
    return EXIT_OK;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct settings settings = { .files = { .least = 1, .most = SIZE_MAX }, .format = OUTPUT_YAML };
    /* clang-format off */
    const struct flag flags[] = {
        { .name = "name", .value_name = "NAME", .text = &settings.name, .required = true,
          .help = "of the KernelTuning" },
        { .name = "function", .value_name = "NAME", .list = &settings.functions, .required = true,
          .help = "a mapping whose containers get the entries" },
        { .name = "namespace", .letter = 'n', .value_name = "NAME", .text = &settings.namespace,
          .help = "to write into the object" },
        OUTPUT_FLAG(&settings.format, OUTPUT_DATA, "yaml (the default) or json"),
        { 0 },
    };
    /* clang-format on */
    int status = flags_parse(verb, argc, argv, flags, &settings.files);

    return status == FLAGS_PARSED ? import_files(verb, &settings) : status;
}

static const struct verb tuning_import_verb = {
    .name = "tuning import",
    .group = VERB_GROUP_FILES,
    .summary = "Make a KernelTuning from the JSON files of CLBlast's tuners",
    .operands = "FILE...",
    .example = "--name gemv --function matrix-mult clblast_*.json",
    .run = run,
};
VERB_REGISTER(tuning_import_verb);
