#include "base/clock.h"
#include "executor/kube/client/exchange.h"

#include <stdio.h>
#include <unistd.h>

#define MOST_AT_ONCE 16

/* The other places are kept for writes, so that a new pod never waits behind a row of readings. */
#define MOST_FOR_READS 4

#define FIRST_PAUSE_MS 100
#define LONGEST_PAUSE_MS 4000
#define LOOK_AT_PLUGIN_MS 20

enum phase {
    RESTING, /* until its timer fires */
    QUEUED,
    RUNNING,
    FINISHED
};

struct kube_request {
    TAILQ_ENTRY(kube_request) link;
    struct kube_client *client;
    struct kube_request **slot; /* NULL once it is cancelled from its own callback */
    struct kube_call call;
    char *path, *body, *problem;
    enum phase phase;
    bool in_callback;
    CURLcode code;
    struct exchange exchange;
    struct event *event;
    int64_t pause_ms;
};

static void start_queued(struct kube_client *client);

static bool takes_turns(const struct kube_request *self)
{
    return !self->call.data && !self->call.once;
}

static void end_try(struct kube_request *self)
{
    struct kube_client *client = self->client;

    if (self->phase == QUEUED)
        TAILQ_REMOVE(&client->queue, self, link);
    self->phase = RESTING;
    if (!self->exchange.transfer)
        return;
    transport_remove(client->transport, self->exchange.transfer);
    client->curl->easy_cleanup(take_ptr(&self->exchange.transfer));
    kube_exchange_clear(&self->exchange, client);
    client->n_running -= takes_turns(self);
    start_queued(client);
}

static void request_free(struct kube_request *self)
{
    end_try(self);
    event_free(self->event);
    free(self->path);
    free(self->body);
    free(self->problem);
    free(self);
}

void kube_cancel(struct kube_request **slot)
{
    struct kube_request *self = take_ptr(slot);

    if (self && self->in_callback)
        self->slot = NULL;
    else if (self)
        request_free(self);
}

static size_t keep_and_wake(const char *bytes, size_t size, size_t count, void *context)
{
    struct kube_request *self = context;

    buf_add(&self->exchange.received, bytes, size * count);
    event_active(self->event, EV_READ, 0);
    return size * count;
}

static void on_finished(void *owner, CURLcode code)
{
    struct kube_request *self = owner;

    self->phase = FINISHED;
    self->code = code;
    event_active(self->event, EV_READ, 0);
}

static void start(struct kube_request *self)
{
    struct kube_client *client = self->client;
    struct error err;
    int result = credentials_update(&client->credentials, &err);

    self->phase = RESTING;
    if (result < 0) {
        replace_string(&self->problem, xstrdup(err.message));
        if (result != -EAGAIN)
            snprintf(client->trouble, sizeof(client->trouble), "%.399s", err.message);
        timer_set_ms(self->event,
                     result == -EAGAIN ? LOOK_AT_PLUGIN_MS : kube_back_off(&self->pause_ms, NULL));
        return;
    }
    if (!(self->exchange.transfer = client->curl->easy_init()))
        abort();
    kube_exchange_prepare(&self->exchange, client, &self->call, self->body);
    client->curl->easy_setopt(self->exchange.transfer, CURLOPT_PRIVATE, self);
    if (self->call.data) {
        client->curl->easy_setopt(self->exchange.transfer, CURLOPT_WRITEFUNCTION, keep_and_wake);
        client->curl->easy_setopt(self->exchange.transfer, CURLOPT_WRITEDATA, self);
    }
    self->phase = RUNNING;
    client->n_running += takes_turns(self);
    transport_add(client->transport, self->exchange.transfer);
}

static void start_queued(struct kube_client *client)
{
    bool may_write = clock_steady_ms() < client->writes_until_ms;

    for (struct kube_request *self = TAILQ_FIRST(&client->queue), *next;
         self && client->n_running < MOST_AT_ONCE; self = next) {
        next = TAILQ_NEXT(self, link);
        if (self->call.method ? !may_write : client->n_running >= MOST_FOR_READS)
            continue;
        TAILQ_REMOVE(&client->queue, self, link);
        start(self);
    }
}

static void start_in_turn(struct kube_request *self)
{
    if (!takes_turns(self)) {
        start(self);
        return;
    }
    self->phase = QUEUED;
    TAILQ_INSERT_TAIL(&self->client->queue, self, link);
    start_queued(self->client);
}

int64_t kube_back_off(int64_t *pause_ms, const struct kube_answer *answer)
{
    *pause_ms = min_i64(max_i64(FIRST_PAUSE_MS, *pause_ms * 2), LONGEST_PAUSE_MS);
    /* Scattered, so that a server which comes back is not met by everything at once. */
    return max_i64(answer ? answer->retry_after_ms : 0, *pause_ms / 2) + random() % (*pause_ms / 2);
}

static void conclude(struct kube_request *self)
{
    struct kube_client *client = self->client;
    struct kube_answer answer =
        kube_exchange_conclude(&self->exchange, client, self->code, self->call.data);
    auto_json json_t *body = answer.body;
    bool unheard = !answer.status || answer.status == 401;

    if (!self->call.data)
        snprintf(client->trouble, sizeof(client->trouble), "%.399s", unheard ? answer.problem : "");
    if (takes_turns(self) && (unheard || answer.status == 429 || answer.status >= 500)) {
        replace_string(&self->problem, xstrdup(answer.problem));
        end_try(self);
        timer_set_ms(self->event, kube_back_off(&self->pause_ms, &answer));
        return;
    }

    struct kube_call call = self->call;

    *self->slot = NULL;
    request_free(self);
    call.done(call.context, &answer);
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct kube_request *self = context;

    (void)fd, (void)what;
    if (self->phase == RESTING) {
        start_in_turn(self);
        return;
    }
    if (self->call.data && self->exchange.received.length &&
        kube_exchange_status(&self->exchange, self->client) == 200) {
        self->in_callback = true;
        self->call.data(self->call.context, &self->exchange.received);
        self->in_callback = false;
    }
    if (!self->slot)
        request_free(self);
    else if (self->phase == FINISHED)
        conclude(self);
}

void kube_send(struct kube_client *client, struct kube_request **slot, struct kube_call call)
{
    struct kube_request *self = xcalloc(1, sizeof(*self));

    kube_cancel(slot);
    *self = (struct kube_request){.client = client,
                                  .slot = slot,
                                  .call = call,
                                  .path = xstrdup(call.path),
                                  .body = call.body ? json_compact(call.body) : NULL,
                                  .event = evtimer_new(client->loop, on_event, self)};
    json_decref(take_ptr(&self->call.body));
    self->call.path = self->path;
    *slot = self;
    start_in_turn(self);
}

const char *kube_request_problem(const struct kube_request *request)
{
    return !request ? "" : request->problem ? request->problem : request->client->trouble;
}

static struct kube_answer try_now(struct kube_client *client, const struct kube_call *call,
                                  const char *body, int64_t deadline_ms)
{
    struct exchange exchange = {client->blocking};
    struct kube_answer answer = {0};
    struct error err;
    int result;

    while ((result = credentials_update(&client->credentials, &err)) == -EAGAIN &&
           clock_steady_ms() < deadline_ms)
        usleep(LOOK_AT_PLUGIN_MS * 1000);
    if (result < 0) {
        snprintf(answer.problem, sizeof(answer.problem), "%.899s", err.message);
        return answer;
    }
    kube_exchange_prepare(&exchange, client, call, body);
    answer = kube_exchange_conclude(&exchange, client, client->curl->easy_perform(client->blocking),
                                    false);
    client->curl->easy_reset(client->blocking);
    kube_exchange_clear(&exchange, client);
    return answer;
}

int kube_call_now(struct kube_client *client, struct kube_call call, struct kube_answer *ret_answer)
{
    auto_free char *body = call.body ? json_compact(call.body) : NULL;
    int64_t deadline_ms =
                clock_steady_ms() + (call.timeout_ms ? call.timeout_ms : USUAL_TIMEOUT_MS),
            pause_ms = 0;

    json_decref(call.body);
    for (;;) {
        *ret_answer = try_now(client, &call, body, deadline_ms);

        int64_t wait_ms = kube_back_off(&pause_ms, ret_answer);

        if (ret_answer->status != 429 || clock_steady_ms() + wait_ms >= deadline_ms)
            return ret_answer->status;
        json_decref(ret_answer->body);
        usleep(wait_ms * 1000);
    }
}

void kube_allow_writes_until(struct kube_client *client, int64_t steady_ms)
{
    client->writes_until_ms = steady_ms;
    start_queued(client);
}

int kube_client_open(struct kube_client *client, struct event_base *loop, struct credentials taken,
                     struct error *err)
{
    *client = (struct kube_client){loop, libcurl_load(err), taken};
    TAILQ_INIT(&client->queue);
    if (!client->curl)
        return error_prefix(err, LIBCURL_MISSING ": ");
    if (!(client->blocking = client->curl->easy_init()))
        return error_fail(err, ELIBACC, "libcurl cannot start.");
    client->transport = transport_new(loop, client->curl, on_finished);
    return 0;
}

void kube_client_close(struct kube_client *client)
{
    transport_free(client->transport);
    if (client->blocking)
        client->curl->easy_cleanup(client->blocking);
    if (client->loop)
        credentials_clear(&client->credentials);
}
