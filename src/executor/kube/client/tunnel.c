#include "executor/kube/client/tunnel.h"

#include "base/http_reply.h"
#include "executor/kube/client/exchange.h"
#include "executor/kube/client/websocket.h"
#include "model/quantity.h"

#define PROTOCOL_WITH_CLOSE "v5.channel.k8s.io"
#define CHANNEL_CLOSE 255
#define ROOM_BYTES (256UL * 1024)
#define READ_BYTES 65536
#define READS_IN_A_TURN 16
#define OPEN_PATIENCE_MS 30000

/* Proxies drop a connection that is silent for a minute. */
#define PING_MS 20000

struct tunnel {
    struct kube_client *client;
    struct tunnel_hooks hooks;
    struct transport *transport; /* of its own: a shared one could close or reuse the connection */
    struct exchange exchange;
    struct event *timer, *readable, *writable;
    struct buf in, out, status;
    size_t n_stalled; /* TLS wants a send that did not go through repeated as it was */
    bool is_open, paused, can_close_input;
    int channel; /* of the message that is arriving */
    char *end;   /* why it is over */
};

static void end_with(struct tunnel *self, const char *why)
{
    if (!self->end)
        self->end = xstrdup(why);
    event_active(self->timer, EV_TIMEOUT, 0);
}

static void add_frame(struct tunnel *self, enum websocket_operation operation, int channel,
                      const void *bytes, size_t length)
{
    websocket_add(&self->out, (struct websocket_frame){operation, channel, bytes, length});
    event_add(self->writable, NULL);
}

static void take_frame(struct tunnel *self, struct websocket_frame frame)
{
    if (frame.operation == WEBSOCKET_CLOSE)
        end_with(self, "the connection was closed");
    else if (frame.operation == WEBSOCKET_PING)
        add_frame(self, WEBSOCKET_PONG, WEBSOCKET_NO_CHANNEL, frame.data, frame.length);
    else if (frame.channel == TUNNEL_STATUS && self->status.length < MIB)
        buf_add(&self->status, frame.data, frame.length);
    else if (frame.length && (frame.channel == TUNNEL_STDOUT || frame.channel == TUNNEL_STDERR))
        self->hooks.data(self->hooks.context, frame.channel, frame.data, frame.length);
}

static void take_frames(struct tunnel *self)
{
    size_t used = 0;

    while (!self->end) {
        struct websocket_frame frame;
        int size = websocket_read(buf_text(&self->in) + used, self->in.length - used,
                                  &self->channel, &frame);

        if (size < 0)
            end_with(self, "what came back is no WebSocket");
        if (size <= 0)
            break;
        take_frame(self, frame);
        used += size;
    }
    buf_drop(&self->in, used);
}

static void take_refusal(struct tunnel *self)
{
    struct http_reply reply = {0};
    struct error ignored;

    if (http_reply_feed(&reply, self->in.data, self->in.length, &ignored) < 0 ||
        reply.phase == HTTP_DONE || self->in.length > MIB) {
        auto_json json_t *body = kube_parse(reply.body.data, reply.body.length);

        if (reply.status == 401)
            credentials_doubt(&self->client->credentials);
        end_with(self, body                ? json_text_at(body, "message")
                       : reply.body.length ? reply.body.data
                                           : "the API server refused");
    }
    http_reply_clear(&reply);
}

static void take_head(struct tunnel *self)
{
    const char *end = strstr(buf_text(&self->in), "\r\n\r\n");

    if (!end || !text_after(self->in.data, "HTTP/1.1 101")) {
        take_refusal(self);
        return;
    }
    self->can_close_input = memmem(self->in.data, end - self->in.data, PROTOCOL_WITH_CLOSE,
                                   strlen(PROTOCOL_WITH_CLOSE));
    buf_drop(&self->in, end + 4 - self->in.data);
    self->is_open = true;
    timer_set_ms(self->timer, PING_MS);
    self->hooks.writable(self->hooks.context);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct tunnel *self = context;
    char bytes[READ_BYTES];

    (void)fd, (void)what;
    for (int i = 0; i < READS_IN_A_TURN; i++) {
        size_t got = 0;
        CURLcode code = self->paused || self->end
                            ? CURLE_AGAIN
                            : self->client->curl->easy_recv(self->exchange.transfer, bytes,
                                                            sizeof(bytes), &got);

        if (code == CURLE_AGAIN)
            return;
        if (!got) {
            end_with(self, "the connection broke off");
            return;
        }
        buf_add(&self->in, bytes, got);
        if (!self->is_open)
            take_head(self);
        if (self->is_open)
            take_frames(self);
    }
    /* TLS may hold more, of which the socket shows nothing. */
    event_active(self->readable, EV_READ, 0);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct tunnel *self = context;

    (void)fd, (void)what;
    while (self->out.length && !self->end) {
        size_t length = self->n_stalled ? self->n_stalled
                                        : (size_t)min_i64((int64_t)self->out.length, READ_BYTES),
               sent = 0;
        char piece[READ_BYTES];

        memcpy(piece, self->out.data, length);

        CURLcode code =
            self->client->curl->easy_send(self->exchange.transfer, piece, length, &sent);

        self->n_stalled = code == CURLE_AGAIN ? length : 0;
        if (code == CURLE_AGAIN)
            event_add(self->writable, NULL);
        /* After any other failure, what is left to read may still say how the process ended. */
        if (code != CURLE_OK)
            return;
        buf_drop(&self->out, sent);
    }
    if (self->is_open && !self->end)
        self->hooks.writable(self->hooks.context);
}

static void on_connected(void *owner, CURLcode code)
{
    struct tunnel *self = owner;
    curl_socket_t fd = CURL_SOCKET_BAD;

    if (code != CURLE_OK ||
        self->client->curl->easy_getinfo(self->exchange.transfer, CURLINFO_ACTIVESOCKET, &fd) !=
            CURLE_OK ||
        fd == CURL_SOCKET_BAD) {
        end_with(self, self->exchange.detail[0] ? self->exchange.detail
                                                : self->client->curl->easy_strerror(code));
        return;
    }
    self->readable = event_new(self->client->loop, fd, EV_READ | EV_PERSIST, on_readable, self);
    self->writable = event_new(self->client->loop, fd, EV_WRITE, on_writable, self);
    event_add(self->readable, NULL);
    event_add(self->writable, NULL);
}

static void report_end(struct tunnel *self)
{
    auto_json json_t *status = kube_parse(self->status.data, self->status.length);
    auto_free char *problem = xstrdup(status ? json_text_at(status, "message") : self->end);
    int64_t exit_code = text_equal(json_text_at(status, "status"), "Success") ? 0 : -1;

    text_to_count(
        json_text_at(kube_find(json_at(status, "details.causes"), "reason", "ExitCode"), "message"),
        &exit_code);
    self->is_open = false;
    if (self->readable)
        event_del(self->readable);
    self->hooks.closed(self->hooks.context, (int)exit_code, exit_code < 0 ? problem : "");
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct tunnel *self = context;

    (void)fd, (void)what;
    if (self->end) {
        report_end(self);
    } else if (!self->is_open) {
        end_with(self, "the API server did not answer");
    } else {
        add_frame(self, WEBSOCKET_PING, WEBSOCKET_NO_CHANNEL, "", 0);
        timer_set_ms(self->timer, PING_MS);
    }
}

static void write_request(struct tunnel *self, const char *path)
{
    const struct credentials *credentials = &self->client->credentials;
    auto_free char *host = kube_host(self->client);

    /* The key guards against caches, of which there are none inside TLS, so one serves. */
    buf_printf(&self->out,
               "GET %s%s HTTP/1.1\r\nHost: %s\r\nUser-Agent: gpuslice/" GPUSLICE_VERSION
               "\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
               "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: "
               "Z3B1c2xpY2UgdHVubmVscw==\r\nSec-WebSocket-Protocol: " PROTOCOL_WITH_CLOSE
               ", v4.channel.k8s.io\r\n",
               strstr(credentials->server, "://") + 3 + strlen(host), path, host);
    if (credentials->token)
        buf_printf(&self->out, "Authorization: Bearer %s\r\n", credentials->token);
    buf_puts(&self->out, "\r\n");
}

struct tunnel *tunnel_open(struct kube_client *client, const char *path, struct tunnel_hooks hooks)
{
    struct tunnel *self = xcalloc(1, sizeof(*self));
    struct error ignored;

    *self = (struct tunnel){client,
                            hooks,
                            transport_new(client->loop, client->curl, on_connected),
                            {client->curl->easy_init()},
                            evtimer_new(client->loop, on_timer, self)};
    if (!self->exchange.transfer)
        abort();
    credentials_update(&client->credentials, &ignored);
    write_request(self, path);
    kube_exchange_aim(&self->exchange, client, "/");
    client->curl->easy_setopt(self->exchange.transfer, CURLOPT_CONNECT_ONLY, 1L);
    client->curl->easy_setopt(self->exchange.transfer, CURLOPT_PRIVATE, self);
    transport_add(self->transport, self->exchange.transfer);
    timer_set_ms(self->timer, OPEN_PATIENCE_MS);
    return self;
}

void tunnel_free(struct tunnel *self)
{
    if (!self)
        return;
    if (self->readable) {
        event_free(self->readable);
        event_free(self->writable);
    }
    event_free(self->timer);
    transport_remove(self->transport, self->exchange.transfer);
    self->client->curl->easy_cleanup(self->exchange.transfer);
    transport_free(self->transport);
    kube_exchange_clear(&self->exchange, self->client);
    buf_clear(&self->in);
    buf_clear(&self->out);
    buf_clear(&self->status);
    free(self->end);
    free(self);
}

bool tunnel_is_open(const struct tunnel *self)
{
    return self && self->is_open && !self->end;
}

bool tunnel_has_room(const struct tunnel *self)
{
    return tunnel_is_open(self) && self->out.length < ROOM_BYTES;
}

void tunnel_send(struct tunnel *self, enum tunnel_channel channel, const void *bytes, size_t length)
{
    add_frame(self, WEBSOCKET_BINARY, channel, bytes, length);
}

bool tunnel_end_input(struct tunnel *self)
{
    if (self->can_close_input)
        add_frame(self, WEBSOCKET_BINARY, CHANNEL_CLOSE, &(uint8_t){TUNNEL_STDIN}, 1);
    return self->can_close_input;
}

void tunnel_pause(struct tunnel *self, bool paused)
{
    if (paused == self->paused || !tunnel_is_open(self))
        return;
    self->paused = paused;
    if (paused) {
        event_del(self->readable);
    } else {
        event_add(self->readable, NULL);
        event_active(self->readable, EV_READ, 0);
    }
}
