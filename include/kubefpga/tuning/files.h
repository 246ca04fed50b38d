/* KernelTunings from files, for work without a cluster. */
#pragma once

#include <kubefpga/base/yaml.h>
#include <kubefpga/tuning/catalog.h>

bool tuning_files_is_tuning(const struct yaml_object *object);

/* The caller releases it. A bad one is NULL, and an error with its file and line. */
struct tuning *tuning_files_read(const struct yaml_object *object, struct error *err);

/* Adds those among the objects. One with no namespace goes into `default_namespace`. */
int tuning_files_add(const struct yaml_objects *objects, const char *default_namespace,
                     struct tuning_catalog *catalog, struct error *err);
