/* The files that an emulated card has beyond DFL's, and the payloads that it understands. */
#pragma once

#include "../intel/family.h"

/* In the folder EMULATED_CONTROLS. */
#define EMULATED_LOAD_TIME "load_time_ms"
#define EMULATED_FAIL_NEXT "fail_next"
#define EMULATED_FAIL_ALWAYS "fail_always"
#define EMULATED_LOG "loads"

/* In a port's folder. A lock on it stands for having the port open. */
#define EMULATED_PORT_LOCK "lock"

struct emulated_image {
    char interface_id[BITSTREAM_ID_SIZE];
    char afu_id[BITSTREAM_ID_SIZE];
    char build[24];
};

/* Returns the load_status bits with which a card rejects the payload, or 0. */
uint64_t emulated_image_parse(const uint8_t *payload, size_t size, struct emulated_image *image);
