#include "output.h"

#include <kubefpga/base/text.h>
#include <kubefpga/tuning/files.h>

struct query {
    const struct tuning_kernel *kernel;
    unsigned precision;
    struct tuning_device device;
    const char *function; /* NULL for any */
};

struct answer {
    size_t objects_searched;
    struct tuning *tuning; /* held; NULL until an entry fits */
    const struct tuning_entry *entry;
    unsigned step;
};

static void answer_release(struct answer *answer)
{
    tuning_release(answer->tuning);
}

/* As at admission, the first name wins where two objects have the same key. */
static void search(struct tuning *tuning, const struct query *query, struct answer *answer)
{
    const struct tuning_entry *entry = tuning_lookup(
        tuning->entries, tuning->entry_count, query->kernel, query->precision, &query->device);

    answer->objects_searched++;
    if (!entry)
        return;

    unsigned step = tuning_entry_step(entry, &query->device);
    if (answer->tuning && (step > answer->step || (step == answer->step &&
                                                   strcmp(tuning->name, answer->tuning->name) > 0)))
        return;
    tuning_release(answer->tuning);
    answer->tuning = tuning_retain(tuning);
    answer->entry = entry;
    answer->step = step;
}

static int search_path(const char *path, const struct query *query, struct answer *answer,
                       struct error *err)
{
    AUTO_YAML_OBJECTS struct yaml_objects objects = { 0 };

    if (yaml_read_manifests(path, &objects, err) < 0)
        return -1;
    for (size_t i = 0; i < objects.count; i++) {
        if (!tuning_files_is_tuning(&objects.items[i]))
            continue;

        AUTO(tuning_release) struct tuning *tuning = tuning_files_read(&objects.items[i], err);
        if (!tuning)
            return -1;
        if (!query->function ||
            text_is_among(query->function, (const char *const *)tuning->functions,
                          tuning->function_count))
            search(tuning, query, answer);
    }
    return 0;
}

static int explain_miss(const struct query *query, const struct answer *answer, struct error *err)
{
    const struct tuning_device *device = &query->device;

    if (answer->objects_searched == 0 && query->function)
        return error_set(err, "no " TUNING_KIND " names the function \"%s\"", query->function);
    if (answer->objects_searched == 0)
        return error_set(err, "the input has no " TUNING_KIND);
    return error_set(err,
                     "no entry for %s in precision %u fits vendor \"%s\", type %s, architecture "
                     "\"%s\", device \"%s\": CLBlast would keep its own values",
                     query->kernel->name, query->precision, device->vendor, device->type,
                     device->architecture, device->name);
}

static void print_table(const struct answer *answer)
{
    static const struct output_column columns[] = {
        { .heading = "NAME" },         { .heading = "STEP" },
        { .heading = "VENDOR" },       { .heading = "TYPE" },
        { .heading = "ARCHITECTURE" }, { .heading = "DEVICE" },
        { .heading = "PARAMETERS" },   { 0 },
    };
    AUTO(output_table_free) struct output_table *table = output_table_new(columns, OUTPUT_TEXT);
    AUTO_BUFFER struct buffer parameters = { 0 };
    const struct tuning_device *device = &answer->entry->device;
    const struct tuning_values *values = &answer->entry->values;

    for (size_t i = 0; i < tuning_kernel_parameter_count(values->kernel); i++)
        buffer_printf(&parameters, "%s%s=%u", i > 0 ? " " : "", values->kernel->parameters[i].name,
                      values->of[i]);
    output_table_cell(table, "%s", answer->tuning->name);
    output_table_cell(table, "%u", answer->step);
    output_table_cell(table, "%s", device->vendor);
    output_table_cell(table, "%s", device->type);
    output_table_cell(table, "%s", device->architecture);
    output_table_cell(table, "%s", device->name);
    output_table_cell(table, "%s", buffer_text(&parameters));
    output_table_print(table);
}

static int look_up(const struct flag_list *paths, const struct query *query,
                   enum output_format format)
{
    __attribute__((cleanup(answer_release))) struct answer answer = { 0 };
    struct error err = { 0 };

    for (size_t i = 0; i < paths->count; i++) {
        if (search_path(paths->values[i], query, &answer, &err) < 0)
            return verb_fail(&err);
    }
    if (!answer.tuning) {
        explain_miss(query, &answer, &err);
        return verb_fail(&err);
    }
    if (format == OUTPUT_TEXT) {
        print_table(&answer);
        return EXIT_OK;
    }

    json_auto_t *parameters = tuning_values_to_json(&answer.entry->values);
    output_print(parameters, format);
    return EXIT_OK;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct flag_list paths = { 0 };
    struct query query = { 0 };
    const char *kernel = NULL, *precision = NULL, *vendor = NULL, *type = NULL, *device = NULL;
    const char *architecture = NULL;
    enum output_format format = OUTPUT_TEXT;
    struct error err = { 0 };
    /* clang-format off */
    const struct flag flags[] = {
        { .name = "filename", .letter = 'f', .value_name = "FILE", .list = &paths, .required = true,
          .help = "KernelTunings: a file, a directory, or - for standard input" },
        { .name = "kernel", .value_name = "NAME", .text = &kernel, .required = true,
          .help = "as in CLBlast's database, such as XgemvFastRot" },
        { .name = "precision", .value_name = "CODE", .text = &precision, .required = true,
          .help = "16, 32, 64, 3232 or 6464" },
        { .name = "vendor", .value_name = "NAME", .text = &vendor, .required = true,
          .help = "as OpenCL or CLBlast gives it" },
        { .name = "type", .value_name = "TYPE", .text = &type, .required = true,
          .help = "CPU, GPU, accelerator or default" },
        { .name = "architecture", .value_name = "NAME", .text = &architecture,
          .help = "of a GPU, such as SM7.5" },
        { .name = "device", .value_name = "NAME", .text = &device, .required = true,
          .help = "as OpenCL or CLBlast gives it" },
        { .name = "function", .value_name = "NAME", .text = &query.function,
          .help = "search only the objects that name this mapping" },
        OUTPUT_FLAG(&format, OUTPUT_DATA, "json or yaml, for the parameters alone"),
        { 0 },
    };
    /* clang-format on */
    int status = flags_parse(verb, argc, argv, flags, NULL);

    if (status != FLAGS_PARSED)
        return status;

    query.kernel = tuning_kernel_named(kernel, &err);
    if (!query.kernel || tuning_precision_parse(precision, &query.precision, &err) < 0 ||
        tuning_device_from_names(vendor, type, architecture ? architecture : "", device,
                                 &query.device, &err) < 0)
        return verb_usage_error(verb, "%s", err.text);
    return look_up(&paths, &query, format);
}

static const struct verb tuning_lookup_verb = {
    .name = "tuning lookup",
    .group = VERB_GROUP_FILES,
    .summary = "Show which parameters of a KernelTuning an OpenCL device gets",
    .example = "-f tuning.yaml --kernel Xgemv --precision 32 --vendor Intel --type accelerator "
               "--device pac_s10",
    .run = run,
};
VERB_REGISTER(tuning_lookup_verb);
