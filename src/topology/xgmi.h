/* The links between AMD GPUs, which their compute driver (KFD) shows in sysfs. */
#pragma once

#include "element.h"

/* Gives each GPU of the tree its direct links, unless it has some already. */
void xgmi_discover(const char *root, struct element *system);
