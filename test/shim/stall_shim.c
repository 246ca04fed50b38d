/*
 * Makes calls hang, as a dead disk, card or name server does. Preload it with STALLS naming a
 * folder. While that has a file named after a call, the calls whose path or host name holds the
 * file's text wait, and `stalled` is created.
 *
 * The file `lock` has a number N instead. It stops a thread at the Nth mutex that it takes after
 * looking for a .gbs file, so that a test can change the world at each point of a job.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(call) ((__typeof__(call) *)dlsym(RTLD_NEXT, #call))

static _Thread_local long locks_to_go;

/* By the system call, so as not to come back here. */
static int open_control(const char *name, int flags)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", getenv("STALLS"), name);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0644);
}

static bool read_order(const char *call, char order[PATH_MAX])
{
    int fd = open_control(call, O_RDONLY);

    if (fd < 0)
        return false;
    memset(order, 0, PATH_MAX);

    bool has_text = syscall(SYS_read, fd, order, PATH_MAX - 1) > 0;
    syscall(SYS_close, fd);
    return has_text;
}

/* A NULL subject matches any order. */
static void stall(const char *call, const char *subject)
{
    char order[PATH_MAX];

    while (read_order(call, order) && (!subject || strstr(subject, order))) {
        syscall(SYS_close, open_control("stalled", O_WRONLY | O_CREAT));
        usleep(10000);
    }
}

int stat(const char *file, struct stat *buf)
{
    char order[PATH_MAX];

    stall("stat", file);
    if (strstr(file, ".gbs") && read_order("lock", order))
        locks_to_go = strtol(order, NULL, 10);
    return REAL(stat)(file, buf);
}

int open(const char *file, int oflag, ...)
{
    va_list args;

    va_start(args, oflag);
    int mode = oflag & O_CREAT ? va_arg(args, int) : 0;
    va_end(args);
    stall("open", file);
    return REAL(open)(file, oflag, mode);
}

int fsync(int fd)
{
    char path[32];
    char target[PATH_MAX] = "";

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (readlink(path, target, sizeof target - 1) > 0)
        stall("fsync", target);
    return REAL(fsync)(fd);
}

/* Every name is loopback's. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    stall("getaddrinfo", name ?: "");
    return REAL(getaddrinfo)("127.0.0.1", service, req, pai);
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    static __typeof__(pthread_mutex_lock) *_Atomic real;

    if (!real)
        real = REAL(pthread_mutex_lock);
    if (locks_to_go > 0 && --locks_to_go == 0)
        stall("lock", NULL);
    return real(mutex);
}
