/* The server's TCP port, with TLS in a process of its own. */
#pragma once

#include "base/home.h"
#include "cli/cli.h"

#include <event2/event.h>

struct listener;

/* Gives NULL if the options ask for none. The home and the options must outlive it. */
int listener_new(struct event_base *loop, const struct home *home,
                 const struct server_options *options, struct listener **ret_listener,
                 struct error *err);
void listener_free(struct listener *listener);

/* The socket on which its plain HTTP arrives. */
int listener_take_socket(struct listener *listener);
const char *listener_url(const struct listener *listener);
