/* What an agent says of each Bitstream in an FpgaDevice's status.bitstreams. Thread-safe. */
#pragma once

#include <kubefpga/base/json.h>

/* Every other state names a failure. */
#define BITSTREAM_STATE_READY "Ready"
#define BITSTREAM_STATE_DOWNLOADING "Downloading"

struct bitstream_report {
    uint64_t key;
    bool ready;
    struct bitstream_failure {
        char *reason;
        char *message;
    } * failure; /* or NULL */
};

struct bitstream_reports;

/* A cache of thousands of devices keeps this in place of a Bitstream's name and digest. */
uint64_t bitstream_report_key(const char *name, const char *sha256);

/* `message` may be "". */
json_t *bitstream_report_to_json(const char *name, const char *sha256, const char *state,
                                 const char *message);

/* NULL stands for no reports, in all three. Most nodes report the same, and then share one copy. */
struct bitstream_reports *bitstream_reports_from_json(const json_t *array);
void bitstream_reports_free(struct bitstream_reports *reports);
const struct bitstream_report *bitstream_reports_find(const struct bitstream_reports *reports,
                                                      uint64_t key);

/* Whether the same files are ready in both. */
bool bitstream_reports_same_files(const struct bitstream_reports *a,
                                  const struct bitstream_reports *b);
