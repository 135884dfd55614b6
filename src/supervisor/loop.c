/* Watching over a job that has been started. */
#include "base/clock.h"
#include "base/sock.h"
#include "supervisor/private.h"
#include "supervisor/record.h"
#include "supervisor/session.h"

#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long a job that reads a pipe waits for its client to attach. */
#define ATTACH_PATIENCE_MS 60000

/* SIGKILL is repeated, for processes that were being forked when it was sent. */
#define KILL_AGAIN_MS 100
#define KILL_AGAIN_MAX_MS 10000

enum {
    POLL_SIGNALS = STREAMS_N_POLLS,
    POLL_LISTENER,
    POLL_SERVER,
    POLL_CONTAINER,
    POLL_ENCLOSURE,
    POLL_CONTAINER_EXIT,
    N_POLLS
};

static void tell_server(const struct supervisor *self, const char *event, json_t *taken)
{
    sock_send(self->server, json_pack("{so}", event, taken), -1);
}

/* The driver of a container that runs is spared, so that it can report and clean up, unless it
 * takes too long. */
static struct process_tree job_tree(const struct supervisor *self)
{
    int64_t mounts = self->site.container ? container_mounts(self->site.container) : 0;

    if (mounts && self->leader && self->child && self->kill_again_ms < KILL_AGAIN_MAX_MS)
        return (struct process_tree){.mounts = mounts};
    return (struct process_tree){getpid(), self->plan.tag, mounts, plan_tagged(&self->plan).owner};
}

static void begin_ending_tree(struct supervisor *self)
{
    struct process_tree tree = job_tree(self);

    if (self->kill_deadline_ms != NEVER)
        return;
    process_tree_signal(&tree, SIGTERM);
    /* A stopped process would not see the SIGTERM. */
    process_tree_signal(&tree, SIGCONT);
    streams_part_with_shells(&self->streams, &tree);
    self->kill_deadline_ms = clock_steady_ms() + self->plan.spec.grace_period_ms;
    self->timeout_ms = NEVER;
}

static void stop_job(struct supervisor *self)
{
    self->outcome.stopped |= self->child != 0;
    begin_ending_tree(self);
}

static void take_breach(struct supervisor *self, struct breach breach)
{
    if (breach.note[0])
        streams_note(&self->streams, breach.note);
    if (!breach.verdict.reason[0])
        return;
    if (!self->outcome.verdict.reason[0] && self->child)
        self->outcome.verdict = breach.verdict;
    /* Memory is wanted now, so there is no grace. */
    if (text_equal(breach.verdict.reason, VERDICT_OOM_KILLED))
        self->kill_deadline_ms = clock_steady_ms();
    else
        begin_ending_tree(self);
}

/* Returns whether any of the job's processes are left. Orphans come to us, so if there are any,
 * one of them is our child. */
static bool reap(struct supervisor *self)
{
    bool was_running = self->child;
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid != self->child)
            continue;
        self->child = 0;
        self->outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : UNSET;
        self->outcome.exit_code =
            WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
    if (pid == 0 && was_running && !self->child) {
        /* Only the container was told to end so far, and not the sessions of exec. */
        if (self->site.container)
            self->kill_deadline_ms = NEVER;
        begin_ending_tree(self);
    }
    return pid == 0;
}

static bool serve_signals(struct supervisor *self)
{
    struct signalfd_siginfo info;
    bool terminated = false;

    while (read(self->signals, &info, sizeof(info)) == sizeof(info))
        terminated |= info.ssi_signo != SIGCHLD;
    if (!reap(self))
        return false;
    if (terminated)
        stop_job(self);
    return true;
}

static void start_session(struct supervisor *self, const json_t *request, int client)
{
    if (fork() != 0)
        return;
    /* The lock among these would make a dead supervisor look alive. */
    for (int i = 0; i < SUPERVISOR_N_FDS; i++)
        fd_close(&self->fds[i]);
    fd_close(&self->server);
    fd_close(&self->signals);
    streams_close(&self->streams);
    _exit(session_run(&self->site, request, client));
}

static void change_resources(struct supervisor *self, const json_t *message)
{
    struct resources *resources = &self->plan.spec.resources;
    auto_spec struct spec changed = spec_empty();
    struct error err;

    if (spec_read(&changed, message, NULL, &err) < 0 ||
        (!memcmp(&resources->cpu_millis, &changed.resources.cpu_millis, sizeof(struct bounds)) &&
         !memcmp(&resources->memory_bytes, &changed.resources.memory_bytes, sizeof(struct bounds))))
        return;
    resources->cpu_millis = changed.resources.cpu_millis;
    resources->memory_bytes = changed.resources.memory_bytes;
    if (enclosure_change(self->site.enclosure, &err) < 0 ||
        (self->site.container && container_change(self->site.container, &err) < 0))
        streams_note(&self->streams, err.message);
}

static void signal_job(struct supervisor *self, int signal)
{
    if (self->leader && self->child)
        kill(-self->leader, signal);
    else if (signal == SIGINT || signal == SIGTERM)
        stop_job(self);
}

static void serve_server(struct supervisor *self)
{
    struct process_tree tree = job_tree(self);
    auto_json json_t *message = NULL;
    auto_close int passed_fd = -1;

    if (sock_receive(self->server, &message, &passed_fd) == -EPIPE)
        fd_close(&self->server);
    if (json_at(message, "stop") && reap(self))
        stop_job(self);
    if (json_at(message, "signal"))
        signal_job(self, (int)json_int_at(message, "signal"));
    if (json_at(message, "attach") && passed_fd >= 0)
        streams_attach(&self->streams, take_fd(&passed_fd));
    if (json_at(message, "exec") && passed_fd >= 0 && self->leader &&
        self->kill_deadline_ms == NEVER)
        start_session(self, json_at(message, "exec"), passed_fd);
    if (json_at(message, "await"))
        self->awaited_size = min_i64(self->awaited_size, json_int_at(message, "await"));
    if (json_at(message, "resources"))
        change_resources(self, message);
    if (json_at(message, "sample_interval_ms"))
        readings_set_interval(&self->readings, json_int_at(message, "sample_interval_ms"));
    if (json_at(message, "sample"))
        readings_take(self, &tree);
    if (json_at(message, "note"))
        streams_note(&self->streams, json_text_at(message, "note"));
    if (json_at(message, "evict") && self->leader)
        take_breach(self,
                    enclosure_evict(self->site.enclosure, &tree, json_text_at(message, "evict")));
}

static void accept_server(struct supervisor *self)
{
    int fd = accept4(self->fds[SUPERVISOR_LISTENER_FD], NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0)
        return;
    fd_close(&self->server);
    self->server = fd;
    tell_server(self, "started", json_true());
    if (!self->leader && self->progress[0])
        tell_server(self, "progress", json_text(self->progress));
}

void loop_note_start(struct supervisor *self, pid_t leader)
{
    const struct spec *spec = &self->plan.spec;

    self->leader = leader;
    record_start(self->fds[SUPERVISOR_RECORD_FD], leader);

    int64_t now = clock_steady_ms();

    if (spec->takes_input)
        self->attach_deadline_ms = now + ATTACH_PATIENCE_MS;
    if (spec->timeout_ms != UNSET)
        self->timeout_ms = now + spec->timeout_ms;
    readings_start(&self->readings);
    tell_server(self, "started", json_true());
}

static void serve_container(struct supervisor *self)
{
    struct container_news news = container_read(self->site.container);

    if (news.progress[0]) {
        memcpy(self->progress, news.progress, sizeof(self->progress));
        tell_server(self, "progress", json_text(self->progress));
    }
    if (news.pid) {
        enclosure_adopt(self->site.enclosure, news.pid, news.limits_memory);
        readings_await_exit(&self->readings, news.pid);
        /* The warden is to know its processes before they reach a GPU. */
        record_mounts(self->fds[SUPERVISOR_RECORD_FD], container_mounts(self->site.container));
        tell_server(self, "started", json_true());
        container_proceed(self->site.container);
    }
    if (news.leader)
        loop_note_start(self, news.leader);
}

static struct breach out_of_time(const struct spec *spec)
{
    struct breach breach = {.verdict.reason = VERDICT_TIMEOUT};

    snprintf(breach.verdict.message, sizeof(breach.verdict.message),
             "It ran for longer than its --timeout of %s. Raise that to give it more time.",
             quantity_format_duration(spec->timeout_ms).text);
    return breach;
}

static void serve_deadlines(struct supervisor *self, bool enclosure_stirred)
{
    struct process_tree tree = job_tree(self);
    int64_t now = clock_steady_ms();

    if (now >= self->attach_deadline_ms) {
        self->attach_deadline_ms = NEVER;
        streams_stop_waiting_for_client(&self->streams);
    }
    if (now >= self->timeout_ms) {
        self->timeout_ms = NEVER;
        take_breach(self, out_of_time(&self->plan.spec));
    }
    if (now >= self->readings.due_ms)
        readings_take(self, &tree);
    if (enclosure_stirred || now >= enclosure_deadline_ms(self->site.enclosure))
        take_breach(self, enclosure_check(self->site.enclosure, &tree));
    if (clock_steady_ms() >= self->kill_deadline_ms) {
        process_tree_signal(&tree, SIGKILL);
        self->kill_again_ms = min_i64(self->kill_again_ms * 2 + KILL_AGAIN_MS, KILL_AGAIN_MAX_MS);
        self->kill_deadline_ms = now + self->kill_again_ms;
    }
}

static int poll_timeout(const struct supervisor *self)
{
    const int64_t deadlines[] = {self->attach_deadline_ms,
                                 self->timeout_ms,
                                 self->kill_deadline_ms,
                                 self->readings.due_ms,
                                 enclosure_deadline_ms(self->site.enclosure),
                                 streams_deadline_ms(&self->streams)};
    int64_t first = NEVER;

    for (size_t i = 0; i < ARRAY_LEN(deadlines); i++)
        first = min_i64(first, deadlines[i]);
    return first == NEVER ? -1 : (int)min_i64(max_i64(first - clock_steady_ms(), 0), INT32_MAX);
}

void loop_run(struct supervisor *self)
{
    for (;;) {
        struct pollfd polls[N_POLLS] = {
            [POLL_SIGNALS] = {self->signals, POLLIN},
            [POLL_LISTENER] = {self->fds[SUPERVISOR_LISTENER_FD], POLLIN},
            [POLL_SERVER] = {self->server, POLLIN},
            [POLL_ENCLOSURE] = enclosure_poll(self->site.enclosure),
            [POLL_CONTAINER_EXIT] = {self->readings.exit_fd, POLLIN},
            [POLL_CONTAINER] = {self->site.container ? container_fd(self->site.container) : -1,
                                POLLIN}};

        streams_prepare_poll(&self->streams, polls);
        poll(polls, N_POLLS, poll_timeout(self));
        if (polls[POLL_CONTAINER_EXIT].revents) {
            enclosure_read(self->site.enclosure, NULL);
            fd_close(&self->readings.exit_fd);
        }
        streams_serve(&self->streams, polls);
        if (polls[POLL_CONTAINER].revents)
            serve_container(self);
        if (polls[POLL_SERVER].revents)
            serve_server(self);
        if (polls[POLL_LISTENER].revents)
            accept_server(self);
        if (polls[POLL_SIGNALS].revents && !serve_signals(self))
            return;
        serve_deadlines(self, polls[POLL_ENCLOSURE].revents);
        if (streams_output_size(&self->streams) > self->awaited_size) {
            self->awaited_size = NEVER;
            tell_server(self, "output", json_true());
        }
    }
}
