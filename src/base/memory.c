#include <kubefpga/base/memory.h>

#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

void memory_use_few_heaps(void)
{
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 2);
#endif
}

static void *or_abort(void *allocation)
{
    if (!allocation) {
        fputs("kubefpga: out of memory\n", stderr);
        abort();
    }
    return allocation;
}

/* An allocator may answer a size of 0 with NULL, which must not look like a failure. */
static size_t at_least_one(size_t size)
{
    return size ? size : 1;
}

void *xmalloc(size_t size)
{
    return or_abort(malloc(at_least_one(size)));
}

void *xcalloc(size_t count, size_t size)
{
    return or_abort(calloc(at_least_one(count), at_least_one(size)));
}

void *xreallocarray(void *items, size_t count, size_t size)
{
    return or_abort(reallocarray(items, at_least_one(count), at_least_one(size)));
}

char *xstrdup(const char *text)
{
    return or_abort(strdup(text));
}

char *xstrndup(const char *text, size_t max_length)
{
    return or_abort(strndup(text, max_length));
}

char *xasprintf(const char *format, ...)
{
    char *text = NULL;
    va_list args;

    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return or_abort(length < 0 ? NULL : text);
}

pthread_t xthread_start(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    char short_name[16];
    int failure = pthread_create(&thread, NULL, run, argument);

    if (failure) {
        fprintf(stderr, "kubefpga: cannot start thread %s: %s\n", name, strerror(failure));
        abort();
    }
    snprintf(short_name, sizeof short_name, "%s", name);
    pthread_setname_np(thread, short_name);
    return thread;
}

int xeventfd(void)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (fd < 0) {
        perror("kubefpga: eventfd");
        abort();
    }
    return fd;
}

void memory_free_cleanup(void *pointer_variable)
{
    free(*(void **)pointer_variable);
}

void memory_close_cleanup(const int *fd)
{
    int saved_errno = errno;

    if (*fd >= 0)
        close(*fd);
    errno = saved_errno;
}

pthread_mutex_t *memory_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

void memory_unlock_cleanup(pthread_mutex_t *const *mutex)
{
    pthread_mutex_unlock(*mutex);
}
