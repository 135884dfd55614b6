/* Replies that follow a workload: its output, its changes of state, or both.
 *
 * One chunk is in flight at a time and the rest stays in the log, so a slow reader costs no memory.
 * It holds up nobody either, unless it has asked to keep up. */
#include "api/private.h"
#include "base/log_reader.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <inttypes.h>

enum format {
    FORMAT_TEXT,   /* output alone */
    FORMAT_FRAMES, /* output and states */
    FORMAT_STATES, /* a line of JSON for each state */
};

struct stream {
    struct observer observer; /* first, so that it leads to the stream */
    struct control *control;
    struct connections *connections;
    struct evhttp_request *http;
    enum format format;
    bool follow, keep_up;
    bool sending;

    struct progress told;
    int64_t attempt, told_attempt;
    struct log_tail tail; /* its lines are UNSET if there is none, or once it is found */
    struct buf opening;   /* the frames that the search for it left to send */
    struct event *next_step;
    struct log_reader log;
    int64_t end; /* if not following, that of the log when it was opened */
};

static void stream_free(struct stream *stream)
{
    control_unobserve(&stream->observer);
    log_reader_close(&stream->log);
    buf_clear(&stream->opening);
    if (stream->next_step)
        event_free(stream->next_step);
    free(stream);
}

static void on_disconnect(void *context)
{
    struct stream *stream = context;

    reply_abandon(stream->http);
    stream_free(stream);
}

static void finish(struct stream *stream)
{
    struct evhttp_request *http = stream->http;

    connections_on_close(stream->connections, http, NULL, NULL);
    stream_free(stream);
    evhttp_send_reply_end(http);
}

static void add_state(struct stream *stream, struct progress progress, struct buf *out)
{
    auto_json json_t *workload = NULL;
    struct error err;

    if (stream->format == FORMAT_TEXT ||
        (progress.state == stream->told.state && progress.n_attempts == stream->told.n_attempts) ||
        control_show(stream->control, stream->observer.id, &workload, &err) < 0)
        return;
    stream->told = progress;
    /* These two can be megabytes long, and a frame has a limit. */
    if (stream->format == FORMAT_FRAMES) {
        json_object_del(workload, "command");
        json_object_del(workload, "env");
        json_put(workload, "has_terminal", json_boolean(progress.has_terminal));
    }

    auto_free char *text = json_compact(workload);

    if (stream->format == FORMAT_FRAMES)
        frame_add_text(out, FRAME_STATUS, text);
    else
        buf_printf(out, "%s\n", text);
}

static bool open_log(struct stream *stream)
{
    if (stream->log.file >= 0)
        return true;
    if (!log_reader_open(&stream->log, control_open_output(stream->control, stream->observer.id,
                                                           stream->attempt)))
        return false;
    stream->end = stream->follow ? INT64_MAX : log_reader_find_end(&stream->log);
    return true;
}

static void on_next_step(evutil_socket_t fd, short what, void *context)
{
    struct stream *stream = context;

    (void)fd, (void)what;
    stream->observer.notify(&stream->observer);
}

/* Returns whether it is found. The search may cover the whole log, so it lets others go between. */
static bool search_tail(struct stream *stream)
{
    if (open_log(stream) &&
        !log_reader_step_to_tail(&stream->log, &stream->tail, &stream->opening)) {
        if (!stream->next_step)
            stream->next_step =
                evtimer_new(evhttp_connection_get_base(evhttp_request_get_connection(stream->http)),
                            on_next_step, stream);
        evtimer_add(stream->next_step, &(struct timeval){0});
        return false;
    }
    frame_add_number(&stream->opening, FRAME_OFFSET, stream->log.offset);
    stream->tail.n_lines = UNSET;
    if (!stream->follow)
        stream->end = stream->tail.end;
    return true;
}

static void read_log(struct stream *stream, struct buf *frames)
{
    *frames = stream->opening;
    stream->opening = (struct buf){0};
    if (!open_log(stream) || stream->log.offset >= stream->end)
        return;
    /* Before reading: what is in flight is asked for again if this server dies. */
    if (stream->keep_up)
        log_reader_place_bookmark(&stream->log);
    log_reader_read(&stream->log, frames);
}

static void add_output(struct stream *stream, struct buf *out)
{
    auto_buf struct buf frames = {0};
    struct frame frame;

    read_log(stream, &frames);
    if (frames.length && stream->format == FORMAT_FRAMES) {
        if (stream->told_attempt != stream->attempt)
            frame_add_number(out, FRAME_ATTEMPT, stream->attempt);
        stream->told_attempt = stream->attempt;
        buf_add(out, frames.data, frames.length);
        return;
    }
    for (size_t used = 0, size;
         (size = frame_read(buf_text(&frames) + used, frames.length - used, &frame)); used += size)
        if (frame.kind != FRAME_OFFSET)
            buf_add(out, frame.data, frame.length);
}

static void gather(struct stream *stream, struct progress progress, struct buf *out)
{
    bool placed = progress.state == STATE_STARTING || progress.state == STATE_RUNNING;
    int64_t latest = (int64_t)progress.n_attempts;

    /* The start of an attempt is told before its output, and its end after. */
    while (stream->format != FORMAT_STATES) {
        if (placed && stream->attempt == latest)
            add_state(stream, progress, out);
        add_output(stream, out);
        if (out->length)
            return;
        if (!stream->follow || stream->attempt >= latest)
            break;
        log_reader_close(&stream->log);
        stream->log = LOG_READER_AT(0);
        stream->attempt++;
    }
    add_state(stream, progress, out);
}

static void on_sent(struct evhttp_connection *connection, void *context);

static void advance(struct observer *observer)
{
    struct stream *stream = (struct stream *)observer;
    auto_buf struct buf out = {0};
    struct progress progress;
    struct error err;

    if (stream->sending || (stream->tail.n_lines != UNSET && !search_tail(stream)))
        return;
    if (control_progress(stream->control, observer->id, &progress, &err) < 0) {
        finish(stream);
        return;
    }
    gather(stream, progress, &out);
    if (out.length) {
        struct evbuffer *chunk = evbuffer_new();

        evbuffer_add(chunk, out.data, out.length);
        stream->sending = true;
        evhttp_send_reply_chunk_with_cb(stream->http, chunk, on_sent, stream);
        evbuffer_free(chunk);
    } else if (!stream->follow || workload_state_is_final(progress.state)) {
        finish(stream);
    } else if (stream->format != FORMAT_STATES) {
        control_await_output(stream->control, observer->id, stream->log.seen);
    }
}

static void on_sent(struct evhttp_connection *connection, void *context)
{
    struct stream *stream = context;

    (void)connection;
    stream->sending = false;
    advance(&stream->observer);
}

static int start(const struct request *request, struct stream settings, const char *type,
                 struct error *err)
{
    if (connections_begin_stream(request->api->connections, request->http, request->caller.uid,
                                 err) < 0)
        return error_result(err);

    struct stream *stream = xcalloc(1, sizeof(*stream));

    *stream = settings;
    stream->observer = (struct observer){.id = request->id, .notify = advance};
    stream->control = request->api->control;
    stream->connections = request->api->connections;
    stream->http = request->http;
    stream->told.state = N_STATES;
    control_observe(stream->control, &stream->observer);
    connections_on_close(stream->connections, stream->http, on_disconnect, stream);
    reply_header(stream->http, "Content-Type", type);
    reply_header(stream->http, "X-Content-Type-Options", "nosniff");
    evhttp_send_reply_start(stream->http, HTTP_OK, NULL);
    advance(&stream->observer);
    return 0;
}

int route_watch(struct request *request, struct error *err)
{
    return start(
        request,
        (struct stream){
            .format = FORMAT_STATES, .follow = true, .tail = {UNSET}, .log = LOG_READER_AT(0)},
        "application/x-ndjson", err);
}

int route_logs(struct request *request, struct error *err)
{
    const char *format = evhttp_find_header(&request->parameters, "format");
    struct stream stream = {.format = text_equal(format, "frames") ? FORMAT_FRAMES : FORMAT_TEXT,
                            .tail = {UNSET},
                            .log = LOG_READER_AT(0)};
    struct progress progress;

    if (format && stream.format == FORMAT_TEXT && !text_equal(format, "text"))
        return error_invalid(err, "format: expected text or frames.");
    if (control_progress(request->api->control, request->id, &progress, err) < 0)
        return error_result(err);

    int64_t latest = stream.attempt = max_i64(1, (int64_t)progress.n_attempts);

    if (request_flag(request, "follow", &stream.follow, err) < 0 ||
        request_number(request, "attempt", &stream.attempt, err) < 0 ||
        request_flag(request, "keep_up", &stream.keep_up, err) < 0 ||
        request_number(request, "tail", &stream.tail.n_lines, err) < 0 ||
        request_number(request, "offset", &stream.log.offset, err) < 0)
        return error_result(err);
    if (stream.tail.n_lines != UNSET && stream.log.offset)
        return error_invalid(err, "tail and offset both say where to start. Leave one out.");
    if (stream.attempt < 1 || stream.attempt > latest)
        return error_refuse(err, ENOENT, "attempt: this workload has had %zu.",
                            progress.n_attempts);
    /* A reader that comes back to where it was goes on with the logs that are left. */
    if (stream.attempt <= latest - WORKLOAD_KEPT_LOGS && !stream.log.offset)
        return error_refuse(err, ENOENT,
                            "attempt: the logs of the latest %d are kept, from %" PRId64 " on.",
                            WORKLOAD_KEPT_LOGS, latest - WORKLOAD_KEPT_LOGS + 1);
    return start(request, stream,
                 stream.format == FORMAT_TEXT ? "text/plain; charset=utf-8"
                                              : "application/octet-stream",
                 err);
}
