/* Mappings for the tests of the resolver, and JSON that is easy to write in C. */
#pragma once

#include <kubefpga/mapping/catalog.h>

#define ARRIA "69528db6eb31577a8c3668f9faa081f6"
#define STRATIX "bfac4d851ee856fe8c95865ce1bbaa2d"
#define NLB0 "d8424dc4a4a3c413f89e433683f9040b"
#define NLB3 "f7df405cbd7acf7222f144b0b93acd18"

/* Parses JSON that has ' for ", or aborts. */
json_t *fixture_json(const char *text);

/* With a NULL mode it is an FpgaRegion. */
struct mapping *fixture_mapping(const char *name, const char *mode, const char *interface_id,
                                const char *afu_id);

/* `bitstreams` is its list, as for fixture_json(). */
struct mapping *fixture_function(const char *name, const char *bitstreams);

/*
 * Namespace "team" has the FpgaFunction compress, from NLB0 on ARRIA and NLB3 on STRATIX; and for
 * ARRIA the AcceleratorFunctions nlb3 (region) and ready (af, NLB0), and the FpgaRegion card.
 */
struct catalog *fixture_catalog(void);
