/* libcurl's transfers, driven by the event loop. */
#pragma once

#include "base/libcurl.h"

#include <event2/event.h>

struct transport;

/* `finished` gets the transfer's CURLOPT_PRIVATE, and must not free the transport. */
NEVER_NULL struct transport *transport_new(struct event_base *loop, const struct libcurl *curl,
                                           void (*finished)(void *owner, CURLcode code));

/* Its transfers must have been removed. */
void transport_free(struct transport *self);

void transport_add(struct transport *self, CURL *transfer);
void transport_remove(struct transport *self, CURL *transfer);

static inline void timer_set_ms(struct event *timer, int64_t ms)
{
    ms = max_i64(ms, 0);
    event_add(timer, &(struct timeval){ms / 1000, ms % 1000 * 1000});
}
