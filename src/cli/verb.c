#include "verb.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    HELP_COLUMN = 34,
    /* getopt answers a long flag with this plus the flag's index, which no letter can equal. */
    FIRST_LONG_CODE = 256,
};

static const struct {
    const char *suffix;
    int64_t ms;
} duration_units[] = { { "h", 3600000 }, { "m", 60000 }, { "s", 1000 }, { "ms", 1 } };

struct verb_command {
    char text[320];
};

const char *verb_program_name(void)
{
    bool is_plugin = text_equal(program_invocation_short_name, "kubectl-fpga");

    return is_plugin ? "kubectl fpga" : program_invocation_short_name;
}

/* What the user types, such as "kubefpga scan" or, through its link, "fpga_tool". */
static struct verb_command verb_command(const struct verb *verb)
{
    struct verb_command command = { 0 };

    if (text_equal(verb_program_name(), verb->name))
        TEXT_COPY(command.text, verb->name);
    else
        snprintf(command.text, sizeof command.text, "%s %s", verb_program_name(), verb->name);
    return command;
}

int verb_fail(const struct error *err)
{
    fprintf(stderr, "%s: %s\n", verb_program_name(), err->text);
    return EXIT_FAILED;
}

int verb_usage_error(const struct verb *verb, const char *format, ...)
{
    va_list args;

    fprintf(stderr, "%s: ", verb_command(verb).text);
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fprintf(stderr, "\nRun '%s --help' for its usage.\n", verb_command(verb).text);
    return EXIT_USAGE;
}

static void print_default(const struct flag *flag)
{
    if (flag->text && *flag->text && **flag->text)
        printf(" (default %s)", *flag->text);
    if (flag->enabled && *flag->enabled)
        printf(" (default true)");
    if (flag->number && *flag->number > 0)
        printf(" (default %" PRId64 ")", *flag->number);
    if (flag->duration_ms && *flag->duration_ms > 0) {
        size_t unit = 0;

        while (*flag->duration_ms % duration_units[unit].ms != 0)
            unit++;
        printf(" (default %" PRId64 "%s)", *flag->duration_ms / duration_units[unit].ms,
               duration_units[unit].suffix);
    }
}

static void print_flag(const struct flag *flag)
{
    int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");

    width += printf("--%s %s", flag->name, flag->value_name ? flag->value_name : "");
    printf("%*s%s", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", flag->help);
    print_default(flag);
    puts(flag->required ? " (required)" : "");
}

static void print_help(const struct verb *verb, const struct flag *flags)
{
    printf("%s.\n\nUsage:\n  %s [flags]%s%s\n\nFlags:\n", verb->summary, verb_command(verb).text,
           verb->operands ? " " : "", verb->operands ? verb->operands : "");
    for (const struct flag *flag = flags; flag->name; flag++)
        print_flag(flag);
    print_flag(&(struct flag){ .name = "help", .letter = 'h', .help = "print this help" });

    puts("\nExample:");
    for (const char *line = verb->example; *line;) {
        int length = (int)strcspn(line, "\n");

        printf("  %s%s%.*s\n", verb_command(verb).text, length > 0 ? " " : "", length, line);
        line += length + (line[length] == '\n');
    }
}

/* Reads leading digits, and returns what follows them; NULL if there are none or too many. */
static const char *parse_digits(const char *text, int64_t *number)
{
    char *rest = NULL;

    if (text[0] < '0' || text[0] > '9')
        return NULL;
    errno = 0;
    *number = strtoll(text, &rest, 10);
    return errno ? NULL : rest;
}

/* Adds a number and its unit, such as 1.5s, and returns what follows; else NULL. */
static const char *add_duration_part(const char *text, double *ms)
{
    char *unit_name = NULL;
    double count = strtod(text, &unit_name);
    size_t length = strspn(unit_name, "hms");

    if (unit_name == text || unit_name != text + strspn(text, "0123456789."))
        return NULL;
    for (size_t unit = 0; unit < ARRAY_SIZE(duration_units); unit++) {
        const char *suffix = duration_units[unit].suffix;

        if (length == strlen(suffix) && text_starts_with(unit_name, suffix)) {
            *ms += count * (double)duration_units[unit].ms;
            return unit_name + length;
        }
    }
    return NULL;
}

bool flags_parse_duration(const char *text, int64_t *ms)
{
    const char *rest = text_equal(text, "0") ? "0s" : text;
    double total = 0;

    do
        rest = add_duration_part(rest, &total);
    while (rest && *rest);
    if (!rest || total >= (double)INT64_MAX || (total > 0 && total < 1))
        return false;
    *ms = (int64_t)total;
    return true;
}

static int store(const struct flag *flag, const char *value, struct error *err)
{
    if (flag->text) {
        *flag->text = value;
    } else if (flag->list) {
        if (flag->list->count == ARRAY_SIZE(flag->list->values))
            return error_set(err, "may be given %zu times at most", flag->list->count);
        flag->list->values[flag->list->count++] = value;
    } else if (flag->enabled) {
        if (!text_equal(value, "true") && !text_equal(value, "false"))
            return error_set(err, "takes true or false, not \"%s\"", value);
        *flag->enabled = !text_equal(value, "false");
    } else if (flag->number) {
        if (!text_equal(parse_digits(value, flag->number), ""))
            return error_set(err, "takes a whole number, not \"%s\"", value);
    } else if (!flags_parse_duration(value, flag->duration_ms)) {
        return error_set(err, "takes a duration such as 250ms, 10s or 24h, not \"%s\"", value);
    }
    return 0;
}

/* Returns getopt's table of long flags, which the caller frees, and fills in its letters. */
static struct option *describe_to_getopt(const struct flag *flags, struct buffer *letters)
{
    size_t count = 0;

    while (flags[count].name)
        count++;
    struct option *options = xcalloc(count + 2, sizeof *options);

    buffer_append_text(letters, ":h");
    for (size_t i = 0; i < count; i++) {
        options[i] = (struct option){
            .name = flags[i].name,
            .has_arg = flags[i].enabled ? optional_argument : required_argument,
            .val = FIRST_LONG_CODE + (int)i,
        };
        if (flags[i].letter)
            buffer_printf(letters, "%c%s", flags[i].letter, flags[i].enabled ? "" : ":");
    }
    options[count] = (struct option){ .name = "help", .val = 'h' };
    return options;
}

static const struct flag *find_flag(const struct flag *flags, int code)
{
    if (code >= FIRST_LONG_CODE)
        return &flags[code - FIRST_LONG_CODE];
    while (flags->letter != code)
        flags++;
    return flags;
}

static int parse_format(const struct verb *verb, const struct flag *flag)
{
    static const struct {
        const char *name;
        enum output_format format;
    } formats[] = { { "json", OUTPUT_JSON }, { "yaml", OUTPUT_YAML }, { "wide", OUTPUT_WIDE } };
    AUTO_BUFFER struct buffer choices = { 0 };
    const char *text = *flag->text;

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        if (!(flag->allowed_formats & formats[i].format))
            continue;
        if (text_equal(text, formats[i].name)) {
            *flag->format = formats[i].format;
            return FLAGS_PARSED;
        }
        buffer_printf(&choices, "%s%s", choices.length > 0 ? ", " : "", formats[i].name);
    }
    return verb_usage_error(verb, "unknown output format \"%s\": use one of %s", text,
                            buffer_text(&choices));
}

static int finish_flags(const struct verb *verb, const struct flag *flags)
{
    const struct flag *output = NULL;

    for (const struct flag *flag = flags; flag->name; flag++) {
        bool absent = (flag->text && !*flag->text) || (flag->list && flag->list->count == 0);

        if (flag->required && absent)
            return verb_usage_error(verb, "--%s is required", flag->name);
        if (flag->format && flag->text && !absent)
            output = flag;
    }
    return output ? parse_format(verb, output) : FLAGS_PARSED;
}

static int take_operands(const struct verb *verb, char **values, size_t count,
                         struct operands *operands)
{
    size_t most = operands ? operands->most : 0;

    if (count > most)
        return verb_usage_error(verb, "unexpected argument \"%s\"", values[most]);
    if (!operands)
        return FLAGS_PARSED;
    if (count < operands->least)
        return verb_usage_error(verb, "%s is missing", verb->operands);
    operands->values = values;
    operands->count = count;
    return FLAGS_PARSED;
}

int flags_parse(const struct verb *verb, int argc, char **argv, const struct flag *flags,
                struct operands *operands)
{
    AUTO_BUFFER struct buffer letters = { 0 };
    AUTO_FREE struct option *options = describe_to_getopt(flags, &letters);
    int code;

    while ((code = getopt_long_only(argc, argv, letters.data, options, NULL)) != -1) {
        struct error err = { 0 };

        if (code == 'h') {
            print_help(verb, flags);
            return EXIT_OK;
        }
        if (code == '?')
            return verb_usage_error(verb, "unknown flag %s", argv[optind - 1]);
        if (code == ':')
            return verb_usage_error(verb, "%s needs a value", argv[optind - 1]);

        const struct flag *flag = find_flag(flags, code);
        const char *value = optarg ? optarg : "true"; /* only a switch comes without one */
        /* kubectl takes -o=json, where getopt leaves the sign in the value. */
        if (code < FIRST_LONG_CODE && value[0] == '=')
            value++;
        if (store(flag, value, &err) < 0)
            return verb_usage_error(verb, "--%s %s", flag->name, err.text);
    }

    int status = take_operands(verb, argv + optind, (size_t)(argc - optind), operands);
    return status == FLAGS_PARSED ? finish_flags(verb, flags) : status;
}
