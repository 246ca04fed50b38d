/* Sums up what the agents report into each Bitstream's status. */
#pragma once

#include "fleet.h"

struct bitstreams;

/* Starts to cache them. It writes nothing until it leads, and until that cache is filled. */
struct bitstreams *bitstreams_watch(struct kube_client *client, const struct kube_limits *limits);
void bitstreams_free(struct bitstreams *bitstreams);

/* Call these two around the time as leader. The fleet must be ready. */
void bitstreams_start_writing(struct bitstreams *bitstreams, struct fleet *fleet);
void bitstreams_stop_writing(struct bitstreams *bitstreams);

/* Says that some device has changed. Cheap and thread-safe. */
void bitstreams_notify(struct bitstreams *bitstreams);
