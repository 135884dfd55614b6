/* Starting the warden, starting it again, and talking to it. Nothing here depends on its answering:
 * if the driver hangs it, only the GPUs go out of service. */
#include "base/clock.h"
#include "base/sock.h"
#include "executor/local/private.h"
#include "warden/warden.h"

#include <poll.h>
#include <unistd.h>

/* Without persistence mode, NVML takes some seconds for each card to start. */
#define DISCOVERY_PATIENCE_S 30
#define ANSWER_PATIENCE_S 5
#define RESTART_INTERVAL_MS 1000

/* One warden that dies before its first word must not leave the server without GPUs for good. */
#define MAX_FALSE_STARTS 5
#define FALSE_START_PAUSE_MS 50

/* A sample is used for this long, and a new one is waited for at most this long. */
#define FRESH_MS 100
#define REFRESH_WAIT_MS 250

#define NO_ANSWER "NVIDIA's driver does not answer"

static void flush(struct warden_link *link)
{
    while (link->fd >= 0 && json_array_size(link->outbox)) {
        if (sock_send(link->fd, json_incref(json_array_get(link->outbox, 0)), -1) == -EAGAIN) {
            event_add(link->writable, NULL);
            return;
        }
        json_array_remove(link->outbox, 0);
    }
}

static void on_writable(evutil_socket_t fd, short what, void *link)
{
    (void)fd, (void)what;
    flush(link);
}

/* Without a warden it is dropped: the next one is told everything. */
void link_send(struct local *local, json_t *taken)
{
    struct warden_link *link = &local->warden;

    json_put(taken, "serial", json_integer(++link->serial));
    if (link->fd >= 0)
        json_array_append(link->outbox, taken);
    json_decref(taken);
    flush(link);
}

static void disconnect(struct warden_link *link)
{
    if (link->readable)
        event_free(take_ptr(&link->readable));
    if (link->writable)
        event_free(take_ptr(&link->writable));
    fd_close(&link->fd);
    json_array_clear(link->outbox);
    link->asked_serial = 0;
}

static void set_timer(struct warden_link *link, int64_t ms)
{
    event_add(link->timer, &(struct timeval){ms / 1000, ms % 1000 * 1000});
}

static void ask(struct local *local, const char *question, int patience_s)
{
    link_send(local, json_pack("{sb}", question, true));
    local->warden.asked_serial = local->warden.serial;
    set_timer(&local->warden, patience_s * 1000LL);
}

static bool same_at(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_at(a, key), json_at(b, key));
}

static void take_state(struct local *local, json_t *state)
{
    struct warden_link *link = &local->warden;
    bool changed = link->silent || !same_at(state, link->state, "gpus") ||
                   !same_at(state, link->state, "pids_unknown");
    const json_t *jobs = json_at(state, "jobs");

    /* A new warden's first word knows nothing of the jobs yet. */
    if (link->state && json_int_at(state, "serial") == 0)
        return;
    if (link->state && *json_text_at(state, "problem")) {
        link->silent = true;
        machine_report(local, link->state, json_text_at(state, "problem"));
        return;
    }
    if (json_int_at(state, "serial") >= link->asked_serial || !link->state) {
        link->asked_serial = 0;
        link->fresh_until_ms = clock_steady_ms() + FRESH_MS;
        event_del(link->timer);
    }
    link->silent = false;
    json_decref(link->state);
    link->state = json_incref(state);
    if (json_array_size(json_at(state, "gpus")) == 0)
        disconnect(link);
    if (changed)
        machine_report(local, state, json_text_at(state, "problem"));
    for (size_t i = 0; i < json_array_size(jobs); i++)
        gpus_take_news(local, json_array_get(jobs, i));
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct local *local = context;
    struct warden_link *link = &local->warden;
    auto_json json_t *state = NULL;
    int result = sock_receive(fd, &state, NULL);

    (void)what;
    if (json_at(state, "use"))
        samples_take_gpus(local, json_at(state, "use"));
    else if (result == 0)
        take_state(local, state);
    if (result != -EPIPE)
        return;
    disconnect(link);
    if (link->state) {
        set_timer(link, max_i64(0, link->started_ms + RESTART_INTERVAL_MS - clock_steady_ms()));
    } else if (++link->n_false_starts < MAX_FALSE_STARTS) {
        set_timer(link, FALSE_START_PAUSE_MS);
    } else {
        event_del(link->timer);
        machine_report(local, NULL, "the process that asks NVML crashed");
    }
}

static struct strv warden_environment(const struct local *local)
{
    struct strv env = {0};

    for (char **item = environ; *item; item++)
        strv_add(&env, *item);
    /* A server that was started from inside a job would otherwise see that job's slice. */
    strv_setenv(&env, LEDGER_ENV, NULL);
    if (local->simulation_folder) {
        auto_free char *libraries = xasprintf("%s/sim", local->parts_for_loader);

        strv_setenv(&env, "LD_LIBRARY_PATH", libraries);
        strv_setenv(&env, SIM_DIR_ENV, local->simulation_folder);
    }
    return env;
}

static int start_warden(struct local *local, struct error *err)
{
    struct warden_link *link = &local->warden;
    auto_strv struct strv env = warden_environment(local);
    int ends[2];

    link->started_ms = clock_steady_ms();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, errno, "cannot start the warden");

    auto_close int ours = ends[0], theirs = ends[1];
    pid_t pid = process_spawn_self((char *[]){"gpuslice", WARDEN_ROLE, NULL}, env.items,
                                   (int[]){theirs, local->home->fd}, 2);

    if (pid < 0)
        return error_sys(err, -pid, "cannot start the warden");
    link->fd = take_fd(&ours);
    link->readable = event_new(local->loop, link->fd, EV_READ | EV_PERSIST, on_readable, local);
    link->writable = event_new(local->loop, link->fd, EV_WRITE, on_writable, link);
    event_add(link->readable, NULL);
    set_timer(link, DISCOVERY_PATIENCE_S * 1000LL);
    return 0;
}

static void restart_warden(struct local *local)
{
    const struct supervised *attempt;
    struct error err;

    if (start_warden(local, &err) < 0) {
        log_line("%s", err.message);
        set_timer(&local->warden, RESTART_INTERVAL_MS);
        return;
    }
    local_configure(&local->executor, &local->settings);
    /* The jobs are not known yet, and a warden that was told so would destroy their instances. */
    if (!local->warden.resumed)
        return;
    LIST_FOREACH(attempt, &local->attempts, link)
        gpus_watch(attempt);
    ask(local, "synced", DISCOVERY_PATIENCE_S);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct local *local = context;

    (void)fd, (void)what;
    if (local->warden.fd < 0) {
        restart_warden(local);
        return;
    }
    /* CPU jobs can run meanwhile, and a late answer still counts. */
    local->warden.silent = true;
    machine_report(local, local->warden.state, NO_ANSWER);
}

int link_open(struct local *local, struct error *err)
{
    local->warden.outbox = json_array();
    local->warden.timer = evtimer_new(local->loop, on_timer, local);
    return start_warden(local, err);
}

void link_close(struct local *local)
{
    disconnect(&local->warden);
    if (local->warden.timer)
        event_free(local->warden.timer);
    json_decref(local->warden.outbox);
    json_decref(local->warden.state);
}

void local_configure(struct executor *executor, const struct settings *settings)
{
    struct local *local = local_of(executor);
    bool new_interval = settings->sample_interval_ms != local->settings.sample_interval_ms;
    const struct supervised *attempt;

    local->settings = *settings;
    LIST_FOREACH(attempt, &local->attempts, link)
        if (new_interval)
            samples_tell_interval(attempt);
    link_send(local, json_pack("{so}", "settings", settings_to_json(settings)));
}

void local_resume(struct executor *executor)
{
    struct local *local = local_of(executor);

    local->warden.fresh_until_ms = 0;
    local->warden.resumed = true;
    link_send(local, json_pack("{sb}", "synced", true));
}

void local_refresh(struct executor *executor)
{
    struct local *local = local_of(executor);
    struct warden_link *link = &local->warden;
    int64_t deadline_ms = clock_steady_ms() + REFRESH_WAIT_MS;

    /* A warden that is already late is not waited for again. */
    if (link->fd < 0 || !link->state || link->asked_serial ||
        clock_steady_ms() < link->fresh_until_ms)
        return;
    ask(local, "look", ANSWER_PATIENCE_S);
    while (link->asked_serial && poll(&(struct pollfd){link->fd, POLLIN}, 1,
                                      (int)max_i64(0, deadline_ms - clock_steady_ms())) > 0)
        on_readable(link->fd, EV_READ, local);
}
