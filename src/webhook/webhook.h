/* Alerts, posted one by one and in order to the URL that an admin has set. docs/webhook.md has the
 * rules. Nothing here waits for the network. */
#pragma once

#include "store/store.h"

#include <event2/event.h>

struct webhook;

/* It starts with what an earlier server left undelivered, and sends nothing until it has a URL. */
int webhook_new(struct event_base *loop, struct store *store, struct webhook **ret_webhook,
                struct error *err);

/* Tests that are under way get their answers first. */
void webhook_free(struct webhook *webhook);

/* What waits goes to the new URL. With "", it is dropped, and so are further alerts. */
void webhook_set_url(struct webhook *webhook, const char *url);

/* An alert_listener. */
void webhook_take_alert(void *webhook, const struct workload *workload, const json_t *alert);

/* `result` has "delivered", "status" and "message". */
typedef void test_handler(void *context, json_t *taken_result);

/* Posts a message once, ahead of those that wait. Unless it fails at once, it calls `done` later.
 */
int webhook_test(struct webhook *webhook, const char *user, bool simulated, test_handler *done,
                 void *context, struct error *err);

/* For admins: it names the receiver's host, though nothing else of the URL. */
json_t *webhook_show(const struct webhook *webhook);
