#include <kubefpga/base/shared_text.h>

#include <kubefpga/base/memory.h>
#include <kubefpga/base/set.h>

#include <string.h>

struct shared_text {
    const char *key; /* the bytes */
    size_t users;
    char bytes[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct set texts;

/* Most fields of most objects are this, which takes no lock. */
static const char empty[] = "";

const char *text_share(const char *text)
{
    if (!text[0])
        return empty;

    LOCK_SCOPE(&lock);
    struct shared_text *shared = set_get(&texts, text);

    if (!shared) {
        size_t size = strlen(text) + 1;

        shared = xmalloc(sizeof *shared + size);
        shared->key = memcpy(shared->bytes, text, size);
        shared->users = 0;
        set_put(&texts, shared);
    }
    shared->users++;
    return shared->bytes;
}

void text_unshare(const char *bytes)
{
    if (!bytes || bytes == empty)
        return;

    LOCK_SCOPE(&lock);
    struct shared_text *shared = (void *)(bytes - offsetof(struct shared_text, bytes));

    if (--shared->users == 0)
        free(set_remove(&texts, bytes));
}
