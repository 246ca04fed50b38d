/* Kubelet's GetPreferredAllocation: which of the free devices suit the container being admitted. */
#pragma once

#include "state.h"

void preference_choose(void *context, const struct kubelet_choice *choice, bool *chosen);
