#include "scratch.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

int scratch_enter(void **state)
{
    char *directory = xstrdup("/tmp/kubefpga-unit-XXXXXX");

    *state = directory;
    return mkdtemp(directory) ? chdir(directory) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int scratch_leave(void **state)
{
    AUTO_FREE char *directory = *state;

    return chdir("/") < 0 ? -1 : nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void scratch_write(const char *path, const char *text)
{
    AUTO_FREE char *copy = xstrdup(path);
    struct error err = { 0 };

    if (file_make_directories(dirname(copy), 0700, &err) < 0 ||
        file_replace(path, text, strlen(text), 0600, &err) < 0)
        fail_msg("%s", err.text);
}
