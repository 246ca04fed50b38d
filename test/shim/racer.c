/*
 * Races a reset for one device, and misses no chance:
 *
 *     racer NODE OWN_NODE BINDING CALLS COMMAND...
 *
 * It stops COMMAND before and after each system call. Once that has opened NODE, it tries at every
 * stop to open OWN_NODE, which is the same device. It keeps that for so many CALLS, stays away for
 * a few, and tries again. The race is over when the path BINDING has gone.
 *
 * It says on stdout what came of that, and ends as COMMAND does.
 */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STOPS_PER_CALL = 2,
    CALLS_AWAY = 5,
    BROKEN = 99,
};

struct racer {
    const char *own_node;
    long calls_to_keep;
    int fd;
    long idle_stops; /* until it next opens or closes the device */
    long tries;
    long entries;
};

static void take_turn(struct racer *racer)
{
    if (racer->idle_stops > 0) {
        racer->idle_stops--;
    } else if (racer->fd >= 0) {
        close(racer->fd);
        racer->fd = -1;
        racer->idle_stops = (long)CALLS_AWAY * STOPS_PER_CALL;
    } else {
        racer->tries++;
        racer->fd = open(racer->own_node, O_RDWR);
        racer->entries += racer->fd >= 0;
        racer->idle_stops = racer->fd >= 0 ? racer->calls_to_keep * STOPS_PER_CALL : 0;
    }
}

static pid_t start_stopped(char **command)
{
    pid_t child = fork();

    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execvp(command[0], command);
        err(BROKEN, "run %s", command[0]);
    }
    if (child < 0 || waitpid(child, NULL, 0) < 0)
        err(BROKEN, "start %s", command[0]);
    return child;
}

int main(int argc, char **argv)
{
    if (argc < 6)
        errx(BROKEN, "usage: racer NODE OWN_NODE BINDING CALLS COMMAND...");

    struct racer racer = { argv[2], strtol(argv[4], NULL, 10), .fd = -1 };
    const char *binding = argv[3];
    int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    struct inotify_event event;
    int status = 0;

    if (inotify_add_watch(watch, argv[1], IN_OPEN) < 0)
        err(BROKEN, "watch %s", argv[1]);

    pid_t child = start_stopped(&argv[5]);

    while (ptrace(PTRACE_SYSCALL, child, NULL, NULL) == 0 && waitpid(child, &status, 0) == child &&
           WIFSTOPPED(status)) {
        if (racer.tries == 0 && read(watch, &event, sizeof event) < 0)
            continue;
        if (access(binding, F_OK) < 0) {
            if (racer.fd >= 0)
                errx(BROKEN, "the card was unbound while %s was open", argv[1]);
            ptrace(PTRACE_DETACH, child, NULL, NULL);
            waitpid(child, &status, 0);
            break;
        }
        take_turn(&racer);
    }
    printf("racer: %ld tries, %ld entries\n", racer.tries, racer.entries);
    return WIFEXITED(status) ? WEXITSTATUS(status) : BROKEN;
}
