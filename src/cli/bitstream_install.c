#include "cards.h"
#include "verb.h"

#include <stdio.h>

static int install(const char *file, const char *store, bool force, bool dry_run, struct error *err)
{
    AUTO(bitstream_close) struct bitstream *bitstream = bitstream_open(file, err);

    if (!bitstream)
        return -1;
    /* Here, since there may be several files and the store does not know their names. */
    if (bitstream_check_loadable(bitstream, err) < 0)
        return error_wrap(err, "%s", file);

    int outcome = cards_install(store, bitstream, force, dry_run, err);

    if (outcome < 0)
        return -1;

    AUTO_FREE char *path = store_path(store, bitstream);

    printf("%s %s%s\n", path, outcome == STORE_WRITTEN ? "installed" : "unchanged",
           dry_run ? " (dry run)" : "");
    return 0;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    const char *store = STORE_DEFAULT_DIRECTORY;
    bool force = false;
    bool dry_run = false;
    const struct flag flags[] = {
        CARDS_STORE_FLAG(&store),
        { .name = "force", .enabled = &force, .help = "replace another file with the same IDs" },
        { .name = "dry-run", .enabled = &dry_run, .help = "check, but write nothing" },
        { 0 },
    };
    struct operands files = { .least = 1, .most = SIZE_MAX };
    int status = flags_parse(verb, argc, argv, flags, &files);

    if (status != FLAGS_PARSED)
        return status;

    status = EXIT_OK;
    for (size_t i = 0; i < files.count; i++) {
        struct error err = { 0 };

        if (install(files.values[i], store, force, dry_run, &err) < 0)
            status = verb_fail(&err);
    }
    return status;
}

static const struct verb bitstream_install_verb = {
    .name = "bitstream install",
    .group = VERB_GROUP_CARDS,
    .summary = "Copy GBS, AOCX or xclbin files into this machine's store",
    .operands = "FILE...",
    .example = "nlb3.gbs",
    .run = run,
};
VERB_REGISTER(bitstream_install_verb);
