/* The CEL expressions by which the scheduler finds the ports that can serve a mapping. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/mapping/mapping.h>

/* Each selector_of_ function appends the JSON of an entry of a request's `selectors`. */

/* Every port that can serve the mapping. A whole card has `count` of them. */
void selector_of_all(struct buffer *out, const struct mapping *mapping, const char *namespace,
                     json_int_t count);

/*
 * The same ports in parts, best first: those that need no load, and then build by build. No
 * port is in two, which spares the scheduler a search of every order.
 */
size_t selector_choice_count(const struct mapping *mapping);
void selector_of_choice(struct buffer *out, const struct mapping *mapping, const char *namespace,
                        size_t index);
const char *selector_choice_name(const struct mapping *mapping, size_t index);

/* Whether the entry is one of these, and the mapping has a build for each interface in it. */
bool selector_fits(const json_t *selector, const struct mapping *mapping);
