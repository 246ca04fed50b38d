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
