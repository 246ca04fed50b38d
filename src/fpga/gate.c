#include "gate.h"

#include <kubefpga/base/sysfs.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

/* For an open() that passed the rule just before it stood, to run into the caller's hold. */
static const struct timespec stragglers = { .tv_nsec = 250 * 1000 * 1000 };

static int open_root_cgroup(const char *root)
{
    static const char *const mounts[] = { "sys/fs/cgroup", "sys/fs/cgroup/unified" };

    for (size_t i = 0; i < ARRAY_SIZE(mounts); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", root, mounts[i]);

        /* Only the machine's own root has no type; that of a cgroup namespace has. */
        if (sysfs_exists(path, "cgroup.controllers") && !sysfs_exists(path, "cgroup.type"))
            return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    errno = ENOENT;
    return -1;
}

#define READ_FIELD(field)                                                                          \
    {                                                                                              \
        BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1,                                           \
            offsetof(struct bpf_cgroup_dev_ctx, field), 0                                          \
    }
#define KEEP_BITS(mask)                                                                            \
    {                                                                                              \
        BPF_ALU | BPF_AND | BPF_K, BPF_REG_2, 0, 0, (mask)                                         \
    }
#define SKIP_UNLESS(value, count)                                                                  \
    {                                                                                              \
        BPF_JMP | BPF_JNE | BPF_K, BPF_REG_2, 0, (count), (int)(value)                             \
    }
#define SET_ALLOWED(allowed)                                                                       \
    {                                                                                              \
        BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, (allowed)                                    \
    }

static int load_rule(dev_t device)
{
    const struct bpf_insn program[] = {
        SET_ALLOWED(true),
        READ_FIELD(access_type),
        KEEP_BITS(0xffff), /* the kind of device, without the kind of access */
        SKIP_UNLESS(BPF_DEVCG_DEV_CHAR, 5),
        READ_FIELD(major),
        SKIP_UNLESS(major(device), 3),
        READ_FIELD(minor),
        SKIP_UNLESS(minor(device), 1),
        SET_ALLOWED(false),
        { .code = BPF_JMP | BPF_EXIT },
    };
    /* The kernel wants every unused byte zero, which an initialiser does not promise. */
    union bpf_attr request;

    memset(&request, 0, sizeof request);
    request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    request.insns = (uintptr_t)program;
    request.insn_cnt = ARRAY_SIZE(program);
    request.license = (uintptr_t) "";
    return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request);
}

/* As a link, which ends with its process however that ends. */
static int attach_rule(int rule, int cgroup)
{
    union bpf_attr request;

    memset(&request, 0, sizeof request);
    request.link_create.prog_fd = (uint32_t)rule;
    request.link_create.target_fd = (uint32_t)cgroup;
    request.link_create.attach_type = BPF_CGROUP_DEVICE;
    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof request);
}

int gate_shut(const char *root, int device_fd, struct error *err)
{
    AUTO_CLOSE int cgroup = open_root_cgroup(root);
    struct stat node;

    if (cgroup < 0)
        return error_set_errno(err, "find the machine's root of cgroup v2 in /sys/fs/cgroup");
    if (fstat(device_fd, &node) < 0)
        return error_set_errno(err, "read the device's number");

    AUTO_CLOSE int rule = load_rule(node.st_rdev);
    int gate = rule < 0 ? -1 : attach_rule(rule, cgroup);

    if (gate < 0)
        return error_set_errno(err, "add a device rule to the root cgroup");
    nanosleep(&stragglers, NULL);
    return gate;
}
