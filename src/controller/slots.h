/* The fleet's devices, with what a load would cost each: for a pool or for a trial. */
#pragma once

#include "fleet.h"
#include "pool_plan.h"

struct slots {
    struct pool_slot *items;
    size_t count;
};

/* Borrows from the view. With NULL for `is_wanted`, of every device. */
struct slots slots_of(const struct fleet_view *fleet, bool (*is_wanted)(const struct device *));
void slots_release(struct slots *slots);
#define AUTO_SLOTS __attribute__((cleanup(slots_release)))

/* Fills in each one's tenant and loss. It goes over every mapping of the cluster. */
void slots_weigh(struct slots *slots, const struct controller *controller,
                 const struct survey *survey);
