/* What a verb is made of. Each lives in a file of its own, and only parses, wires and prints. */
#pragma once

#include <kubefpga/base/error.h>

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

struct verb_command {
    char text[320];
};

/* What the user types to run the verb, such as "kubefpga scan" or, through its link, "fpga_tool".
 */
struct verb_command verb_command(const struct verb *verb);

/* These print on standard error, and return EXIT_FAILED and EXIT_USAGE. */
int verb_fail(const struct error *err);
PRINTF_LIKE(2, 3) int verb_usage_error(const struct verb *verb, const char *format, ...);
