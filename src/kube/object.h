/* Reads the fields that a target names from the server's texts. The caller owns each result. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/kube/client.h>

/* The answer to a request for one object, or NULL. */
json_t *object_read_answer(const struct kube_target *target, const struct buffer *text,
                           struct error *err);

/* An item of a list. An unreadable one is logged, and where it counts as absent *item is NULL. */
int object_read_item(const struct kube_target *target, const struct buffer *text, json_t **item,
                     struct error *err);

/*
 * A watch's {type, object}, or NULL. An unreadable object is logged, and where it counts as absent
 * the type is DELETED. Of a deleted object, only the identity is read.
 */
json_t *object_read_event(const struct kube_target *target, const struct buffer *text,
                          struct error *err);
