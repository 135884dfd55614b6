/* Talking to the server, and starting it if need be. */
#pragma once

#include "base/home.h"
#include "base/http_reply.h"
#include "base/json.h"
#include "cli/remote.h"

/* Starts zeroed. */
struct client {
    struct remote *remote; /* NULL for this machine's server, and until client_locate */
    struct home home;
    bool never_start;    /* without a server, calls give -ESRCH */
    const char *project; /* the one in which names are looked up, or NULL */
    char *simulate;      /* the server's GPUSLICE_SIMULATE or "", once it has been heard from */

    /* A server that is silent a little beyond either of these gives -ETIMEDOUT. 0 for none. */
    int64_t deadline_ms;
    int impatience_fd; /* becomes readable */
};

enum list_filter {
    LIST_UNFINISHED = 1 << 0,
    LIST_MINE = 1 << 1,    /* unless the pattern names owners */
    LIST_BRIEF = 1 << 2,   /* of an array's members, only those that run or have failed */
    LIST_SUMMARY = 1 << 3, /* only the fields of a table */
};

/* One request and its reply, on a connection of their own. */
struct exchange {
    const struct client *client;
    int fd;
    const char *key; /* for the header Idempotency-Key, or NULL */
    struct http_reply reply;
};

#define EXCHANGE_NONE ((struct exchange){.fd = -1})
#define auto_exchange __attribute__((cleanup(exchange_close)))

void client_close(struct client *client);

/* Finds out which server is meant, without reaching it. Every call does this too. */
int client_locate(struct client *client, struct error *err);

/* Whether it has other users. */
/* On a remote server or a cluster, where nothing of this machine means anything. After
 * client_locate. */
bool client_runs_jobs_elsewhere(struct client *client);

static inline bool client_is_shared(const struct client *client)
{
    return client->remote || client->home.shared;
}

/* Sends a request, and reads the head of a good reply. A refusal becomes the error, with -ENOENT
 * for 404, -EBUSY for 409 and -EACCES for 403. -ECONNRESET means that the server went away. `path`
 * follows "/api/v1/" unless it starts with a slash; `body` may be NULL. */
int exchange_start(struct exchange *exchange, struct client *client, const char *method,
                   const char *path, const json_t *body, struct error *err);

/* Waits for more of the reply. */
int exchange_read(struct exchange *exchange, struct error *err);
void exchange_close(struct exchange *exchange);

/* A whole exchange. `ret_result` may be NULL. It is tried again if the server goes away, and a
 * submission then under the same idempotency key. */
int client_call(struct client *client, const char *method, const char *path, const json_t *body,
                json_t **ret_result, struct error *err);

/* A GET whose reply is not JSON. It is added to `text`, whole or not at all. */
int client_get_text(struct client *client, const char *path, struct buf *text, struct error *err);

/* "workloads/17" and, unless it is NULL, "/" and the action. */
struct word client_path(int64_t id, const char *action);

/* Adds "?name=value" to a path, or "&name=value" to its query. */
void client_add_parameter(struct buf *path, const char *name, const char *value);

/* By name or id. */
int client_get_workload(struct client *client, const char *reference, json_t **ret_workload,
                        struct error *err);

/* Every page. `pattern` may be NULL, or start with a pattern for the owner and a slash. */
int client_list(struct client *client, const char *pattern, unsigned filters, json_t **ret_list,
                struct error *err);
int client_list_latest(struct client *client, const char *pattern, unsigned filters, int64_t count,
                       json_t **ret_list, struct error *err);

/* project.c: what `project use` chose, or NULL. */
char *client_usual_project(void);

/* Counts a lost connection, pauses, and says whether to try again. */
bool client_should_retry(int result, int *n_failures);

/* autostart.c. Returns a connected descriptor. */
int client_connect(struct client *client, struct error *err);
