/*
 * The folder of bitstreams on a node: <store>/<interface ID>/<AFU ID>.gbs, <hash>.aocx and
 * <UUID>.xclbin. Every function is thread-safe.
 */
#pragma once

#include <kubefpga/base/map.h>
#include <kubefpga/bitstream/bitstream.h>

#include <limits.h>

#define STORE_DEFAULT_DIRECTORY "/srv/intel.com/fpga"

struct store_entry {
    char path[PATH_MAX];
    char interface_id[BITSTREAM_ID_SIZE];
    char store_id[BITSTREAM_STORE_ID_SIZE];
    struct bitstream_identity identity;
};

/*
 * Finds the file for an AFU ID or an AOCX hash without reading it. Where there is none the code is
 * ENOENT, and the text names the path to put it at.
 */
int store_find(const char *store, const char *interface_id, const char *store_id,
               struct store_entry *entry, struct error *err);

/*
 * Reads the file and checks that its contents agree with its name. Returns NULL on failure. The
 * file may have been replaced since it was found, so remember the bitstream's identity.
 */
struct bitstream *store_open(const struct store_entry *entry, struct error *err);

/* Makes a key in `ids` of each store ID that store_find() would find a file for. It reads none. */
int store_list(const char *store, const char *interface_id, struct map *ids, struct error *err);

/* Where a bitstream belongs. The caller frees it. */
char *store_path(const char *store, const struct bitstream *bitstream);
char *store_path_for(const char *store, const char *interface_id, const char *store_id,
                     enum bitstream_format format);

/* Before a file is there, its format can only be guessed from the lengths of its IDs. */
char *store_likely_path(const char *store, const char *interface_id, const char *store_id);

enum store_outcome {
    STORE_WRITTEN,
    STORE_UNCHANGED, /* the same bytes were there already */
};

/*
 * Puts the bitstream's bytes at store_path(), whole or not at all. Returns a store_outcome, or -1.
 * Unless `replace` is set, a different file there stays, and the code is EEXIST. What no card can
 * load is refused.
 */
int store_install(const char *store, const struct bitstream *bitstream, bool replace,
                  struct error *err);

/* What store_install() would answer, without writing. */
int store_plan_install(const char *store, const struct bitstream *bitstream, bool replace,
                       struct error *err);
