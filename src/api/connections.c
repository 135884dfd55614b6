/* libevent 2.1 limits only the size of one request, and tells of a connection only by asking for
 * its bufferevent. From that we learn of its socket, of each byte that comes, and of its end. */
#include "api/connections.h"

#include "base/clock.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <sys/queue.h>
#include <unistd.h>

#define MAX_HEAD_BYTES (64 * 1024)
#define MAX_BODY_BYTES (16 * MIB)

/* libevent counts neither the lines between chunks, nor what follows a request. */
#define MAX_RECEIVED_BYTES (MAX_BODY_BYTES + MIB)

#define LEAST_BYTES_PER_MS 16
#define MAX_EXCHANGES 4096
#define MAX_STREAMS 8192

/* For all large requests and answers together. Those that are not yet stale are left to finish. */
#define MAX_HELD_BYTES (256 * MIB)
#define SMALL_BYTES MAX_HEAD_BYTES
#define STALE_MS 5000

enum phase {
    PHASE_NEW,
    PHASE_READING, /* or idle, if nothing has been received */
    PHASE_ANSWERING,
    PHASE_STREAMING,
    PHASE_DROPPED,
    N_PHASES
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct connections *all;
    struct bufferevent *socket;
    struct event *timer;
    int fd;
    enum phase phase;
    int64_t since_ms, moved_ms; /* when the phase began, and when its latest bytes came */
    int64_t received_bytes, answer_bytes;
    size_t unsent_bytes; /* at the latest look */
    uid_t uid;           /* of a stream */
    void (*closed)(void *context);
    void *context;
};

struct connections {
    const struct settings *settings;
    TAILQ_HEAD(connection_list, connection) in[N_PHASES]; /* the longest there comes first */
    int64_t n_in[N_PHASES];
    int64_t most_exchanges, most_streams;
    int64_t held_bytes;
    struct connection **by_fd;
    size_t n_fds;
};

static int64_t held_by(const struct connection *self)
{
    int64_t bytes = self->received_bytes + self->answer_bytes;

    return bytes > SMALL_BYTES ? bytes : 0;
}

static void hold(struct connection *self, int64_t received_bytes, int64_t answer_bytes)
{
    self->all->held_bytes -= held_by(self);
    self->received_bytes = received_bytes;
    self->answer_bytes = answer_bytes;
    self->all->held_bytes += held_by(self);
}

static void look_again_in(struct connection *self, int64_t ms)
{
    evtimer_add(self->timer, (&(struct timeval){ms / 1000, ms % 1000 * 1000}));
}

static void leave_phase(struct connection *self)
{
    TAILQ_REMOVE(&self->all->in[self->phase], self, link);
    self->all->n_in[self->phase]--;
}

static void join_phase(struct connection *self, enum phase phase)
{
    self->phase = phase;
    self->since_ms = self->moved_ms = clock_steady_ms();
    self->unsent_bytes = SIZE_MAX;
    TAILQ_INSERT_TAIL(&self->all->in[phase], self, link);
    self->all->n_in[phase]++;
}

static void enter(struct connection *self, enum phase phase)
{
    leave_phase(self);
    join_phase(self, phase);
    if (phase == PHASE_READING || phase == PHASE_ANSWERING)
        look_again_in(self, self->all->settings->client_timeout_ms);
    else
        evtimer_del(self->timer);
}

static void connection_free(struct connection *self)
{
    hold(self, 0, 0);
    leave_phase(self);
    event_free(self->timer);
    free(self);
}

/* Past libevent, which has no request to answer yet. */
static void send_problem(int fd, int status, const char *title, const char *detail)
{
    auto_json json_t *problem = json_pack("{ss ss si ss}", "type", "about:blank", "title", title,
                                          "status", status, "detail", detail);
    auto_free char *body = json_compact(problem);
    auto_free char *answer =
        xasprintf("HTTP/1.1 %d %s\r\nContent-Type: application/problem+json\r\n"
                  "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                  status, title, strlen(body), body);

    send(fd, answer, strlen(answer), MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* libevent then closes it in its own time, as after a timeout of its own. */
static void drop(struct connection *self, int status, const char *title, const char *detail)
{
    if (self->phase == PHASE_READING && self->received_bytes)
        send_problem(self->fd, status, title, detail);
    hold(self, 0, 0);
    enter(self, PHASE_DROPPED);
    bufferevent_disable(self->socket, EV_READ | EV_WRITE);
    bufferevent_trigger_event(self->socket, BEV_EVENT_READING | BEV_EVENT_TIMEOUT,
                              BEV_TRIG_DEFER_CALLBACKS);
}

static void drop_for_room(struct connection *self)
{
    drop(self, HTTP_SERVUNAVAIL, "Service Unavailable",
         "the server has too many unfinished requests. Try again.");
}

static struct connection *older_of(struct connection *a, struct connection *b)
{
    return !a || (b && b->since_ms < a->since_ms) ? b : a;
}

static struct connection *first_holder(const struct connections *all, enum phase phase)
{
    struct connection *one;

    TAILQ_FOREACH(one, &all->in[phase], link)
        if (held_by(one))
            break;
    return one;
}

/* If the oldest always gave way, then in a crowd none would ever get to its end. */
static void make_room_in_memory(struct connections *all)
{
    while (all->held_bytes > MAX_HELD_BYTES) {
        struct connection *one =
            older_of(first_holder(all, PHASE_READING), first_holder(all, PHASE_ANSWERING));

        if (clock_steady_ms() - one->since_ms < STALE_MS)
            TAILQ_FOREACH_REVERSE(one, &all->in[PHASE_READING], connection_list, link)
        if (held_by(one))
            break;
        if (!one)
            return;
        drop_for_room(one);
    }
}

static void drop_as_too_large(struct connection *self)
{
    drop(self, HTTP_ENTITYTOOLARGE, "Content Too Large", "a body has at most 16 MiB.");
}

/* What is written before a request has reached us is libevent's own. Its refusals are pages of HTML
 * that name no cause, so ours are sent in their place. */
static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change, void *context)
{
    struct connection *self = context;
    const size_t status_at = strlen("HTTP/1.1 ");
    struct evbuffer_iovec piece;
    struct evbuffer_ptr place;

    if (self->phase != PHASE_READING || change->n_added < status_at + 3 ||
        evbuffer_ptr_set(output, &place, change->orig_size + status_at, EVBUFFER_PTR_SET) < 0 ||
        evbuffer_peek(output, 3, &place, &piece, 1) != 1)
        return;
    if (memcmp(piece.iov_base, "400", 3) == 0)
        drop(self, HTTP_BADREQUEST, "Bad Request",
             "this is not well-formed HTTP/1.1, or its line and headers have more than 64 KiB.");
    else if (memcmp(piece.iov_base, "413", 3) == 0)
        drop_as_too_large(self);
    else if (memcmp(piece.iov_base, "417", 3) == 0)
        drop(self, HTTP_EXPECTATIONFAILED, "Expectation Failed", "Expect takes only 100-continue.");
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    struct connection *self = context;
    int64_t bytes = self->received_bytes + (int64_t)change->n_added;

    (void)input;
    if (!change->n_added || self->phase == PHASE_DROPPED)
        return;
    if (self->phase == PHASE_READING && !self->received_bytes)
        enter(self, PHASE_READING); /* its idle time does not count against the request */
    self->moved_ms = clock_steady_ms();
    hold(self, bytes, self->answer_bytes);
    if (bytes > (self->phase == PHASE_STREAMING ? SMALL_BYTES : MAX_RECEIVED_BYTES))
        drop_as_too_large(self);
    else if (held_by(self))
        make_room_in_memory(self->all);
}

static void on_close(struct evhttp_connection *connection, void *context)
{
    struct connection *self = context;

    (void)connection;
    if (self->closed)
        self->closed(self->context);
    evbuffer_remove_cb(bufferevent_get_input(self->socket), on_input, self);
    evbuffer_remove_cb(bufferevent_get_output(self->socket), on_output, self);
    self->all->by_fd[self->fd] = NULL;
    connection_free(self);
}

/* The newcomer is never the one to go, or idle connections could lock everybody out. */
static void adopt(struct connection *self)
{
    struct connections *all = self->all;
    void *connection = NULL;

    if (all->n_in[PHASE_READING] + all->n_in[PHASE_ANSWERING] >= all->most_exchanges)
        drop_for_room(
            older_of(TAILQ_FIRST(&all->in[PHASE_READING]), TAILQ_FIRST(&all->in[PHASE_ANSWERING])));
    self->fd = bufferevent_getfd(self->socket);
    if ((size_t)self->fd >= all->n_fds) {
        size_t count = 2 * (size_t)self->fd + 1;

        all->by_fd = xreallocarray(all->by_fd, count, sizeof(struct connection *));
        all->n_fds = count;
    }
    all->by_fd[self->fd] = self;
    bufferevent_getcb(self->socket, NULL, NULL, NULL, &connection);
    evhttp_connection_set_closecb(connection, on_close, self);
    evbuffer_add_cb(bufferevent_get_input(self->socket), on_input, self);
    evbuffer_add_cb(bufferevent_get_output(self->socket), on_output, self);
    enter(self, PHASE_READING);
}

static void check_sender(struct connection *self)
{
    int64_t earned_ms = self->since_ms + self->received_bytes / LEAST_BYTES_PER_MS;
    int64_t left_ms = min_i64(self->moved_ms, earned_ms) + self->all->settings->client_timeout_ms -
                      clock_steady_ms();

    if (left_ms > 0)
        look_again_in(self, left_ms);
    else
        drop(self, 408, "Request Timeout", "the request came too slowly, or stopped coming.");
}

/* With nothing to send, it is the server that is taking its time. */
static void check_reader(struct connection *self)
{
    size_t unsent_bytes = evbuffer_get_length(bufferevent_get_output(self->socket));

    if (unsent_bytes && unsent_bytes == self->unsent_bytes) {
        drop_for_room(self);
        return;
    }
    self->unsent_bytes = unsent_bytes;
    look_again_in(self, self->all->settings->client_timeout_ms);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct connection *self = context;

    (void)fd, (void)what;
    if (self->phase == PHASE_NEW)
        adopt(self);
    else if (self->phase == PHASE_READING)
        check_sender(self);
    else
        check_reader(self);
}

/* It has no socket yet. The event runs once it has, and before anything is read from that. */
static struct bufferevent *on_accept(struct event_base *loop, void *all)
{
    struct connection *self = xcalloc(1, sizeof(*self));

    self->all = all;
    self->socket = bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE);
    self->timer = evtimer_new(loop, on_timer, self);
    join_phase(self, PHASE_NEW);
    event_active(self->timer, EV_TIMEOUT, 0);
    return self->socket;
}

struct connections *connections_new(const struct settings *settings)
{
    struct connections *all = xcalloc(1, sizeof(*all));
    /* A stream may also have a log open, and jobs need their descriptors too. */
    int64_t share = sysconf(_SC_OPEN_MAX) / 4;

    *all = (struct connections){settings, .most_exchanges = min_i64(MAX_EXCHANGES, share),
                                .most_streams = min_i64(MAX_STREAMS, share)};
    for (size_t i = 0; i < N_PHASES; i++)
        TAILQ_INIT(&all->in[i]);
    return all;
}

void connections_free(struct connections *all)
{
    for (struct connection *one = TAILQ_FIRST(&all->in[PHASE_NEW]), *next; one; one = next) {
        next = TAILQ_NEXT(one, link);
        connection_free(one);
    }
    free(all->by_fd);
    free(all);
}

void connections_watch(struct connections *all, struct evhttp *server)
{
    evhttp_set_max_headers_size(server, MAX_HEAD_BYTES);
    evhttp_set_max_body_size(server, MAX_BODY_BYTES);
    evhttp_set_bevcb(server, on_accept, all);
}

static struct connection *find(const struct connections *all, struct evhttp_request *http)
{
    return all->by_fd[bufferevent_getfd(
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(http)))];
}

static void on_answered(struct evhttp_request *http, void *context)
{
    struct connection *self = context;

    (void)http;
    if (self->phase == PHASE_DROPPED)
        return;
    hold(self, (int64_t)evbuffer_get_length(bufferevent_get_input(self->socket)), 0);
    enter(self, PHASE_READING);
}

int connections_begin(struct connections *all, struct evhttp_request *http, struct error *err)
{
    struct connection *self = find(all, http);

    if (self->phase == PHASE_DROPPED)
        return error_refuse(err, EAGAIN, "the connection is being closed.");
    enter(self, PHASE_ANSWERING);
    evhttp_request_set_on_complete_cb(http, on_answered, self);
    return 0;
}

void connections_hold_answer(struct connections *all, struct evhttp_request *http)
{
    struct connection *self = find(all, http);

    if (self->phase != PHASE_ANSWERING)
        return;
    hold(self, self->received_bytes,
         (int64_t)evbuffer_get_length(evhttp_request_get_output_buffer(http)));
    enter(self, PHASE_ANSWERING);
    make_room_in_memory(all);
}

int connections_begin_stream(struct connections *all, struct evhttp_request *http, uid_t uid,
                             struct error *err)
{
    struct connection *self = find(all, http), *other;
    int n_own = 0;

    TAILQ_FOREACH(other, &all->in[PHASE_STREAMING], link)
        n_own += other->uid == uid;
    /* So nobody gets more than half of what the others have left. */
    if (n_own >= all->most_streams - all->n_in[PHASE_STREAMING])
        return error_refuse(err, EAGAIN,
                            "you are following %d logs and workloads, and the server has room for "
                            "no more of yours. End some.",
                            n_own);
    evbuffer_drain(evhttp_request_get_input_buffer(http), SIZE_MAX);
    hold(self, 0, 0);
    self->uid = uid;
    enter(self, PHASE_STREAMING);
    return 0;
}

void connections_on_close(struct connections *all, struct evhttp_request *http,
                          void (*closed)(void *context), void *context)
{
    struct connection *self = find(all, http);

    self->closed = closed;
    self->context = context;
}
