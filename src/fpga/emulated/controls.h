/* The files that an emulated card has beyond DFL's, and the payloads that it understands. */
#pragma once

#include "../intel/family.h"

/* In the folder EMULATED_CONTROLS. */
#define EMULATED_LOAD_TIME "load_time_ms"
#define EMULATED_FAIL_NEXT "fail_next"
#define EMULATED_FAIL_ALWAYS "fail_always"
#define EMULATED_MISS_ACK "miss_ack"
#define EMULATED_DEAD "dead"
#define EMULATED_LOG "loads"
#define EMULATED_RESET_TIME "reset_time_ms"
#define EMULATED_FAIL_RESET "fail_reset"
#define EMULATED_RESET_LOG "resets"
#define EMULATED_READ_LOG "reads"
#define EMULATED_FAIL_SETUP "fail_setup"

/* In the folder of a port or an FME. A lock on it stands for having the device open. */
#define EMULATED_LOCK "lock"

/* In a port's folder: the function that a disabled port will show again after a reset. */
#define EMULATED_KEPT_AFU_ID "afu_id.kept"

/* controls.c. Those that return an int fail with -1 and errno. */
int emulated_write(const char *directory, const char *name, const char *value); /* atomically */
int emulated_write_manager(const char *fme_path, const char *name, const char *value);
bool emulated_is_set(const char *controls, const char *name);
int emulated_log(const char *controls, const char *name, const char *fields); /* after the time */
void emulated_take_time(const char *controls, const char *name);
int emulated_open_exclusively(const char *path, int flags); /* EBUSY for a second opener */
int emulated_lock(const char *device_path);                 /* exclusively; returns a descriptor */

/* Where the next load is ordered to fail, sets how. */
void emulated_take_failure(const char *controls, int *error_number, uint64_t *status);

/* From what a container would get of a real card. */
struct fpga_access emulated_access(struct fpga_access access, const char *folder, const char *name);

/* card.c. `files` ends with `{ 0 }`. Each text becomes a line. */
struct emulated_file {
    const char *name;
    const char *text;
};

int emulated_write_files(const char *directory, const struct emulated_file *files,
                         struct error *err);
int emulated_link(const char *target, const char *link, struct error *err); /* unless it exists */
int emulated_remove(const char *folder, struct error *err);

/* ofs.c. A card is given as the path of its PCI function; removing does nothing to a PAC. */
extern const struct vfio_operations emulated_vfio;
bool emulated_is_ofs(const struct fpga_port *port);
int emulated_write_ofs(const char *root, const char *card, const char *fme, int index,
                       struct error *err);
int emulated_remove_functions(const char *root, const char *card, struct error *err);
int emulated_remove_ofs(const char *root, const char *card, struct error *err);

/* reset.c */
bool emulated_can_bind(const struct fpga_driver *driver, const char *function_path);
int emulated_reset(const struct reset_request *request, struct error *err);

struct emulated_image {
    char interface_id[BITSTREAM_ID_SIZE];
    char afu_id[BITSTREAM_ID_SIZE];
    char build[24];
};

/* Returns the load_status bits with which a card rejects the payload, or 0. */
uint64_t emulated_image_parse(const uint8_t *payload, size_t size, struct emulated_image *image);
