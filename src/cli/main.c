/* Finds the verb that the command line names, and runs it. */
#include "cluster.h"

#include <kubefpga/base/text.h>

#include <stdio.h>

/* The bounds of the section that VERB_REGISTER fills, under the names that the linker gives. */
extern const struct verb *const registered_verbs[] __asm__("__start_kubefpga_verbs");
extern const struct verb *const registered_verbs_end[] __asm__("__stop_kubefpga_verbs");

static const char *const group_titles[] = {
    [VERB_GROUP_CLUSTER] = "Against a cluster",
    [VERB_GROUP_FILES] = "Offline",
    [VERB_GROUP_CARDS] = "On a machine with cards",
    [VERB_GROUP_DAEMONS] = "Daemons",
};

static size_t verb_count(void)
{
    return ((uintptr_t)registered_verbs_end - (uintptr_t)registered_verbs) / sizeof(void *);
}

static int compare_verbs(const void *left, const void *right)
{
    const struct verb *a = left;
    const struct verb *b = right;

    return a->group != b->group ? (int)a->group - (int)b->group : strcmp(a->name, b->name);
}

static void print_overview(FILE *out)
{
    size_t count = verb_count();
    AUTO_FREE struct verb *verbs = xcalloc(count, sizeof *verbs);

    for (size_t i = 0; i < count; i++)
        verbs[i] = *registered_verbs[i];
    qsort(verbs, count, sizeof *verbs, compare_verbs);

    fprintf(out, "FPGAs for Kubernetes.\n\nUsage:\n  %s VERB [flags]\n", verb_program_name());
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || verbs[i].group != verbs[i - 1].group)
            fprintf(out, "\n%s:\n", group_titles[verbs[i].group]);
        fprintf(out, "  %-20s %s\n", verbs[i].name, verbs[i].summary);
    }
    fprintf(out, "\nRun '%s VERB --help' for a verb's flags and an example.\n",
            verb_program_name());
}

static const struct verb *find_verb(const char *name)
{
    for (size_t i = 0; i < verb_count(); i++) {
        const struct verb *verb = registered_verbs[i];

        if (verb && text_equal(verb->name, name))
            return verb;
    }
    return NULL;
}

static bool asks_for_help(const char *word)
{
    return TEXT_IS_ONE_OF(word, "help", "--help", "-help", "-h");
}

/* Whether the word after a flag is its value. An unknown flag is left for the verb to refuse. */
static bool takes_next_word(const char *word, const char *next)
{
    struct cluster unused = { 0 };
    const struct flag known[] = { CLUSTER_FLAGS(&unused, ""), OUTPUT_FLAG(NULL, 0, "") };
    const char *name = word + strspn(word, "-");

    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        if (text_equal(name, known[i].name) || (name[0] && name[0] == known[i].letter && !name[1]))
            return !known[i].enabled;
    }
    return next && next[0] != '-' && !strchr(word, '=') && !find_verb(next);
}

/* kubectl's flags may stand before the verb, so that an alias can hold them. */
static void move_verb_first(int argc, char **argv)
{
    int at = 1;

    while (at < argc && argv[at][0] == '-' && !text_equal(argv[at], "--version"))
        at += takes_next_word(argv[at], argv[at + 1]) ? 2 : 1;
    if (at >= argc || !find_verb(argv[at]))
        return;

    char *verb = argv[at];
    for (; at > 1; at--)
        argv[at] = argv[at - 1];
    argv[1] = verb;
}

static int dispatch(int argc, char **argv)
{
    /* Through a link that has a verb's name, the program is that verb. */
    const struct verb *verb = find_verb(verb_program_name());

    if (verb)
        return verb->run(verb, argc, argv);
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }

    move_verb_first(argc, argv);
    verb = find_verb(text_equal(argv[1], "--version") ? "version" : argv[1]);
    if (verb)
        return verb->run(verb, argc - 1, argv + 1);

    AUTO_FREE char *two_words = argc > 2 ? xasprintf("%s %s", argv[1], argv[2]) : xstrdup(argv[1]);
    verb = argc > 2 ? find_verb(two_words) : NULL;
    if (verb)
        return verb->run(verb, argc - 2, argv + 2);

    if (asks_for_help(argv[1]) || asks_for_help(argv[2])) {
        print_overview(stdout);
        return EXIT_OK;
    }
    fprintf(stderr, "%s: unknown verb \"%s\"\n\n", verb_program_name(), two_words);
    print_overview(stderr);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);

    /* A full disk must not pass for success. */
    if (fflush(stdout) != 0 || ferror(stdout)) {
        struct error err = { 0 };

        error_set_errno(&err, "write to standard output");
        return verb_fail(&err);
    }
    return status;
}
