/* The limits on connections, so that no client can use up the server's descriptors or memory.
 * docs/api.md states them. */
#pragma once

#include "control/control.h"

#include <event2/http.h>

struct connections;

/* The settings are read again at each use. */
struct connections *connections_new(const struct settings *settings);

/* After the servers that it watches. */
void connections_free(struct connections *all);

/* Holds the server's connections to the limits. */
void connections_watch(struct connections *all, struct evhttp *server);

/* For each request that has arrived. Refuses one that has been turned away already. */
int connections_begin(struct connections *all, struct evhttp_request *http, struct error *err);

/* Counts an answer that now waits in memory for its reader. */
void connections_hold_answer(struct connections *all, struct evhttp_request *http);

/* Lets the answer last for as long as it likes, unless the user has too many such. */
int connections_begin_stream(struct connections *all, struct evhttp_request *http, uid_t uid,
                             struct error *err);

/* In place of evhttp_connection_set_closecb, which is taken. NULL calls nothing. */
void connections_on_close(struct connections *all, struct evhttp_request *http,
                          void (*closed)(void *context), void *context);
