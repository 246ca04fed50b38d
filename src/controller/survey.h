/* Which functions' files the cluster has, and from where. Pure. */
#pragma once

#include <kubefpga/mapping/steering.h>
#include <kubefpga/objects/serving.h>

struct fleet_node;

/* Only the devices that can be loaded count. */
struct surveyed_file {
    struct wanted_file file;
    struct steering_file key; /* with the interface ID */
    bool stored;              /* on some node */
    bool loaded;              /* on some port; said only where no Bitstream and no store has it */
};

/* Start from `{ 0 }`, which is a survey that has not been made. */
struct survey {
    bool made;
    struct surveyed_file *items; /* in order of key; also one for each Bitstream that is named */
    size_t count;
    _Atomic unsigned *copies; /* which share the items */
};

struct survey survey_of(const struct declarations *declared, const struct fleet_node *nodes,
                        size_t count);
struct survey survey_copy(const struct survey *survey);
bool survey_equal(const struct survey *a, const struct survey *b);
void survey_release(struct survey *survey);
#define AUTO_SURVEY __attribute__((cleanup(survey_release)))

/* Also for a function that nothing in the cluster has. */
struct surveyed_file survey_find(const struct survey *survey, const char *interface_id,
                                 const char *afu_id);

/* Whether a device's change can change the survey, other than by a load; and whether a load can. */
bool survey_is_affected(const struct device *before, const struct device *after);
bool survey_minds_load(const struct survey *survey, const struct device *before,
                       const struct device *after);
