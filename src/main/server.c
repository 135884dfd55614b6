/* The server's life: one to a state folder, its parts wired together. */
#include "main/server.h"

#include "api/api.h"
#include "base/file.h"
#include "base/process.h"
#include "base/service.h"
#include "base/sock.h"
#include "executor/attempt.h"
#include "executor/kube/kube.h"
#include "executor/local/local.h"
#include "main/listener.h"
#include "model/simulation.h"

#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#define DEFAULT_ADMIN_GROUP "gpuslice-admin"
#define MAX_OPEN_FILES 65536
#define MAX_LOG_BYTES (4 * MIB)

/* A server that is on its way out gets this long to let go of the folder. */
#define LOCK_PATIENCE_MS 2000
#define LOCK_RETRY_MS 10

struct server {
    struct home home;
    const char *simulate;
    const struct server_options *options;
    int starter, lock, listener, inotify;
    struct event_base *loop;
    struct event *stop_signals[2], *home_watch;
    struct store *store;
    struct control *control;
    struct executor *executor;
    struct webhook *webhook;
    struct listener *port; /* or NULL */
    struct api *api;
    char *fatal; /* why it could not go on, or NULL */
};

static int refuse_second_server(const struct server *server, struct error *err)
{
    auto_buf struct buf holder = {0};

    file_read_fd(server->lock, 256, &holder);
    return error_fail(err, EBUSY, "another server (%.*s) is using %.800s.",
                      (int)strcspn(buf_text(&holder), "\n"), buf_text(&holder), server->home.path);
}

static int lock_home(struct server *server, struct error *err)
{
    struct utsname host;

    server->lock = openat(server->home.fd, HOME_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    for (int waited = 0; server->lock < 0 || flock(server->lock, LOCK_EX | LOCK_NB) < 0;
         waited += LOCK_RETRY_MS) {
        if (errno != EWOULDBLOCK)
            return error_sys(err, errno, "cannot lock %.800s/" HOME_LOCK, server->home.path);

        auto_close int answering = sock_connect(server->home.fd, HOME_SOCKET, SOCK_STREAM);

        if (answering >= 0 || waited >= LOCK_PATIENCE_MS)
            return refuse_second_server(server, err);
        usleep(LOCK_RETRY_MS * 1000);
    }
    uname(&host);

    struct word holder = word_format("pid %d on %s\n", getpid(), host.nodename);

    /* Only for the message above, so a full disk must not stop us. */
    if (ftruncate(server->lock, 0) == 0)
        file_write_all(server->lock, holder.text, strlen(holder.text));
    return 0;
}

static void log_to_file(const struct home *home)
{
    struct stat info;

    if (fstatat(home->fd, HOME_LOG, &info, 0) == 0 && info.st_size > MAX_LOG_BYTES)
        renameat(home->fd, HOME_LOG, home->fd, HOME_LOG ".old");

    auto_close int log =
        openat(home->fd, HOME_LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    if (log >= 0)
        dup2(log, STDERR_FILENO);
}

static void tell_starter(struct server *server, const char *line)
{
    if (server->starter >= 0)
        file_write_all(server->starter, line, strlen(line));
    fd_close(&server->starter);
}

static void on_ready(void *context)
{
    struct server *server = context;

    const char *group =
        server->options->admin_group ? server->options->admin_group : DEFAULT_ADMIN_GROUP;

    webhook_set_url(server->webhook, control_settings(server->control)->alert_webhook);
    control_listen_to_alerts(server->control, webhook_take_alert, server->webhook);
    server->api = api_new(
        server->loop, server->control, server->webhook, take_fd(&server->listener),
        (struct api_identity){server->home.path, server->simulate,
                              server->home.shared ? group : NULL, listener_url(server->port),
                              server->options->tls_certificate || server->options->no_tls});
    if (server->port) {
        api_serve_remote(server->api, listener_take_socket(server->port));
        log_line("listening on %s", listener_url(server->port));
    }
    log_line("gpuslice " GPUSLICE_VERSION " serves %s/" HOME_SOCKET "%s", server->home.path,
             control_is_simulated(server->control) ? " with simulated GPUs" : "");
    tell_starter(server, "ready");
    service_notify_ready();
}

static void on_stop_signal(evutil_socket_t signal, short what, void *loop)
{
    (void)signal, (void)what;
    event_base_loopexit(loop, NULL);
}

static void on_home_change(evutil_socket_t fd, short what, void *context)
{
    const struct server *server = context;
    char events[4096];

    (void)what;
    if (read(fd, events, sizeof(events)) > 0 &&
        faccessat(server->home.fd, HOME_SOCKET, F_OK, 0) < 0)
        event_base_loopexit(server->loop, NULL);
}

/* Once its folder is removed, nobody could reach this server or stop it. Watches can run out, so
 * this is done only where possible. */
static void watch_home(struct server *server)
{
    server->inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (inotify_add_watch(server->inotify, server->home.path, IN_DELETE) < 0)
        return;
    server->home_watch =
        event_new(server->loop, server->inotify, EV_READ | EV_PERSIST, on_home_change, server);
    event_add(server->home_watch, NULL);
}

static void settle_in(void)
{
    struct rlimit files;

    prctl(PR_SET_NAME, "gpuslice");
    umask(077);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Supervisors leave records, so their exit statuses are of no use. */
    signal(SIGCHLD, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < MAX_OPEN_FILES) {
        files.rlim_cur = files.rlim_max < MAX_OPEN_FILES ? files.rlim_max : MAX_OPEN_FILES;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static int open_home(struct server *server, struct error *err)
{
    const char *group = server->options->admin_group;

    if (group && !server->options->system)
        return error_invalid(err, "--admin-group needs --system.");
    if (group && !getgrnam(group))
        return error_invalid(
            err, "there is no group %.100s. Make it with: groupadd --system %.100s", group, group);
    if (server->options->system)
        return home_open_shared(&server->home, err);
    if (home_open(&server->home, true, err) < 0)
        return error_result(err);
    if (server->home.shared)
        return error_invalid(err,
                             "%.800s is the system server's folder. As root, add --system; or set "
                             "GPUSLICE_HOME to a folder of your own.",
                             server->home.path);
    return 0;
}

static int listen_in_home(struct server *server, struct error *err)
{
    const struct home *home = &server->home;
    /* From the start, or a user who came in between would be turned away. */
    mode_t mask = umask(home->shared ? 0111 : 077);

    server->listener = sock_listen(home->fd, HOME_SOCKET, SOCK_STREAM);
    umask(mask);
    if (server->listener < 0)
        return error_sys(err, -server->listener, "cannot listen on %.800s/" HOME_SOCKET,
                         home->path);
    watch_home(server);
    return 0;
}

static void on_fatal(void *context, const char *why)
{
    struct server *server = context;

    replace_string(&server->fatal, xstrdup(why));
    event_base_loopbreak(server->loop);
}

static int check_folder_is_free(struct server *server, struct error *err)
{
    auto_free int64_t *ids = NULL;
    size_t count = 0;

    if (store_list(server->store, &(struct store_query){.unfinished = true, .limit = 1}, &ids,
                   &count, err) < 0)
        return error_result(err);
    return count ? error_invalid(err,
                                 "%.800s has unfinished workloads of this machine. Give the "
                                 "cluster's server a GPUSLICE_HOME of its own.",
                                 server->home.path)
                 : 0;
}

static int open_executor(struct server *server, struct error *err)
{
    const struct server_options *options = server->options;
    const struct executor_events events = control_executor_events(server->control);
    const struct kube_choice choice = {
        options->kubeconfig, options->context, options->cluster_settings,
        options->namespace,  options->image,   listener_url(server->port)};

    if (options->kubeconfig || options->in_cluster) {
        server->simulate = NULL;
        if (!server->home.on_cluster && check_folder_is_free(server, err) < 0)
            return error_result(err);
        return kube_executor_new(server->loop, &server->home, &choice, &events, on_fatal, server,
                                 &server->executor, err);
    }
    if (server->home.on_cluster)
        return error_invalid(err,
                             "%.800s is the folder of a server on Kubernetes. Add --kubeconfig "
                             "FILE or --in-cluster, or set GPUSLICE_HOME to another.",
                             server->home.path);
    return local_executor_new(server->loop, &server->home, server->simulate, options->detached,
                              &events, &server->executor, err);
}

/* SQLite would take it for a new one, and the blobs would then be removed as nobody's. */
static int refuse_emptied_database(const struct home *home, struct error *err)
{
    struct stat info;

    if (fstatat(home->fd, HOME_DATABASE, &info, 0) < 0 || info.st_size > 1 ||
        faccessat(home->fd, JOBS_FOLDER, F_OK, 0) < 0)
        return 0;
    return error_fail(err, EBADMSG,
                      "%.800s/" HOME_DATABASE
                      " is damaged (it is empty). Restore it from a backup, "
                      "or move it away to start afresh.",
                      home->path);
}

static int start(struct server *server, struct error *err)
{
    const struct home *home = &server->home;

    if (open_home(server, err) < 0 || lock_home(server, err) < 0)
        return error_result(err);
    if (server->starter >= 0)
        log_to_file(home);
    if (!(server->loop = event_base_new()))
        return error_sys(err, errno, "cannot start the server");
    if (listener_new(server->loop, home, server->options, &server->port, err) < 0)
        return error_result(err);
    /* So that we hold no user's folder or mount busy. */
    if (chdir("/") < 0)
        return error_sys(err, errno, "cannot start the server");
    for (size_t i = 0; i < ARRAY_LEN(server->stop_signals); i++) {
        server->stop_signals[i] =
            evsignal_new(server->loop, i ? SIGINT : SIGTERM, on_stop_signal, server->loop);
        event_add(server->stop_signals[i], NULL);
    }
    if (refuse_emptied_database(home, err) < 0 ||
        store_open(home->fd, home->path, HOME_DATABASE, &server->store, err) < 0 ||
        webhook_new(server->loop, server->store, &server->webhook, err) < 0 ||
        control_new(server->loop, server->store, home, on_ready, server, &server->control, err) < 0)
        return error_result(err);
    if (open_executor(server, err) < 0)
        return error_result(err);
    control_set_executor(server->control, server->executor);
    return listen_in_home(server, err);
}

static void stop(struct server *server)
{
    if (server->api || server->listener >= 0)
        unlinkat(server->home.fd, HOME_SOCKET, 0);
    if (server->control)
        control_listen_to_alerts(server->control, NULL, NULL);
    /* Before the API, whose requests it may still answer. */
    webhook_free(server->webhook);
    api_free(server->api);
    listener_free(server->port);
    fd_close(&server->listener);
    if (server->executor)
        server->executor->calls->free(server->executor);
    control_free(server->control);
    store_close(server->store);
    for (size_t i = 0; i < ARRAY_LEN(server->stop_signals) && server->stop_signals[i]; i++)
        event_free(server->stop_signals[i]);
    if (server->home_watch)
        event_free(server->home_watch);
    fd_close(&server->inotify);
    if (server->loop)
        event_base_free(server->loop);
    fd_close(&server->lock);
    home_close(&server->home);
    free(server->fatal);
}

int server_run(const struct server_options *options, struct error *err)
{
    bool detached = options->detached;
    const char *simulate = getenv(SIMULATE_ENV);
    struct server server = {.simulate = simulate && *simulate ? simulate : NULL,
                            .options = options,
                            .starter = detached ? PROCESS_FIRST_FD : -1,
                            .lock = -1,
                            .listener = -1,
                            .inotify = -1};

    /* What we inherited would stay open in every job, and keep somebody's pipe from ending. */
    file_close_from(PROCESS_FIRST_FD + detached);
    if (detached)
        fcntl(server.starter, F_SETFD, FD_CLOEXEC);
    settle_in();

    int result = start(&server, err);

    if (result == 0) {
        event_base_dispatch(server.loop);
        log_line("stopped");
        if (server.fatal)
            result = error_fail(err, EBUSY, "%s", server.fatal);
    } else {
        auto_free char *line = xasprintf("%c%s", err->refused ? '2' : '1', err->message);

        tell_starter(&server, line);
    }
    stop(&server);
    return result;
}
