/* CLBlast's kernels, their parameters, and the values that they can run with. Pure. */
#pragma once

#include <kubefpga/base/error.h>

#include <jansson.h>

enum {
    TUNING_MAX_PARAMETERS = 16,
    TUNING_MAX_VALUE = 65536,
};

enum tuning_range {
    TUNING_SIZE,         /* 1 or more */
    TUNING_THRESHOLD,    /* 0 or more */
    TUNING_SWITCH,       /* 0 or 1 */
    TUNING_VECTOR_WIDTH, /* 1, 2, 4, 8 or 16 */
    TUNING_POWER_OF_TWO,
};

struct tuning_parameter {
    const char *name;
    enum tuning_range range;
};

struct tuning_values;

/* Has static storage, in a table that is sorted by name. */
struct tuning_kernel {
    const char *name;   /* in CLBlast's database */
    const char *family; /* in a tuner's JSON, without the number of the stage */
    struct tuning_parameter parameters[TUNING_MAX_PARAMETERS];
    bool has_stage_for_each_parameter; /* else each stage of its tuner tries whole sets */
    int (*check)(const struct tuning_values *values, struct error *err); /* private */
};

/* A kernel's parameter set, in the order of kernel->parameters. */
struct tuning_values {
    const struct tuning_kernel *kernel;
    unsigned of[TUNING_MAX_PARAMETERS];
};

/* Both return NULL with an error that lists the names that there are. */
const struct tuning_kernel *tuning_kernel_named(const char *name, struct error *err);
const struct tuning_kernel *tuning_kernel_of_family(const char *family, struct error *err);

size_t tuning_kernel_parameter_count(const struct tuning_kernel *kernel);

/* Reads and checks values->of[index] from an object of names and numbers. */
int tuning_values_read_one(const json_t *object, size_t index, struct tuning_values *values,
                           struct error *err);

/* Reads a whole set for values->kernel: none missing, none unknown, and all fitting together. */
int tuning_values_read(const json_t *object, struct tuning_values *values, struct error *err);

/* A new object of names and numbers. */
json_t *tuning_values_to_json(const struct tuning_values *values);
