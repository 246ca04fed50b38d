#include "../base/scratch.h"

#include <kubefpga/base/memory.h>
#include <kubefpga/kubelet/processes.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define UID "0a1b2c3d-1111-2222-3333-444455556666"
#define SYSTEMD_UID "0a1b2c3d_1111_2222_3333_444455556666"
#define OTHER_UID "ffffffff-1111-2222-3333-444455556666"

static const struct layout {
    const char *name;
    const char *group;
    const char *tasks;
    bool has_processes;
} layouts[] = {
    { "cgroupfs, version 1", "pids/kubepods/besteffort/pod" UID, "2\n", true },
    { "cgroupfs, version 2, guaranteed", "kubepods/pod" UID, "2\n", true },
    { "systemd, version 2",
      "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" SYSTEMD_UID ".slice", "1\n",
      true },
    { "systemd, below a cgroupRoot",
      "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod" SYSTEMD_UID ".slice", "1\n",
      true },
    { "a group that kubelet has yet to remove", "kubepods/pod" UID, "0\n", false },
    { "another pod", "kubepods/pod" OTHER_UID, "2\n", false },
    { "a group that another pod has made", "kubepods/pod" OTHER_UID "/pod" UID, "2\n", false },
};

static void each_layout_is_read(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        AUTO_FREE char *root = xasprintf("%zu", i);
        AUTO_FREE char *path = xasprintf("%s/%s/pids.current", root, layouts[i].group);

        scratch_write(path, layouts[i].tasks);
        if (kubelet_pod_has_processes(root, UID) != layouts[i].has_processes)
            fail_msg("wrong for %s", layouts[i].name);
        assert_false(kubelet_pod_has_processes(root, ""));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_layout_is_read, scratch_enter, scratch_leave),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
