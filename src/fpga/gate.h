/*
 * Keeps every process of the machine from opening a device, by whichever node: it is a rule of the
 * root cgroup, as containers have for their own devices. It needs root, and cgroup v2 mounted below
 * <root>/sys/fs/cgroup, which a hybrid layout has too.
 */
#pragma once

#include <kubefpga/base/error.h>

/*
 * For the character device that `device_fd` has open exclusively, and which the caller may close
 * afterwards. Returns a descriptor, or -1. The gate stands until that is closed.
 */
int gate_shut(const char *root, int device_fd, struct error *err);
