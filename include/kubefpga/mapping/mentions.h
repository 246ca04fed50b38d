/* FPGA resource names in a manifest, where the resolver does not look for them. Pure. */
#pragma once

#include <jansson.h>

/*
 * An object from each name, with its prefix, to the path of its first place. `pod` is the pod or
 * template inside `object` whose containers are resolved. With NULL, texts are searched as well as
 * keys, since other kinds keep resources in all manner of ways.
 */
json_t *mentions_find(const json_t *object, const json_t *pod);
