/*
 * The resources of AMD's device plugin, each of which asks for a whole Alveo card by its shell.
 * Such a name stands for a mapping that no object declares, so it becomes a claim as an
 * FpgaRegion's does. Pure.
 */
#pragma once

#include <kubefpga/mapping/claim_names.h>

#include <stddef.h>
#include <stdint.h>

/* AMD's GPUs and NICs have names under amd.com too. */
#define SHELL_RESOURCE_PREFIX "amd.com/xilinx_"

/*
 * A shell's name and timestamp, spelt so that they fit in an object's name:
 * xilinx-u55c-gen3x16-xdma-base-3-0. Each function gives "" for what names none.
 */
struct shell {
    char text[63 + 1];
};

/* The chart's kubefpga.isAmdsName picks the same resources. */
struct shell shell_of_resource(const char *resource);
struct shell shell_of_card(const char *name, uint64_t timestamp);

/* "<shell>.amd.com", and the way back. */
struct object_name shell_mapping_name(struct shell shell);
struct shell shell_of_mapping(const char *name);

/* Who may ask. All zero leaves the names to AMD's plugin. */
struct shell_policy {
    bool is_on;
    const char *const *namespaces; /* borrowed; with none, every namespace may */
    size_t namespace_count;
};

enum shell_access {
    SHELLS_IGNORED,
    SHELLS_DENIED,
    SHELLS_ALLOWED,
};

enum shell_access shell_access_of(const struct shell_policy *policy, const char *namespace);
