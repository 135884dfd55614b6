/* A long poll that says which kinds of things have changed. It is no stream, so that each round
 * checks its token anew, and no proxy holds its news back. With nobody waiting, no timer runs. */
#include "api/private.h"
#include "base/clock.h"
#include "control/views.h"

#include <event2/buffer.h>
#include <event2/event.h>

/* Within the 30 s that many proxies give an answer. */
#define LONGEST_WAIT_MS 25000

/* Nothing tells us of a process on a GPU that we did not start. */
#define LOOK_EVERY_S 2

static const struct {
    const char *name;
    int64_t gather_ms; /* what follows within this time is told along with it */
} topics[N_TOPICS] = {[TOPIC_WORKLOADS] = {"workloads", 100},
                      [TOPIC_USAGE] = {"usage", 1000},
                      [TOPIC_CLUSTER] = {"cluster", 1000},
                      [TOPIC_ADMIN] = {"admin", 100}};

struct waiter {
    LIST_ENTRY(waiter) link;
    struct changes *all;
    struct evhttp_request *http;
    struct event *timer;
    int64_t after, due_ms;
    unsigned topics; /* a bit for each */
};

struct changes {
    struct api *api;
    /* It starts from the time, so that a restart makes everything newer than what a client has. */
    int64_t revision, changed_at[N_TOPICS];
    LIST_HEAD(, waiter) waiters;
    struct event *look;
};

static json_t *describe(const struct changes *all, unsigned wanted, int64_t after)
{
    json_t *changed = json_array();

    for (int topic = 0; topic < N_TOPICS; topic++)
        if ((wanted >> topic & 1) && (all->changed_at[topic] > after || after > all->revision))
            json_array_append_new(changed, json_string(topics[topic].name));
    return json_pack("{sI so}", "revision", (json_int_t)all->revision, "changed", changed);
}

static void waiter_free(struct waiter *waiter)
{
    LIST_REMOVE(waiter, link);
    if (LIST_EMPTY(&waiter->all->waiters))
        event_del(waiter->all->look);
    event_free(waiter->timer);
    free(waiter);
}

static void on_disconnect(void *context)
{
    struct waiter *waiter = context;

    reply_abandon(waiter->http);
    waiter_free(waiter);
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
    struct waiter *waiter = context;
    struct evhttp_request *http = waiter->http;
    auto_json json_t *news = describe(waiter->all, waiter->topics, waiter->after);
    auto_free char *text = json_compact(news);
    struct evbuffer *body = evbuffer_new();

    (void)fd, (void)what;
    connections_on_close(waiter->all->api->connections, http, NULL, NULL);
    waiter_free(waiter);
    evbuffer_add_printf(body, "%s\n", text);
    evhttp_send_reply_chunk(http, body);
    evbuffer_free(body);
    evhttp_send_reply_end(http);
}

static void answer_within(struct waiter *waiter, int64_t ms)
{
    if (clock_steady_ms() + ms >= waiter->due_ms)
        return;
    waiter->due_ms = clock_steady_ms() + ms;
    evtimer_add(waiter->timer, (&(struct timeval){ms / 1000, ms % 1000 * 1000}));
}

void changes_note(void *context, enum topic topic)
{
    struct changes *all = context;
    struct waiter *waiter;

    all->changed_at[topic] = ++all->revision;
    LIST_FOREACH(waiter, &all->waiters, link)
        if (waiter->topics >> topic & 1)
            answer_within(waiter, topics[topic].gather_ms);
}

static void on_look(evutil_socket_t fd, short what, void *context)
{
    const struct changes *all = context;

    (void)fd, (void)what;
    control_refresh(all->api->control);
}

struct changes *changes_new(struct api *api)
{
    struct changes *all = xcalloc(1, sizeof(*all));

    /* Still exact in JavaScript's numbers. */
    *all = (struct changes){api, clock_wall_ms() * 1000};
    for (int topic = 0; topic < N_TOPICS; topic++)
        all->changed_at[topic] = all->revision;
    all->look = event_new(api->loop, -1, EV_PERSIST, on_look, all);
    control_listen_to_changes(api->control, changes_note, all);
    return all;
}

void changes_free(struct changes *all)
{
    control_listen_to_changes(all->api->control, NULL, NULL);
    event_free(all->look);
    free(all);
}

static void start_waiting(struct changes *all, struct waiter settings, int64_t wait_ms)
{
    struct waiter *waiter = xcalloc(1, sizeof(*waiter));

    *waiter = settings;
    waiter->timer = evtimer_new(all->api->loop, on_due, waiter);
    LIST_INSERT_HEAD(&all->waiters, waiter, link);
    connections_on_close(all->api->connections, waiter->http, on_disconnect, waiter);
    /* libevent notices that a client has gone only once the answer has begun. */
    reply_header(waiter->http, "Content-Type", "application/json");
    evhttp_send_reply_start(waiter->http, HTTP_OK, NULL);
    answer_within(waiter, wait_ms);
    /* Also for what has changed already, or a busy server would keep its pages spinning. */
    for (int topic = 0; topic < N_TOPICS; topic++)
        if ((waiter->topics >> topic & 1) && all->changed_at[topic] > waiter->after)
            answer_within(waiter, topics[topic].gather_ms);
    if ((waiter->topics >> TOPIC_CLUSTER & 1) && !evtimer_pending(all->look, NULL))
        event_add(all->look, &(struct timeval){.tv_sec = LOOK_EVERY_S});
}

int route_changes(struct request *request, struct error *err)
{
    struct changes *all = request->api->changes;
    struct waiter waiter = {.all = all, .http = request->http, .after = UNSET, .due_ms = INT64_MAX};
    int64_t wait_ms = LONGEST_WAIT_MS;
    const char *names[N_TOPICS];

    for (int topic = 0; topic < N_TOPICS; topic++)
        names[topic] = topics[topic].name;
    if (request_choices(request, "topics", names, N_TOPICS, &waiter.topics, err) < 0 ||
        request_number(request, "after", &waiter.after, err) < 0 ||
        request_number(request, "wait_ms", &wait_ms, err) < 0)
        return error_result(err);
    if (wait_ms > LONGEST_WAIT_MS)
        return error_invalid(err, "wait_ms: at most %d.", LONGEST_WAIT_MS);
    reply_header(request->http, "Cache-Control", "no-store");
    if (waiter.after == UNSET || waiter.after > all->revision)
        return reply_json(request, HTTP_OK, describe(all, waiter.topics, waiter.after));
    if (connections_begin_stream(request->api->connections, request->http, request->caller.uid,
                                 err) < 0)
        return error_result(err);
    start_waiting(all, waiter, wait_ms);
    return 0;
}
