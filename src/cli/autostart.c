/* Reaching the server. The first command starts a personal one, but never the system's. */
#include "base/clock.h"
#include "base/file.h"
#include "base/logout.h"
#include "base/process.h"
#include "base/process_tree.h"
#include "base/sock.h"
#include "cli/client.h"
#include "cli/output.h"
#include "model/simulation.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#define SERVER_ARGUMENTS "server", "run", "--detached"

/* After `server stop`, a command that was following a job lets its user start the next server. */
#define COURTESY_MS 3000
#define COURTESY_STEP_MS 20

/* Long enough for an upgrade: giving up would leave a `run` without its job's end. */
#define RESTART_PATIENCE_MS (10 * 60 * 1000)
#define RESTART_STEP_MS 100
#define RESTART_NOTICE_MS 5000

/* Does not return. */
static void become_server(const struct client *client, int ready, bool own_scope)
{
    auto_free char *program = process_program_path();
    int null = open("/dev/null", O_RDWR);

    /* The second fork makes it nobody's child, so that it is reaped however long we live. */
    if (setsid() < 0 || fork() != 0)
        _exit(EXIT_SUCCESS);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    dup2(ready, PROCESS_FIRST_FD);
    fcntl(PROCESS_FIRST_FD, F_SETFD, 0);
    process_reset_signals();
    setenv("GPUSLICE_HOME", client->home.path, 1);
    /* A server that we bring back is the one that was there, whatever our own shell says. */
    if (client->simulate)
        setenv(SIMULATE_ENV, client->simulate, 1);
    if (own_scope) {
        /* cron leaves this unset, and su leaves it somebody else's. */
        setenv("XDG_RUNTIME_DIR", word_format("/run/user/%u", geteuid()).text, 1);
        execlp("systemd-run", "systemd-run", "--user", "--scope", "--quiet", "--collect",
               "--description=gpuslice", "--property=Delegate=yes", "--", program, SERVER_ARGUMENTS,
               NULL);
    } else {
        execl(program, "gpuslice", SERVER_ARGUMENTS, NULL);
        execl("/proc/self/exe", "gpuslice", SERVER_ARGUMENTS, NULL);
    }
    _exit(EXIT_FAILURE);
}

/* Gives -ECHILD if the server ended without a word. */
static int launch(const struct client *client, bool own_scope, struct error *err)
{
    auto_buf struct buf answer = {0};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, errno, "cannot start the server");

    auto_close int from_server = ends[0], to_us = ends[1];
    pid_t pid = fork();

    if (pid < 0)
        return error_sys(err, errno, "cannot start the server");
    if (pid == 0)
        become_server(client, to_us, own_scope);
    fd_close(&to_us);
    waitpid(pid, NULL, 0);
    file_read_fd(from_server, sizeof(err->message), &answer);
    if (text_equal(answer.data, "ready"))
        return 0;
    if (!answer.length)
        return error_fail(err, ECHILD, "the server ended as it started. See %.800s/" HOME_LOG,
                          client->home.path);
    error_set(err, answer.data[0] == '2', EIO, "%s", answer.data + 1);
    return error_result(err);
}

static bool inside_job_of(const struct home *home)
{
    const char *scratch = getenv("GPUSLICE_SCRATCH");
    const char *rest = scratch ? text_after(scratch, home->path) : NULL;

    return rest && text_after(rest, "/jobs/") && process_tag_of(0);
}

static int start_server(const struct client *client, struct error *err)
{
    auto_free char *user = process_user_name(geteuid());

    /* It would be ended with that job, and take every job that it had started along. */
    if (inside_job_of(&client->home))
        return error_fail(err, ESRCH,
                          "the server is not running, and one of its jobs cannot start it. Run any "
                          "gpuslice command outside a job.");
    /* Only the user manager gives a user cgroups, but unless it lingers it ends them at logout. */
    if (logout_has_refuge("", user)) {
        int result = launch(client, true, err);

        if (result != -ECHILD)
            return result;
    }
    return launch(client, false, err);
}

static bool nobody_listens(int result)
{
    return result == -ENOENT || result == -ECONNREFUSED;
}

static int not_running(struct error *err)
{
    return error_fail(err, ESRCH, "the server is not running.");
}

static int unreachable(const struct home *home, int result, struct error *err)
{
    return error_sys(err, -result, "cannot reach %.800s/" HOME_SOCKET, home->path);
}

static int system_server_is_down(const struct home *home, struct error *err)
{
    if (home->on_cluster)
        return error_fail(err, ESRCH,
                          "the server of %.800s is not running. It drives a cluster, so start it "
                          "with: gpuslice server run --kubeconfig FILE",
                          home->path);
    if (text_equal(home->path, HOME_OF_SYSTEM))
        return error_fail(err, ESRCH,
                          "the system server is not running. An administrator can start it with: "
                          "sudo systemctl start gpuslice");
    return error_fail(err, ESRCH,
                      "the system server is not running. An administrator can start it with: "
                      "sudo GPUSLICE_HOME=%.800s gpuslice server run --system",
                      home->path);
}

/* A command that has heard from the system server waits out its restart. */
static int await_system_server(const struct client *client, struct error *err)
{
    struct pollfd impatience = {client->impatience_fd ? client->impatience_fd : -1, POLLIN};

    for (int waited = 0; client->simulate && waited < RESTART_PATIENCE_MS;
         waited += RESTART_STEP_MS) {
        bool interrupted = poll(&impatience, 1, RESTART_STEP_MS) > 0;
        int fd = sock_connect(client->home.fd, HOME_SOCKET, SOCK_STREAM);

        if (!nobody_listens(fd))
            return fd < 0 ? unreachable(&client->home, fd, err) : fd;
        if (interrupted || (client->deadline_ms && clock_steady_ms() > client->deadline_ms))
            return error_fail(err, ETIMEDOUT, "the %sserver is not running.",
                              client->home.shared ? "system " : "");
        if (waited == RESTART_NOTICE_MS)
            output_note("the %sserver has stopped. Jobs go on; waiting for it to return.",
                        client->home.shared ? "system " : "");
    }
    return system_server_is_down(&client->home, err);
}

/* The same for a remote one, and for the network between. */
static int connect_remote(const struct client *client, struct error *err)
{
    struct pollfd impatience = {client->impatience_fd ? client->impatience_fd : -1, POLLIN};
    int64_t began_ms = clock_steady_ms();
    bool told = false;
    int fd;

    while ((fd = remote_connect(client->remote, err)) == -ECONNREFUSED && client->simulate &&
           !client->never_start && clock_steady_ms() - began_ms < RESTART_PATIENCE_MS) {
        if (poll(&impatience, 1, told ? 10 * RESTART_STEP_MS : RESTART_STEP_MS) > 0 ||
            (client->deadline_ms && clock_steady_ms() > client->deadline_ms))
            return error_fail(err, ETIMEDOUT, "%s", err->message);
        if (!told && (told = clock_steady_ms() - began_ms >= RESTART_NOTICE_MS))
            output_note("%s. Jobs go on; waiting for the server to return.", err->message);
    }
    return fd;
}

int client_locate(struct client *client, struct error *err)
{
    return client->remote || client->home.path ? 0 : remote_find(&client->remote, err);
}

bool client_runs_jobs_elsewhere(struct client *client)
{
    struct error ignored;

    if (!client->remote && !client->home.path)
        home_open(&client->home, false, &ignored);
    return client->remote || client->home.on_cluster;
}

int client_connect(struct client *client, struct error *err)
{
    const struct home *home = &client->home;

    if (client_locate(client, err) < 0)
        return error_result(err);
    if (client->remote)
        return connect_remote(client, err);
    if (!home->path && home_open(&client->home, !client->never_start, err) < 0)
        return client->never_start && err->code == ENOENT ? not_running(err) : error_result(err);

    int fd = sock_connect(home->fd, HOME_SOCKET, SOCK_STREAM);

    if (nobody_listens(fd) && client->never_start)
        return not_running(err);
    if ((home->shared || home->on_cluster) && nobody_listens(fd))
        return await_system_server(client, err);
    /* A server that crashed leaves its socket behind. */
    for (int waited = 0; client->simulate && fd == -ENOENT && waited < COURTESY_MS;
         waited += COURTESY_STEP_MS) {
        usleep(COURTESY_STEP_MS * 1000);
        fd = sock_connect(home->fd, HOME_SOCKET, SOCK_STREAM);
    }
    if (nobody_listens(fd)) {
        /* Of many first commands, one starts the server while the others wait here. */
        auto_close int lock = openat(home->fd, HOME_START_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

        if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
            return error_sys(err, errno, "cannot lock %.800s/" HOME_START_LOCK, home->path);
        fd = sock_connect(home->fd, HOME_SOCKET, SOCK_STREAM);
        if (nobody_listens(fd)) {
            int started = start_server(client, err);

            /* Even after a failure, since `server run` may have got there first. */
            fd = sock_connect(home->fd, HOME_SOCKET, SOCK_STREAM);
            if (fd < 0 && started < 0)
                return started;
        }
    }
    return fd < 0 ? unreachable(home, fd, err) : fd;
}
