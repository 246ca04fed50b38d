/* Interface IDs, AFU IDs and AOCX hashes, in the form that sysfs and the store use. */
#pragma once

#include <kubefpga/base/error.h>

enum {
    BITSTREAM_ID_SIZE = 32 + 1,       /* an interface ID or an AFU ID */
    BITSTREAM_STORE_ID_SIZE = 40 + 1, /* an AFU ID or an AOCX hash */
};

/* Both take dashes and upper case, and give lower-case hex digits alone. */
int bitstream_id_parse(const char *text, char id[BITSTREAM_ID_SIZE], struct error *err);
int bitstream_store_id_parse(const char *text, char id[BITSTREAM_STORE_ID_SIZE], struct error *err);
