#include "executor/kube/client/transport.h"

/* libcurl would otherwise keep few, and a burst of requests would shake hands anew each time. */
#define KEPT_CONNECTIONS 4096L

struct transport {
    struct event_base *loop;
    const struct libcurl *curl;
    CURLM *multi;
    struct event *timer;
    void (*finished)(void *owner, CURLcode code);
};

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct transport *self = context;
    int count;

    self->curl->multi_socket_action(
        self->multi, what & EV_TIMEOUT ? CURL_SOCKET_TIMEOUT : fd,
        (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0), &count);
    for (const CURLMsg *message; (message = self->curl->multi_info_read(self->multi, &count));) {
        char *owner = NULL;

        self->curl->easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        self->finished(owner, message->data.result);
    }
}

static int watch_socket(CURL *transfer, curl_socket_t fd, int what, void *context, void *earlier)
{
    struct transport *self = context;

    (void)transfer;
    if (earlier)
        event_free(earlier);
    if (what == CURL_POLL_REMOVE)
        return 0;

    struct event *event = event_new(self->loop, fd,
                                    (short)((what & CURL_POLL_IN ? EV_READ : 0) |
                                            (what & CURL_POLL_OUT ? EV_WRITE : 0) | EV_PERSIST),
                                    on_event, self);

    event_add(event, NULL);
    self->curl->multi_assign(self->multi, fd, event);
    return 0;
}

static int set_timer(CURLM *multi, long ms, void *context)
{
    struct transport *self = context;

    (void)multi;
    if (ms < 0)
        event_del(self->timer);
    else
        timer_set_ms(self->timer, ms);
    return 0;
}

struct transport *transport_new(struct event_base *loop, const struct libcurl *curl,
                                void (*finished)(void *owner, CURLcode code))
{
    struct transport *self = xcalloc(1, sizeof(*self));

    *self = (struct transport){loop, curl, curl->multi_init(), evtimer_new(loop, on_event, self),
                               finished};
    if (!self->multi)
        abort();
    curl->multi_setopt(self->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl->multi_setopt(self->multi, CURLMOPT_SOCKETDATA, self);
    curl->multi_setopt(self->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl->multi_setopt(self->multi, CURLMOPT_TIMERDATA, self);
    curl->multi_setopt(self->multi, CURLMOPT_MAXCONNECTS, KEPT_CONNECTIONS);
    return self;
}

void transport_free(struct transport *self)
{
    if (!self)
        return;
    self->curl->multi_cleanup(self->multi);
    event_free(self->timer);
    free(self);
}

void transport_add(struct transport *self, CURL *transfer)
{
    self->curl->multi_add_handle(self->multi, transfer);
}

void transport_remove(struct transport *self, CURL *transfer)
{
    self->curl->multi_remove_handle(self->multi, transfer);
}
