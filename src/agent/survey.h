/* Brings the ports up to date with sysfs and with kubelet. */
#pragma once

#include "state.h"

/* Takes the lock itself. Returns how many milliseconds may pass before the next survey. */
int survey_run(struct agent *agent);
