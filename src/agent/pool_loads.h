/* Loads the idle ports that the controller has given to a pool. */
#pragma once

#include "state.h"

/* Part of each survey, with the lock held. */
void pool_loads_advance(struct agent *agent);
