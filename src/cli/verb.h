/*
 * What a verb is made of. Each lives in a file of its own, and only parses, wires and prints.
 * Its flags are one table, which serves both parsing and --help.
 */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/mapping/shell.h>

enum exit_status {
    EXIT_OK = 0,
    EXIT_FAILED = 1, /* also a denial */
    EXIT_USAGE = 2,
};

enum verb_group {
    VERB_GROUP_CLUSTER,
    VERB_GROUP_FILES,
    VERB_GROUP_CARDS,
    VERB_GROUP_DAEMONS,
};

struct verb {
    const char *name; /* one word, or two as in "bitstream info" */
    enum verb_group group;
    const char *summary;  /* one line, without a full stop */
    const char *operands; /* as the usage line shows them; NULL where it takes none */
    const char *example;  /* the arguments after the verb; for several, one a line */
    /* argv[0] is the verb's last word. Returns an exit status. */
    int (*run)(const struct verb *verb, int argc, char **argv);
};

/* Adds a verb to the program. The linker gathers them, so that no list has to be kept. */
#define VERB_REGISTER(variable)                                                                    \
    __attribute__((used,                                                                           \
                   section("kubefpga_verbs"))) static const struct verb *const variable##_entry =  \
        &(variable)

/* The name that the user typed, such as "kubefpga" or "kubectl fpga". */
const char *verb_program_name(void);

/* These print on standard error, and return EXIT_FAILED and EXIT_USAGE. */
int verb_fail(const struct error *err);
PRINTF_LIKE(2, 3) int verb_usage_error(const struct verb *verb, const char *format, ...);

struct flag_list {
    const char *values[256];
    size_t count;
};

/* Bits, so that a verb can name the ones it has. */
enum output_format {
    OUTPUT_TEXT = 1 << 0, /* no -o was given */
    OUTPUT_WIDE = 1 << 1,
    OUTPUT_JSON = 1 << 2,
    OUTPUT_YAML = 1 << 3,
    OUTPUT_DATA = OUTPUT_JSON | OUTPUT_YAML,
};

/* Has exactly one destination. What that holds before parsing is the default. */
struct flag {
    const char *name; /* works after two dashes or one */
    char letter;      /* optional */
    const char *value_name;
    const char *help;
    bool required; /* for text and list */

    const char **text;
    struct flag_list *list; /* may be repeated */
    bool *enabled;          /* --name, or --name=true|false */
    int64_t *number;        /* not negative */
    int64_t *duration_ms;   /* as in 250ms, 10s, 5m or 24h */

    /* For OUTPUT_FLAG, whose text is read into `format` once all flags are parsed. */
    enum output_format *format;
    unsigned allowed_formats;
};

/* A row, as in OUTPUT_FLAG(&format, OUTPUT_DATA, "json or yaml"). */
#define OUTPUT_FLAG(destination, allowed, choices)                                                 \
    {                                                                                              \
        .name = "output", .letter = 'o', .value_name = "FORMAT", .text = &(const char *){ NULL },  \
        .format = (destination), .allowed_formats = (allowed), .help = (choices)                   \
    }

struct operands {
    size_t least;
    size_t most;
    /* Filled by parsing: */
    char **values;
    size_t count;
};

enum {
    FLAGS_PARSED = -1
};

/*
 * `flags` ends with `{ 0 }`; `operands` is NULL where the verb takes none. Returns FLAGS_PARSED,
 * or else has printed help or a usage error and returns the status to exit with.
 */
int flags_parse(const struct verb *verb, int argc, char **argv, const struct flag *flags,
                struct operands *operands);

/* As Go writes one, such as 250ms, 1.5s or 1h30m, down to milliseconds. */
bool flags_parse_duration(const char *text, int64_t *ms);

/* Who may use the names of AMD's device plugin. The webhook and the controller must agree. */
struct shell_flags {
    bool is_on;
    struct flag_list namespaces;
};

static inline struct shell_policy shell_flags_policy(const struct shell_flags *flags)
{
    return (struct shell_policy){ flags->is_on, flags->namespaces.values, flags->namespaces.count };
}

/* The optional parts of the patch, which `webhook` and `mutate` share. */
struct patch_flags {
    bool warm_placement;
    bool claims;
    bool tuning;
    struct shell_flags shells;
};

/* clang-format off */
/* Tuning does nothing until there is a KernelTuning, so it can be on. */
#define PATCH_FLAG_DEFAULTS { .tuning = true }

/* Rows for a flag table. */
#define SHELL_FLAGS(values)                                                                        \
    { .name = "amd-plugin-names", .enabled = &(values)->is_on,                                     \
      .help = "give a whole Alveo card for the amd.com/xilinx_ names of AMD's device plugin" },    \
    { .name = "amd-namespace", .value_name = "NAME", .list = &(values)->namespaces,                \
      .help = "allow those names only in this namespace" }

#define PATCH_FLAGS(values)                                                                        \
    { .name = "warm-placement", .enabled = &(values)->warm_placement,                              \
      .help = "make pods prefer nodes where an idle port holds their function" },                  \
    { .name = "claims", .enabled = &(values)->claims,                                              \
      .help = "turn fpga.intel.com/ names into claims too, for nodes in mode dra" },               \
    SHELL_FLAGS(&(values)->shells),                                                                \
    { .name = "tuning", .enabled = &(values)->tuning,                                              \
      .help = "give containers their KernelTunings in KUBEFPGA_TUNING" }
/* clang-format on */
