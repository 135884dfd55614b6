#include "base/process.h"

#include "base/file.h"

#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static pid_t spawn(const char *path, char *const argv[], char *const envp[], const int *fds,
                   size_t n_fds)
{
    int copies[PROCESS_MAX_FDS], failure = 0;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    pid_t pid = 0;

    posix_spawn_file_actions_init(&actions);
    for (size_t i = 0; i < n_fds; i++) {
        /* Moved out of the way first, so that placing one cannot close the next. */
        copies[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, PROCESS_FIRST_FD + PROCESS_MAX_FDS);
        if (copies[i] < 0)
            failure = errno;
        else
            posix_spawn_file_actions_adddup2(&actions, copies[i], PROCESS_FIRST_FD + (int)i);
    }
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    if (!failure)
        failure = posix_spawn(&pid, path, &actions, &attributes, argv, envp);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    for (size_t i = 0; i < n_fds; i++)
        fd_close(&copies[i]);
    return failure ? -failure : pid;
}

pid_t process_spawn_self(char *const argv[], char *const envp[], const int *fds, size_t n_fds)
{
    return spawn("/proc/self/exe", argv, envp, fds, n_fds);
}

int process_spawn_part(char *const argv[], const int *fds, size_t n_fds, struct error *err)
{
    auto_free char *parts = process_parts_folder(), *path = xasprintf("%s/%s", parts, argv[0]);
    int ends[2], all[PROCESS_MAX_FDS];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, errno, "cannot start %.800s", path);

    auto_close int ours = ends[0], theirs = ends[1];

    all[0] = theirs;
    for (size_t i = 0; i < n_fds; i++)
        all[i + 1] = fds[i];

    pid_t pid = spawn(path, argv, environ, all, n_fds + 1);

    return pid < 0 ? error_sys(err, -pid, "cannot start %.800s", path) : take_fd(&ours);
}

void process_reset_signals(void)
{
    sigset_t none;

    /* Past libc, which refuses to reset the two signals that its own posix_spawn leaves ignored.
     * The kernel's action for SIG_DFL is all zeroes on every architecture. */
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, &(struct sigaction){0}, NULL, NSIG / 8);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

char *process_program_path(void)
{
    static const char replaced[] = " (deleted)";
    char path[PATH_MAX] = "";

    if (readlink("/proc/self/exe", path, sizeof(path) - 1) > 0 && text_ends_with(path, replaced))
        path[strlen(path) - strlen(replaced)] = '\0';
    return xstrndup(path, sizeof(path));
}

char *process_parts_folder(void)
{
    auto_free char *program = process_program_path();
    char *slash = strrchr(program, '/');

    if (!slash)
        return xasprintf("/usr/lib/gpuslice");
    *slash = '\0';

    auto_free char *beside = xasprintf("%s/lib/gpuslice", program);

    slash = strrchr(program, '/');
    if (access(beside, F_OK) == 0 || !slash)
        return xasprintf("%s", beside);
    return xasprintf("%.*s/lib/gpuslice", (int)(slash - program), program);
}

char *process_path_for_loader(const char *folder)
{
    int fd = strpbrk(folder, " :;$") ? open(folder, O_PATH | O_CLOEXEC) : -1;

    return fd < 0 ? xasprintf("%s", folder) : xasprintf("/proc/%d/fd/%d", getpid(), fd);
}

int process_boot_id(struct word *ret_id)
{
    auto_buf struct buf text = {0};
    int result = file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &text);

    *ret_id = word_format("%.36s", result < 0 ? "" : buf_text(&text));
    return result;
}

char *process_user_name(uid_t uid)
{
    const struct passwd *account = getpwuid(uid);

    return account ? xasprintf("%s", account->pw_name) : xasprintf("%u", uid);
}
