#include "bench.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>
#include <kubefpga/fpga/emulated.h>

#include <ftw.h>
#include <stdio.h>

int bench_set_up(void **state)
{
    *state = mkdtemp(xstrdup(P_tmpdir "/kubefpga-bench-XXXXXX"));
    return *state ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

int bench_tear_down(void **state)
{
    AUTO_FREE char *folder = *state;

    return nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void bench_write_bitstream(const char *path, const char *interface_id, const char *afu_id)
{
    struct emulated_bitstream bitstream = { .file_size = 100000 };
    AUTO_BUFFER struct buffer file = { 0 };
    AUTO_FREE char *folder = sysfs_parent(path);
    struct error err = { 0 };

    TEXT_COPY(bitstream.interface_id, interface_id);
    TEXT_COPY(bitstream.afu_id, afu_id);
    if (emulate_bitstream(&bitstream, &file, &err) < 0 ||
        file_make_directories(folder, 0755, &err) < 0 ||
        file_replace(path, file.data, file.length, 0644, &err) < 0)
        fail_msg("%s", err.text);
}

void bench_write_text(const char *directory, const char *name, const char *text)
{
    assert_int_equal(sysfs_write(directory, name, text), 0);
}
