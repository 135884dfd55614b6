/* One POST, made by a process of its own. So no name lookup or receiver can hold the server up, and
 * only that process pays for loading libcurl and TLS. */
#pragma once

#include "base/json.h"
#include "base/text.h"

#include <event2/event.h>

#define SENDER_ROLE "_post"

/* For the whole of one POST. */
#define SENDER_TIMEOUT_MS 20000

enum post_verdict {
    POST_ACCEPTED,
    POST_FAILED,  /* another try may do better */
    POST_REFUSED, /* it would not */
};

struct post_result {
    enum post_verdict verdict;
    int64_t status;         /* HTTP's, or 0 without an answer */
    int64_t retry_after_ms; /* as the receiver asked, or 0 */
    struct word cause;      /* holds nothing of the URL, so it may be logged */
    char detail[256];       /* for admins: it may name the host. Or "" */
};

struct sender;

/* Called once, from the loop, when the sender has already been freed. */
typedef void post_handler(void *context, const struct post_result *result);

/* Without a body it sends nothing, and only finds out whether libcurl can be loaded. */
NEVER_NULL struct sender *sender_start(struct event_base *loop, const char *url, const json_t *body,
                                       post_handler *done, void *context);

/* Calls the handler now: with the result if that comes within `patience_ms`, else with a failure.
 */
void sender_finish(struct sender *sender, int patience_ms);

/* Ends the process, and does not call the handler. */
void sender_free(struct sender *sender);

/* The cause and the detail, as part of a sentence. */
NEVER_NULL char *post_result_explain(const struct post_result *result);

int sender_main(void);
