#include "pages.h"

#include <sys/mman.h>

uint8_t *pages_allocate(size_t size, struct error *err)
{
    /* cppcheck-suppress invalidFunctionArg ; an anonymous mapping has no descriptor */
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED) {
        error_set_errno(err, "allocate %zu bytes", size);
        return NULL;
    }
    return pages;
}

void pages_free(const uint8_t *pages, size_t size)
{
    if (pages)
        munmap((void *)pages, size);
}
