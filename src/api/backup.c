/* Passes a backup on as it is made. One piece is in flight at a time, so it costs no memory. */
#include "control/backup/backup.h"

#include "api/private.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <unistd.h>

struct relay {
    struct api *api;
    struct evhttp_request *http;
    int fd;
    struct event *readable;
    bool begun;
};

static void relay_free(struct relay *self)
{
    blobs_hold(control_blobs(self->api->control), -1);
    event_free(self->readable);
    fd_close(&self->fd);
    free(self);
}

static void on_disconnect(void *context)
{
    struct relay *self = context;

    reply_abandon(self->http);
    relay_free(self);
}

static void on_sent(struct evhttp_connection *connection, void *context)
{
    const struct relay *self = context;

    (void)connection;
    event_add(self->readable, NULL);
}

static void pass_on(struct relay *self, const char *bytes, size_t length)
{
    struct evbuffer *chunk = evbuffer_new();

    if (!self->begun) {
        reply_header(self->http, "Content-Type", "application/x-tar");
        reply_header(self->http, "Cache-Control", "no-store");
        evhttp_send_reply_start(self->http, HTTP_OK, NULL);
    }
    self->begun = true;
    evbuffer_add(chunk, bytes, length);
    evhttp_send_reply_chunk_with_cb(self->http, chunk, on_sent, self);
    evbuffer_free(chunk);
}

/* `failure` may be NULL. Once the answer has begun, only a missing end can tell of one. */
static void finish(struct relay *self, const char *failure)
{
    struct evhttp_request *http = self->http;
    bool begun = self->begun;
    struct error err;

    connections_on_close(self->api->connections, http, NULL, NULL);
    relay_free(self);
    if (!failure) {
        evhttp_send_reply_end(http);
        return;
    }
    error_set(&err, false, EIO, "the backup failed: %.900s", failure);
    log_line("%s", err.message);
    if (begun)
        evhttp_connection_free(evhttp_request_get_connection(http));
    else
        reply_problem(&(struct request){.http = http}, &err);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct relay *self = context;
    char packet[BACKUP_PACKET_BYTES + 1];
    ssize_t length = read(fd, packet, BACKUP_PACKET_BYTES);

    (void)what;
    packet[max_i64(length, 0)] = '\0';
    if (length < 0 && errno == EAGAIN)
        event_add(self->readable, NULL);
    else if (packet[0] == BACKUP_PIECE)
        pass_on(self, packet + 1, length - 1);
    else if (packet[0] == BACKUP_FAILURE)
        finish(self, packet + 1);
    else
        finish(self, packet[0] == BACKUP_END ? NULL : "the process that made it died.");
}

int route_backup(struct request *request, struct error *err)
{
    struct api *api = request->api;
    struct error ignored;

    if (api->identity.admin_group && request->caller.uid != 0)
        return error_refuse(err, EACCES,
                            "only root may back up the system server, since a backup holds every "
                            "user's secrets. Try it with sudo.");
    if (connections_begin_stream(api->connections, request->http, request->caller.uid, err) < 0)
        return error_result(err);
    control_store_use(api->control, &ignored);

    int fd = backup_start(api->identity.home, err);

    if (fd < 0)
        return fd;

    struct relay *self = xcalloc(1, sizeof(*self));

    *self = (struct relay){api, request->http, fd,
                           event_new(api->loop, fd, EV_READ, on_readable, self)};
    blobs_hold(control_blobs(api->control), 1);
    connections_on_close(api->connections, request->http, on_disconnect, self);
    event_add(self->readable, NULL);
    return 0;
}
