/* A client's side of WebSocket's framing (RFC 6455), and the channels that Kubernetes lays over it:
 * each message starts with the number of its own. No I/O. */
#pragma once

#include "base/buf.h"

enum websocket_operation {
    WEBSOCKET_CONTINUE = 0,
    WEBSOCKET_BINARY = 2,
    WEBSOCKET_CLOSE = 8,
    WEBSOCKET_PING = 9,
    WEBSOCKET_PONG = 10
};

#define WEBSOCKET_NO_CHANNEL (-1)

struct websocket_frame {
    enum websocket_operation operation;
    int channel; /* WEBSOCKET_NO_CHANNEL in a control frame, and before a message's first byte */
    const char *data;
    size_t length;
};

/* Adds a whole message, masked. */
void websocket_add(struct buf *out, struct websocket_frame frame);

/* Returns the size of the server's frame at the start of `bytes`, 0 if it is not all there, or
 * -EPROTO. `channel` remembers that of a message from one of its frames to the next. */
int websocket_read(const char *bytes, size_t available, int *channel,
                   struct websocket_frame *ret_frame);
