/* Requests to a cluster's API server. Answers come from the event loop, never from inside a call.
 */
#pragma once

#include "executor/kube/client/credentials.h"
#include "executor/kube/client/transport.h"
#include "executor/kube/client/values.h"

#include <sys/queue.h>

#define KUBE_NOT_FOUND 404
#define KUBE_CONFLICT 409
#define KUBE_GONE 410

struct kube_request;

struct kube_client {
    struct event_base *loop;
    const struct libcurl *curl;
    struct credentials credentials;
    struct transport *transport;
    CURL *blocking;
    TAILQ_HEAD(, kube_request) queue;
    int n_running;                               /* of those that have been through the queue */
    int64_t writes_until_ms;                     /* by the steady clock */
    int64_t waking_until_ms, reconnect_until_ms; /* likewise; see exchange.c */
    char trouble[400];                           /* why the latest request got no answer, or "" */
};

struct kube_answer {
    int status;   /* 0 if there was none, or it broke off */
    json_t *body; /* or NULL */
    int64_t retry_after_ms;
    char problem[900]; /* "" for a success */
};

/* Unless it is a stream or `once`, it waits its turn and is repeated until it gets an answer that
 * is not 401, 429 or 5xx. */
struct kube_call {
    const char *method; /* NULL for GET. A PATCH is a strategic merge */
    const char *path;
    json_t *body; /* taken */
    bool once;
    int64_t timeout_ms; /* 0 for the usual, which for a stream is none */

    /* Makes it a stream. What it does not drop from the buffer is still there the next time. */
    void (*data)(void *context, struct buf *received);
    void (*done)(void *context, const struct kube_answer *answer);
    void *context;
};

/* The client takes the credentials, and must be closed even on failure. */
int kube_client_open(struct kube_client *client, struct event_base *loop, struct credentials taken,
                     struct error *err);
void kube_client_close(struct kube_client *client);

/* Queued requests that change something are held back from then on. */
void kube_allow_writes_until(struct kube_client *client, int64_t steady_ms);

/* `*slot` holds the request, and is NULL again when `done` is called. */
void kube_send(struct kube_client *client, struct kube_request **slot, struct kube_call call);
void kube_cancel(struct kube_request **slot);

/* Why it is being repeated, or "". Takes NULL. */
const char *kube_request_problem(const struct kube_request *request);

/* Waits, and tries again only after a 429. Returns the status. The answer's body must be released.
 */
int kube_call_now(struct kube_client *client, struct kube_call call,
                  struct kube_answer *ret_answer);

static inline bool kube_succeeded(const struct kube_answer *answer)
{
    return answer->status >= 200 && answer->status < 300;
}

/* Doubles the pause, up to some seconds, and returns a time to wait that is near it. */
int64_t kube_back_off(int64_t *pause_ms, const struct kube_answer *answer);
