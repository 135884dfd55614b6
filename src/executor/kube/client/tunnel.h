/* The streams of a process in a pod, through `exec` or `attach`: a WebSocket whose messages each
 * start with the number of a channel. libcurl makes the connection, but distributions build it
 * without WebSockets. */
#pragma once

#include "executor/kube/client/client.h"

enum tunnel_channel {
    TUNNEL_STDIN,
    TUNNEL_STDOUT,
    TUNNEL_STDERR,
    TUNNEL_STATUS,
    TUNNEL_RESIZE
};

/* Only the last may free the tunnel. */
struct tunnel_hooks {
    void *context;
    void (*writable)(void *context); /* it has opened, or has sent what it was given */
    void (*data)(void *context, enum tunnel_channel channel, const char *bytes, size_t length);

    /* `exit_code` is negative, and `problem` says why, unless the process has ended. */
    void (*closed)(void *context, int exit_code, const char *problem);
};

struct tunnel;

NEVER_NULL struct tunnel *tunnel_open(struct kube_client *client, const char *path,
                                      struct tunnel_hooks hooks);
void tunnel_free(struct tunnel *self);

/* These two take NULL. Sending needs an open tunnel, and is best left until it has room. */
bool tunnel_is_open(const struct tunnel *self);
bool tunnel_has_room(const struct tunnel *self);
void tunnel_send(struct tunnel *self, enum tunnel_channel channel, const void *bytes,
                 size_t length);

/* Returns false for an API server before 1.30, which has no way to say so. */
bool tunnel_end_input(struct tunnel *self);
void tunnel_pause(struct tunnel *self, bool paused);
