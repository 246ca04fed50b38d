#include "pauses.h"

#include <kubefpga/base/map.h>
#include <kubefpga/base/memory.h>

struct entry {
    long status;
    int64_t until_ms;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map entries; /* by origin */

void pause_begin(const char *origin, struct pause pause, int64_t now_ms)
{
    LOCK_SCOPE(&lock);
    struct entry *entry = map_get(&entries, origin);

    if (!entry) {
        entry = xcalloc(1, sizeof *entry);
        map_put(&entries, origin, entry);
    }
    if (now_ms + pause.left_ms > entry->until_ms)
        *entry = (struct entry){ pause.status, now_ms + pause.left_ms };
}

struct pause pause_find(const char *origin, int64_t now_ms)
{
    LOCK_SCOPE(&lock);
    const struct entry *entry = map_get(&entries, origin);

    if (entry && entry->until_ms > now_ms)
        return (struct pause){ entry->status, entry->until_ms - now_ms };
    free(map_remove(&entries, origin));
    return (struct pause){ 0 };
}
