/* The URL paths of the API. Pure. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/kube/client.h>

/* Appends the target's path, with its selectors as the query. */
void kube_path_append(struct buffer *path, const struct kube_target *target);

/* Adds to the query, unless the value is NULL or "". */
void kube_path_add_parameter(struct buffer *path, const char *name, const char *value);
