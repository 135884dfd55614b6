/* Joins a client's frames to the streams of a process in a pod: a command of `exec`, or as the
 * attempt's console, the job itself. Of a gang it is always rank 0. */
#include "executor/kube/private.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>

#define DEFAULT_SHELL "command -v bash >/dev/null && exec bash; exec /bin/sh"
#define MOST_BUFFERED_BYTES (4 * (size_t)FRAME_CHUNK_SIZE)
#define MAX_PATH_BYTES (512 * 1024UL)
#define ATTACH_AGAIN_MS 1000

/* As a shell has them, and gpuslice for its own errors. */
enum {
    EXIT_NOT_STARTED = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

struct session {
    LIST_ENTRY(session) link;
    struct kube *kube;
    struct run *run;            /* of a console, and otherwise NULL */
    struct bufferevent *client; /* or NULL */
    struct tunnel *tunnel;      /* or NULL */
    struct buf path;            /* of a command that has yet to be started */
    bool takes_input, has_terminal, separate_stderr, input_ended;
    int64_t rows, columns; /* yet to be sent, or UNSET */
};

void session_free(struct session *self)
{
    if (!self)
        return;
    if (self->run)
        self->run->console = NULL;
    if (self->client)
        bufferevent_free(self->client);
    tunnel_free(self->tunnel);
    buf_clear(&self->path);
    LIST_REMOVE(self, link);
    free(self);
}

void sessions_close(struct kube *kube)
{
    for (struct session *self = LIST_FIRST(&kube->sessions), *next; self; self = next) {
        next = LIST_NEXT(self, link);
        session_free(self);
    }
}

static struct session *session_new(struct kube *kube, const struct spec *spec, bool has_terminal)
{
    struct session *self = xcalloc(1, sizeof(*self));

    *self = (struct session){.kube = kube,
                             .takes_input = spec->takes_input || has_terminal,
                             .has_terminal = has_terminal,
                             .separate_stderr = spec->separate_stderr,
                             .rows = spec->terminal.rows,
                             .columns = spec->terminal.columns};
    LIST_INSERT_HEAD(&kube->sessions, self, link);
    return self;
}

static void send_frame(struct session *self, enum frame_kind kind, const char *bytes, size_t length)
{
    char header[FRAME_HEADER_SIZE];

    frame_put_header(header, kind, length);
    bufferevent_write(self->client, header, sizeof(header));
    bufferevent_write(self->client, bytes, length);
}

static void send_size(struct session *self)
{
    struct word size =
        word_format("{\"Width\":%" PRId64 ",\"Height\":%" PRId64 "}", self->columns, self->rows);

    if (self->has_terminal && self->rows > 0 && self->columns > 0)
        tunnel_send(self->tunnel, TUNNEL_RESIZE, size.text, strlen(size.text));
    self->rows = UNSET;
}

/* Piped input that stops short must not pass for the whole, so it counts as cut off until its end
 * has been sent. */
static void record_input(struct session *self, bool is_end)
{
    struct run *run = self->run;

    if (run && !self->has_terminal &&
        (is_end ? json_at(run->record, "input_begun") != NULL
                : !json_at(run->record, "input_begun")))
        folder_record(run, json_pack("{sb}", is_end ? "input_ended" : "input_begun", true), false);
}

static void take_frame(struct session *self, struct frame frame)
{
    const uint8_t *size = (const uint8_t *)frame.data;

    if (frame.kind == FRAME_RESIZE && frame.length == 4) {
        self->rows = size[0] << 8 | size[1];
        self->columns = size[2] << 8 | size[3];
        send_size(self);
    }
    if (frame.kind != FRAME_STDIN || !self->takes_input || self->input_ended)
        return;
    record_input(self, !frame.length);
    self->input_ended = !frame.length && !self->has_terminal;
    if (frame.length)
        tunnel_send(self->tunnel, TUNNEL_STDIN, frame.data, frame.length);
    else if (self->input_ended)
        tunnel_end_input(self->tunnel);
}

static void feed(void *context)
{
    struct session *self = context;
    struct evbuffer *input = self->client ? bufferevent_get_input(self->client) : NULL;
    struct frame frame;

    if (tunnel_is_open(self->tunnel))
        send_size(self);
    while (input && tunnel_has_room(self->tunnel)) {
        size_t length = min_i64((int64_t)evbuffer_get_length(input), FRAME_CHUNK_SIZE);
        size_t size =
            frame_read((const char *)evbuffer_pullup(input, (ssize_t)length), length, &frame);

        if (!size)
            break;
        take_frame(self, frame);
        evbuffer_drain(input, size);
    }
}

static void on_output(void *context, enum tunnel_channel channel, const char *bytes, size_t length)
{
    struct session *self = context;

    if (self->run) {
        folder_log(self->run, FRAME_STDOUT, bytes, length);
        tail_skip_to_now(self->run->pods);
    }
    for (size_t done = 0; !self->run && self->client && done < length; done += FRAME_CHUNK)
        send_frame(self,
                   channel == TUNNEL_STDERR && self->separate_stderr ? FRAME_STDERR : FRAME_STDOUT,
                   bytes + done, min_i64((int64_t)(length - done), FRAME_CHUNK));
    if (!self->run && self->client &&
        evbuffer_get_length(bufferevent_get_output(self->client)) > MOST_BUFFERED_BYTES)
        tunnel_pause(self->tunnel, true);
}

static void on_parted(struct bufferevent *client, void *context)
{
    (void)client;
    session_free(context);
}

static void on_client_gone(struct bufferevent *client, short what, void *context);

static void end_command(struct session *self, int exit_code, const char *problem)
{
    if (exit_code < 0)
        exit_code = strstr(problem, "executable file not found") || strstr(problem, "no such file")
                        ? EXIT_NOT_FOUND
                    : strstr(problem, "permission denied") ? EXIT_CANNOT_RUN
                                                           : EXIT_NOT_STARTED;

    auto_json json_t *end =
        json_pack("{si so}", "exit_code", exit_code, "message", json_text(problem));
    auto_free char *text = json_compact(end);

    send_frame(self, FRAME_EXIT, text, strlen(text));
    bufferevent_setcb(self->client, NULL, on_parted, on_client_gone, self);
}

static void on_closed(void *context, int exit_code, const char *problem)
{
    struct session *self = context;
    struct run *run = self->run;

    tunnel_free(take_ptr(&self->tunnel));
    if (!run && self->client) {
        end_command(self, exit_code, problem);
        return;
    }
    if (run && self->has_terminal) {
        run->pods->tail.caught_up = false;
        run->pods->tail.done |= exit_code >= 0;
        run->console_again_ms = clock_steady_ms() + ATTACH_AGAIN_MS;
        kube_advance_soon(run->kube);
        return;
    }
    /* A job that has ended by itself has had all that it wanted. */
    if (run && exit_code >= 0)
        record_input(self, true);
    session_free(self);
}

static void open_tunnel(struct session *self, const char *path)
{
    self->tunnel = tunnel_open(&self->kube->client, path,
                               (struct tunnel_hooks){self, feed, on_output, on_closed});
}

static void on_client_readable(struct bufferevent *client, void *context)
{
    struct session *self = context;

    (void)client;
    /* Until the client has spoken, what we wrote could overtake the server's reply. */
    if (self->path.length)
        open_tunnel(self, self->path.data);
    buf_clear(&self->path);
    feed(self);
}

static void on_client_drained(struct bufferevent *client, void *context)
{
    const struct session *self = context;

    (void)client;
    if (self->tunnel)
        tunnel_pause(self->tunnel, false);
}

static void on_client_gone(struct bufferevent *client, short what, void *context)
{
    struct session *self = context;

    (void)client, (void)what;
    /* A terminal outlives its client, and input that is whole may still be on its way. */
    if (self->run && (self->has_terminal || self->input_ended))
        bufferevent_free(take_ptr(&self->client));
    else
        session_free(self);
}

static int take_client(struct session *self, int fd, struct error *err)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    if (copy < 0)
        return error_sys(err, errno, "cannot take the connection");
    if (self->client) {
        char taken[FRAME_HEADER_SIZE];

        frame_put_header(taken, FRAME_TAKEN, 0);
        send(bufferevent_getfd(self->client), taken, sizeof(taken), MSG_NOSIGNAL | MSG_DONTWAIT);
        bufferevent_free(self->client);
    }
    self->client = bufferevent_socket_new(self->kube->loop, copy, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(self->client, on_client_readable, on_client_drained, on_client_gone, self);
    bufferevent_setwatermark(self->client, EV_READ, 0, MOST_BUFFERED_BYTES);
    bufferevent_enable(self->client, EV_READ);
    return 0;
}

static struct run *running(struct executor *executor, int64_t id, struct error *err)
{
    struct run *run = run_find(kube_of(executor), id);

    if (run && !run->pods->is_over && container_is(run->pods->seen, "main", "running"))
        return run;
    error_set(err, true, EBUSY, "the job is not running just now.");
    return NULL;
}

static struct buf stream_path(const struct session *self, const struct run *run, const char *action)
{
    struct buf path = object_path(run->pods->object, action);
    bool has_output = !self->run || self->has_terminal;

    buf_printf(&path, "?container=" MAIN_CONTAINER "&stdin=%d&stdout=%d&stderr=%d&tty=%d",
               self->takes_input, has_output, has_output && !self->has_terminal,
               self->has_terminal);
    return path;
}

static void add_words(struct buf *path, char *const *words)
{
    for (; words && *words; words++)
        kube_add_parameter(path, "command", *words);
}

int kube_exec(struct executor *executor, int64_t id, json_t *request, int fd, struct error *err)
{
    struct run *run = running(executor, id, err);
    auto_spec struct spec spec = spec_empty();

    if (!run || spec_read(&spec, request, NULL, err) < 0)
        return error_result(err);

    struct session *self = session_new(run->kube, &spec, spec.terminal.input);

    self->path = stream_path(self, run, "/exec");
    /* The API has no way to set variables. */
    add_words(&self->path, spec.env.count ? (char *[]){"env", NULL} : NULL);
    add_words(&self->path, spec.env.items);
    add_words(
        &self->path,
        spec.command.count
            ? spec.command.items
            : (char *[]){"/bin/sh", "-c", spec.shell_line ? spec.shell_line : DEFAULT_SHELL, NULL});

    int result = self->path.length > MAX_PATH_BYTES ? error_invalid(err, "the command is too long.")
                                                    : take_client(self, fd, err);

    if (result < 0)
        session_free(self);
    return result;
}

int kube_signal(struct executor *executor, int64_t id, int signal, struct error *err)
{
    struct run *run = running(executor, id, err);
    const struct spec nothing = spec_empty();

    /* With the node's processes in sight, this would reach them all. */
    if (run && json_flag_at(run->kube->options.pod_template, "spec.hostPID"))
        return error_refuse(err, EPERM, "jobs that share their node's pids take no signals.");
    for (size_t rank = 0; run && rank < run_size(run); rank++) {
        auto_buf struct buf path =
            object_path(run->pods[rank].object, "/exec?stdout=true&container=" MAIN_CONTAINER);

        add_words(&path,
                  (char *[]){"/bin/sh", "-c", word_format("kill -%d -1", signal).text, NULL});
        open_tunnel(session_new(run->kube, &nothing, false), path.data);
    }
    return run ? 0 : error_result(err);
}

static struct session *console_of(struct run *run)
{
    if (!run->console) {
        run->console = session_new(run->kube, &run->order.spec, run->order.spec.terminal.input);
        run->console->run = run;
    }
    return run->console;
}

int kube_attach(struct executor *executor, int64_t id, int fd, struct error *err)
{
    struct run *run = running(executor, id, err);

    if (!run)
        return error_result(err);
    kube_advance_soon(run->kube);
    return take_client(console_of(run), fd, err);
}

bool console_has_output(const struct run *run)
{
    return run->console && run->console->has_terminal && tunnel_is_open(run->console->tunnel);
}

void console_advance(struct run *run)
{
    const struct spec *spec = &run->order.spec;
    bool is_wanted =
        spec->terminal.input ? run->pods->tail.caught_up : run->console && spec->takes_input;

    if (!is_wanted || run->pods->is_over || console_of(run)->tunnel ||
        !kube_is_due(run->kube, run->console_again_ms))
        return;

    auto_buf struct buf path = stream_path(run->console, run, "/attach");

    open_tunnel(run->console, path.data);
}
