#include "credential_helper.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_LOGIN "credentials not found in native keychain"

enum {
    MAX_OUTPUT_BYTES = 1 << 20,
};

/* Returns 0 or an errno. It shares our standard error, where it may ask for a passphrase. */
static int spawn(char *program, int input, int output, pid_t *pid)
{
    char *const argv[] = { program, "get", NULL };
    posix_spawn_file_actions_t actions;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);

    int result = posix_spawnp(pid, program, &actions, NULL, argv, environ);

    posix_spawn_file_actions_destroy(&actions);
    return result;
}

/* Pipes, since a helper under WSL is a Windows program, to which only those are passed on. */
static int run(char *program, const char *server, struct buffer *printed, int *status,
               struct error *err)
{
    int question[2] = { -1, -1 };
    int answer[2] = { -1, -1 };
    bool has_pipes = pipe2(question, O_CLOEXEC) == 0 && pipe2(answer, O_CLOEXEC) == 0;
    AUTO_CLOSE int its_input = question[0];
    AUTO_CLOSE int our_input = answer[0];
    pid_t pid = 0;

    /* A server's name fits a pipe, so it can be written before anyone reads. */
    int failure = has_pipes && file_write_all(question[1], server, strlen(server)) == 0
                      ? spawn(program, its_input, answer[1], &pid)
                      : errno;

    close(question[1]);
    close(answer[1]);
    errno = failure;
    if (failure == ENOENT)
        return error_set(err, "it is not installed, or not on PATH");
    if (failure != 0)
        return error_set_errno(err, "start it");

    int result = file_read_fd(our_input, "its output", MAX_OUTPUT_BYTES, printed, err);

    close(STEAL_FD(our_input));
    TEMP_FAILURE_RETRY(waitpid(pid, status, 0));
    return result;
}

json_t *credential_helper_get(const char *name, const char *server, struct error *err)
{
    AUTO_FREE char *program = xasprintf("docker-credential-%s", name);
    AUTO_BUFFER struct buffer printed = { 0 };
    int status = 0;

    if (run(program, server, &printed, &status, err) < 0) {
        error_wrap(err, "the credential helper %s", program);
        return NULL;
    }
    if (status != 0 && strstr(buffer_text(&printed), NO_LOGIN))
        return NULL;

    json_t *answer = status == 0 ? json_loads(buffer_text(&printed), 0, NULL) : NULL;

    /* What it printed may hold a secret, whatever its status. */
    if (!answer)
        error_set(err, "the credential helper failed; see why with: echo %s | %s get", server,
                  program);
    return answer;
}
