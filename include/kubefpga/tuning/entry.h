/* A parameter set with the devices that it is for, and CLBlast's way of choosing one. Pure. */
#pragma once

#include <kubefpga/tuning/kernel.h>

#define TUNING_DEFAULT "default"
#define TUNING_VARIABLE "KUBEFPGA_TUNING"

enum {
    TUNING_MAX_KEY_LENGTH = 128,
    TUNING_NAME_LENGTH = 50, /* CLBlast compares only this many bytes of a device's name */
    TUNING_STEPS = 5,
};

/* The four keys of a device or an entry, as CLBlast spells them. */
struct tuning_device {
    char vendor[TUNING_MAX_KEY_LENGTH + 1];
    char type[sizeof "accelerator"];
    char architecture[TUNING_MAX_KEY_LENGTH + 1];
    char name[TUNING_NAME_LENGTH + 4]; /* a character that straddles the cut is kept whole */
};

struct tuning_entry {
    unsigned precision;
    struct tuning_device device;
    struct tuning_values values;
};

/* Takes 16, 32, 64, 3232 or 6464. */
int tuning_precision_parse(const char *text, unsigned *precision, struct error *err);

/* A device to look up, from its names as OpenCL or CLBlast gives them. Only the type can fail. */
int tuning_device_from_names(const char *vendor, const char *type, const char *architecture,
                             const char *name, struct tuning_device *device, struct error *err);

/* An entry's keys, from four fields of an object. One that is absent or empty is `default`. */
int tuning_device_read(const json_t *object, const char *const fields[4],
                       struct tuning_device *device, struct error *err);

int tuning_entry_read(const json_t *object, struct tuning_entry *entry, struct error *err);

/* A new object. */
json_t *tuning_entry_to_json(const struct tuning_entry *entry);

/* Orders entries by their keys; 0 where both are for the same kernel, precision and devices. */
int tuning_entry_compare(const struct tuning_entry *a, const struct tuning_entry *b);

/* The step of the lookup at which the entry fits the device, from 1; 0 where it does not. */
unsigned tuning_entry_step(const struct tuning_entry *entry, const struct tuning_device *device);

/* Of the entries for this kernel and precision, the first that fits at the lowest step; or NULL. */
const struct tuning_entry *tuning_lookup(const struct tuning_entry *entries, size_t count,
                                         const struct tuning_kernel *kernel, unsigned precision,
                                         const struct tuning_device *device);
