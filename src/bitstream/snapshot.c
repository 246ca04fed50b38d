#include "snapshot.h"

#include <kubefpga/base/file.h>

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

static int create_file(const char *folder, size_t size)
{
    /* With O_EXCL it can never be given a name. */
    AUTO_CLOSE int fd = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0);

    return fd >= 0 && fallocate(fd, 0, 0, (off_t)size) == 0 ? STEAL_FD(fd) : -1;
}

static void *map_memory(size_t size)
{
    /* cppcheck-suppress invalidFunctionArg ; an anonymous mapping has no descriptor */
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int snapshot_begin(struct snapshot *snapshot, const char *folder, size_t size, struct error *err)
{
    int fd = folder ? create_file(folder, size) : -1;
    void *bytes = fd >= 0 ? mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0) : map_memory(size);

    *snapshot = (struct snapshot){ .size = size, .fd = fd };
    if (bytes == MAP_FAILED)
        return error_set_errno(err, "allocate %zu bytes", size);
    snapshot->bytes = bytes;
    return 0;
}

/* A file is not written through its mapping, where a failure would be a SIGBUS. */
int snapshot_append(struct snapshot *snapshot, const void *bytes, size_t size, struct error *err)
{
    size_t count = MIN(size, snapshot->size - snapshot->filled);

    if (snapshot->fd < 0)
        memcpy(snapshot->bytes + snapshot->filled, bytes, count);
    else if (file_write_all(snapshot->fd, bytes, count) < 0)
        return error_set_errno(err, "write a private copy");
    snapshot->filled += count;
    return 0;
}

void snapshot_end(struct snapshot *snapshot)
{
    memory_close_cleanup(&snapshot->fd);
}

void snapshot_free(const uint8_t *bytes, size_t size)
{
    if (bytes)
        munmap((void *)bytes, size);
}
