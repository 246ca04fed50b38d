#include "registry/headers.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *header = xstrndup((const char *)data, size);
    AUTO_CHALLENGE struct challenge challenge = challenge_parse(header);
    AUTO_FREE char *query = link_next_query(header);

    if ((challenge.realm && challenge.scheme != CHALLENGE_BEARER) || (query && query[0] != '?'))
        abort();
    return 0;
}
