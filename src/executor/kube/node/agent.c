/* The agent's loop, between the server's relay and the warden. See node.h. */
#include "base/clock.h"
#include "base/file.h"
#include "base/sock.h"
#include "executor/kube/client/transport.h"
#include "executor/kube/node/node.h"
#include "executor/kube/node/ward.h"
#include "model/settings.h"
#include "warden/warden.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

/* Readings start this far apart and draw away from there, so that a short job has some too. */
#define FIRST_GAP_MS 125
#define RESTART_WARDEN_MS 2000
#define WARDEN_PATIENCE_MS 1000
#define MOST_UNSENT_BYTES (4 * MIB)

struct agent {
    struct event_base *loop;
    int folder_fd, warden_fd;
    struct event *warden_event, *timer;
    struct bufferevent *server; /* or NULL */
    struct settings settings;
    json_t *warden_news;
    int64_t serial, warden_started_ms;
    bool synced;
    LIST_HEAD(, ward) wards;
};

static void tell_server(struct agent *self, json_t *taken)
{
    auto_json json_t *message = taken;
    auto_free char *line = json_compact(message);

    if (self->server &&
        evbuffer_get_length(bufferevent_get_output(self->server)) < MOST_UNSENT_BYTES)
        evbuffer_add_printf(bufferevent_get_output(self->server), "%s\n", line);
}

static void tell_of(struct agent *self, const struct ward *ward, const char *key, json_t *taken)
{
    tell_server(self, json_pack("{sI sI so}", "pod", (json_int_t)ward->pod, "attempt",
                                (json_int_t)ward->attempt, key, taken));
}

static void tell_warden(struct agent *self, json_t *taken, int passed_fd)
{
    auto_json json_t *message = taken;

    json_put(message, "serial", json_integer(++self->serial));
    while (self->warden_fd >= 0 &&
           sock_send(self->warden_fd, json_incref(message), passed_fd) == -EAGAIN &&
           poll(&(struct pollfd){self->warden_fd, POLLOUT}, 1, WARDEN_PATIENCE_MS) > 0)
        continue;
}

static void on_warden(evutil_socket_t fd, short what, void *context);

static void show_warden(struct agent *self, const struct ward *ward)
{
    if (ward->kit_fd < 0 || !json_array_size(json_at(ward->told, "gpus")))
        return;

    json_t *message = json_copy(ward->told);

    json_put(message, "supervisor", json_integer(ward->pid));
    json_put(message, "mounts", json_integer(ward->pid ? ward->mounts : 0));
    tell_warden(self, message, ward->kit_fd);
}

static void start_warden(struct agent *self)
{
    const struct ward *ward;
    int ends[2];

    self->warden_started_ms = clock_steady_ms();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;

    auto_close int ours = ends[0], theirs = ends[1];

    if (process_spawn_self((char *[]){"gpuslice", WARDEN_ROLE, NULL}, environ,
                           (int[]){theirs, self->folder_fd}, 2) < 0)
        return;
    self->warden_fd = take_fd(&ours);
    self->warden_event =
        event_new(self->loop, self->warden_fd, EV_READ | EV_PERSIST, on_warden, self);
    event_add(self->warden_event, NULL);
    tell_warden(self, json_pack("{so}", "settings", settings_to_json(&self->settings)), -1);
    LIST_FOREACH(ward, &self->wards, link)
        show_warden(self, ward);
    tell_warden(self, json_pack("{sb}", "synced", true), -1);
}

static struct ward *find_ward(const struct agent *self, int64_t pod)
{
    struct ward *ward;

    LIST_FOREACH(ward, &self->wards, link)
        if (ward->pod == pod)
            break;
    return ward;
}

static void take_use(struct agent *self, const json_t *figures)
{
    const struct ward *ward = find_ward(self, json_integer_value(json_array_get(figures, 0)));
    auto_json json_t *gpus = json_array();

    for (size_t at = 2; at + 3 <= json_array_size(figures); at += 3)
        json_array_append_new(gpus, json_pack("[OOO]", json_array_get(figures, at),
                                              json_array_get(figures, at + 1),
                                              json_array_get(figures, at + 2)));
    if (ward && ward->pid)
        tell_of(self, ward, "gpus", take_ptr(&gpus));
}

static void take_state(struct agent *self, const json_t *state)
{
    json_t *news = json_pack("{ss sb}", "problem", json_text_at(state, "problem"), "pids_unknown",
                             json_flag_at(state, "pids_unknown")),
           *job;
    size_t i;

    if (!json_equal(news, self->warden_news))
        tell_server(self, json_incref(news));
    json_decref(self->warden_news);
    self->warden_news = news;
    json_array_foreach(json_at(state, "jobs"), i, job) {
        struct ward *ward = find_ward(self, json_int_at(job, "id"));

        if (ward && ward->n_notes != json_int_at(job, "notes")) {
            ward->n_notes = json_int_at(job, "notes");
            tell_of(self, ward, "notes", ward_notes(ward));
        }
    }
}

static void on_warden(evutil_socket_t fd, short what, void *context)
{
    struct agent *self = context;
    auto_json json_t *message = NULL;
    int result = sock_receive(fd, &message, NULL);

    (void)what;
    for (size_t i = 0; i < json_array_size(json_at(message, "use")); i++)
        take_use(self, json_array_get(json_at(message, "use"), i));
    if (result == 0 && !json_at(message, "use"))
        take_state(self, message);
    if (result == -EPIPE) {
        event_free(take_ptr(&self->warden_event));
        fd_close(&self->warden_fd);
        timer_set_ms(self->timer, 0);
    }
}

static void look_after(struct agent *self, struct ward *ward)
{
    struct host_reading reading;
    bool was_running = ward->pid;

    if (ward_find(ward)) {
        ward->gap_ms = 0;
        ward_regrant(ward);
        show_warden(self, ward);
    }
    if (ward_read(ward, &reading))
        tell_of(self, ward, "host", host_reading_to_json(&reading));
    else if (was_running)
        show_warden(self, ward);
    ward->gap_ms =
        min_i64(max_i64(FIRST_GAP_MS, ward->gap_ms * 2), self->settings.sample_interval_ms);
    ward->due_ms = ward->has_run && !ward->pid ? INT64_MAX : clock_steady_ms() + ward->gap_ms;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct agent *self = context;
    int64_t next_ms = INT64_MAX, warden_due_ms = self->warden_started_ms + RESTART_WARDEN_MS;
    bool has_gpus = false;
    struct ward *ward;

    (void)fd, (void)what;
    LIST_FOREACH(ward, &self->wards, link) {
        if (clock_steady_ms() >= ward->due_ms)
            look_after(self, ward);
        next_ms = min_i64(next_ms, ward->due_ms);
        has_gpus |= ward->kit_fd >= 0;
    }
    /* Only with every job known, or it would lend memory that is booked. */
    if (has_gpus && self->synced && self->warden_fd < 0) {
        if (clock_steady_ms() >= warden_due_ms)
            start_warden(self);
        next_ms = min_i64(next_ms, self->warden_started_ms + RESTART_WARDEN_MS);
    }
    if (next_ms != INT64_MAX)
        timer_set_ms(self->timer, next_ms - clock_steady_ms());
}

static void forget(struct agent *self, struct ward *ward)
{
    tell_warden(self, json_pack("{sI}", "forget", (json_int_t)ward->pod), -1);
    LIST_REMOVE(ward, link);
    ward_free(ward);
}

static void watch(struct agent *self, json_t *message)
{
    struct ward *ward = find_ward(self, json_int_at(message, "watch"));

    if (ward && ward->attempt != json_int_at(message, "attempt"))
        forget(self, take_ptr(&ward));
    if (!ward) {
        ward = ward_new(json_int_at(message, "watch"), json_int_at(message, "attempt"));
        LIST_INSERT_HEAD(&self->wards, ward, link);
    }
    if (!ward->named && ward->n_notes)
        tell_of(self, ward, "notes", ward_notes(ward));
    json_decref(ward->told);
    ward->told = json_incref(message);
    ward->named = true;
    ward->due_ms = ward->has_run ? ward->due_ms : 0;
    ward_regrant(ward);
    show_warden(self, ward);
}

static void forget_unnamed(struct agent *self)
{
    for (struct ward *ward = LIST_FIRST(&self->wards), *next; ward; ward = next) {
        next = LIST_NEXT(ward, link);
        if (!ward->named)
            forget(self, ward);
    }
    self->synced = true;
}

static void serve(struct agent *self, json_t *message)
{
    const struct ward *concluded = find_ward(self, json_int_at(message, "conclude"));
    struct ward *forgotten = find_ward(self, json_int_at(message, "forget"));
    struct error ignored;

    if (json_at(message, "settings")) {
        settings_read(&self->settings, json_at(message, "settings"), NULL, &ignored);
        tell_warden(self, json_incref(message), -1);
    } else if (json_at(message, "watch")) {
        watch(self, message);
    } else if (json_at(message, "synced")) {
        forget_unnamed(self);
    } else if (concluded) {
        tell_of(self, concluded, "notes", ward_notes(concluded));
        tell_of(self, concluded, "outcome", ward_outcome(concluded));
    } else if (forgotten) {
        forget(self, forgotten);
    }
}

static void on_lines(struct bufferevent *server, void *context)
{
    struct agent *self = context;
    struct error ignored;
    size_t length;

    for (char *line;
         (line = evbuffer_readln(bufferevent_get_input(server), &length, EVBUFFER_EOL_LF));
         free(line)) {
        auto_json json_t *message = NULL;

        if (json_parse(line, length, &message, &ignored) == 0)
            serve(self, message);
    }
    timer_set_ms(self->timer, 0);
}

static void hang_up(struct bufferevent *server, short what, void *context)
{
    struct agent *self = context;

    (void)server, (void)what;
    if (self->server)
        bufferevent_free(take_ptr(&self->server));
}

/* An earlier relay may not have noticed that its server is gone. */
static void on_relay(evutil_socket_t listener, short what, void *context)
{
    struct agent *self = context;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ward *ward;

    if (fd < 0)
        return;
    hang_up(NULL, what, self);
    self->server = bufferevent_socket_new(self->loop, fd, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(self->server, on_lines, NULL, hang_up, self);
    bufferevent_enable(self->server, EV_READ);
    LIST_FOREACH(ward, &self->wards, link)
        ward->named = false;
    tell_server(self, json_incref(self->warden_news));
}

int agent_main(void)
{
    struct agent self = {event_base_new(),
                         open(POD_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                         -1,
                         .settings = settings_default(),
                         .warden_news = json_pack("{ss}", "problem", ""),
                         .warden_started_ms = -RESTART_WARDEN_MS};
    int listener = sock_listen(self.folder_fd, AGENT_SOCKET, SOCK_STREAM);

    if (!self.loop || listener < 0) {
        log_line("cannot listen in " POD_FOLDER ": this role is for a warden's pod");
        return EXIT_FAILURE;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    self.timer = evtimer_new(self.loop, on_timer, &self);
    event_add(event_new(self.loop, listener, EV_READ | EV_PERSIST, on_relay, &self), NULL);
    return event_base_dispatch(self.loop) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
