/* The HTTP API. docs/api.md describes the routes. */
#pragma once

#include "control/control.h"
#include "webhook/webhook.h"

struct api;

/* What the server says of itself. The strings must outlive the API. */
struct api_identity {
    const char *home;
    const char *simulate;    /* or NULL */
    const char *admin_group; /* of a system server; NULL for a personal one */
    const char *url;         /* of its TCP port, or NULL */
    bool has_public_names;   /* that port has TLS, its own or a proxy's */
};

/* Serves on a listening Unix socket, which it takes. A request to stop ends the loop. */
struct api *api_new(struct event_base *loop, struct control *control, struct webhook *webhook,
                    int listener, struct api_identity identity);
void api_free(struct api *api);

/* Also serves on this one, where every request needs a token. */
void api_serve_remote(struct api *api, int taken_listener);
