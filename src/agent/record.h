/* What the agent remembers of its ports from one run to the next, within one boot. */
#pragma once

#include "contents.h"
#include "hold.h"

#include <kubefpga/base/json.h>
#include <kubefpga/objects/device.h>

/* The container that is being started, or runs. There is none while the UID is "". */
struct claim {
    struct owner owner;
    char container[64];
    char devices[DEVICE_MAX_PER_CLAIM * 24]; /* joined by commas */
    char claimed_at[40];
};

/* The controller's answer to the claim. Kept so that a restart needs no API server. */
struct grant {
    bool given;
    char function_name[254];
    char interface_id[33];
    char afu_id[41];                                /* "" where nothing is to be loaded */
    char rejected_digests[DEVICE_MAX_DIGESTS * 65]; /* joined by commas */
};

/* A failed load. The message goes once the port works again; a build that is blamed stays. */
struct fault {
    char message[1024];
    struct build build;
    bool blames_file;
    bool port_went_down; /* if so, its coming back means that the card was reset */
};

struct port_record {
    char resource[128]; /* under which kubelet is offered the port; "" before the first offer */
    char mode[16];      /* in which it is offered */
    struct hold hold;
    char allocated_nodes[128]; /* the kernel's names that the holder was given */
    struct claim claim;
    struct grant grant;
    char exclusive_for[40]; /* the last pod for which no other process had the port open */
    struct contents contents;
    struct fault fault;
    char object_uid[40]; /* of its FpgaDevice */
    int64_t program_count;
};

/* Whether both are of one container and its devices, whenever they were made. */
bool claim_equal(const struct claim *a, const struct claim *b);

/* The port works again. */
void fault_recover(struct fault *fault);

json_t *record_to_json(const struct port_record *record);

/* What is absent or of the wrong type reads as empty. */
void record_from_json(const json_t *object, struct port_record *record);
