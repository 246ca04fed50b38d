/* Mappings from files, for work without a cluster. */
#pragma once

#include <kubefpga/base/yaml.h>
#include <kubefpga/mapping/catalog.h>
#include <kubefpga/tuning/catalog.h>

/*
 * Adds the mappings and Bitstreams in a file, a directory or "-", and its KernelTunings unless
 * `tunings` is NULL. Skips objects of other API groups. One with no namespace goes into
 * `default_namespace`. A bad one is an error with its file and line.
 */
int mapping_files_load(const char *path, const char *default_namespace, struct catalog *catalog,
                       struct tuning_catalog *tunings, struct error *err);

/* The same for the mappings among objects that were already read. */
int mapping_files_add(const struct yaml_objects *objects, const char *default_namespace,
                      struct catalog *catalog, struct error *err);

/* In a mapping or a Bitstream, turns an ID that YAML took for a number back into its digits. */
void mapping_files_restore_ids(const struct yaml_object *object);
