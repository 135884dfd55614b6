#include "webhook/webhook.h"

#include "base/clock.h"
#include "model/url.h"
#include "webhook/message.h"
#include "webhook/outbox.h"
#include "webhook/sender.h"

#include <inttypes.h>
#include <sys/queue.h>

#define FIRST_PAUSE_MS 1000
#define LONGEST_PAUSE_MS (5 * 60 * 1000)
#define MAX_AGE_MS DAY_MS
#define MAX_TESTS_AT_ONCE 4
#define RETRY_SAVE_S 10

/* A POST that is under way when the server stops gets this long, so as not to be sent again. The
 * next server waits only 2 s for this one. */
#define PARTING_PATIENCE_MS 1000

struct test {
    LIST_ENTRY(test) link;
    struct webhook *webhook;
    struct sender *sender;
    test_handler *done;
    void *context;
};

struct webhook {
    struct event_base *loop;
    struct store *store;
    char *url; /* NULL until it is known, and "" for none */
    struct outbox outbox;
    struct event *send_event, *save_event;
    bool unsaved;

    struct sender *sender; /* of the message sent_id, or NULL */
    int64_t sent_id;
    int64_t pause_ms;    /* after the latest failure, or 0 */
    int64_t next_try_ms; /* for showing; or UNSET */

    struct sender *checker; /* finds a missing libcurl before the first alert does */
    char *obstacle;         /* what it found, until the next POST; or NULL */

    LIST_HEAD(, test) tests;
    size_t n_tests;
};

static bool has_url(const struct webhook *webhook)
{
    return webhook->url && *webhook->url;
}

static void save(struct webhook *webhook)
{
    struct error err;

    if (!webhook->unsaved)
        return;
    webhook->unsaved = outbox_save(&webhook->outbox, webhook->store, &err) < 0;
    if (webhook->unsaved)
        event_add(webhook->save_event, &(struct timeval){.tv_sec = RETRY_SAVE_S});
}

static void on_save(evutil_socket_t fd, short what, void *webhook)
{
    (void)fd, (void)what;
    save(webhook);
}

static void save_soon(struct webhook *webhook)
{
    webhook->unsaved = true;
    event_active(webhook->save_event, EV_TIMEOUT, 0);
}

static void send_after(struct webhook *webhook, int64_t wait_ms)
{
    webhook->next_try_ms = wait_ms ? clock_wall_ms() + wait_ms : UNSET;
    event_add(webhook->send_event, &(struct timeval){wait_ms / 1000, wait_ms % 1000 * 1000});
}

/* For when there is reason to think that the receiver can be reached now. */
static void end_pause(struct webhook *webhook)
{
    webhook->pause_ms = webhook->outbox.held_until_ms = 0;
    send_after(webhook, 0);
}

static void record(struct webhook *webhook, const struct post_result *result)
{
    struct outbox *outbox = &webhook->outbox;
    bool failed = result->verdict != POST_ACCEPTED;

    if (failed && !outbox->failing)
        log_line("the alert webhook fails: %s. See: gpuslice webhook status", result->cause.text);
    if (!failed && outbox->failing)
        log_line("the alert webhook works again");
    outbox->failing = failed;
    replace_string(&webhook->obstacle, NULL);
    save_soon(webhook);
    if (!failed) {
        outbox->last_success_ms = clock_wall_ms();
        return;
    }

    auto_free char *message = post_result_explain(result);

    outbox->n_failed_posts++;
    json_decref(outbox->last_failure);
    outbox->last_failure =
        json_pack("{ss so so}", "at", clock_format(clock_wall_ms()).text, "status",
                  json_optional(result->status ?: UNSET), "message", json_text(message));
}

static void on_posted(void *context, const struct post_result *result)
{
    struct webhook *webhook = context;
    struct outbox *outbox = &webhook->outbox;

    webhook->sender = NULL;
    record(webhook, result);
    if (result->verdict == POST_FAILED) {
        webhook->pause_ms =
            min_i64(max_i64(FIRST_PAUSE_MS, 2 * webhook->pause_ms), LONGEST_PAUSE_MS);
        outbox->held_until_ms = clock_wall_ms() + result->retry_after_ms;
        send_after(webhook, max_i64(webhook->pause_ms, result->retry_after_ms));
        return;
    }
    /* A full outbox may have dropped it meanwhile. */
    if (message_id(outbox_first(outbox)) == webhook->sent_id)
        outbox_remove_first(outbox,
                            result->verdict == POST_ACCEPTED ? FATE_DELIVERED : FATE_REFUSED);
    end_pause(webhook);
}

static void expire(struct webhook *webhook)
{
    struct outbox *outbox = &webhook->outbox;
    int64_t count = 0, oldest_ms = clock_wall_ms() - MAX_AGE_MS;

    for (; outbox_first(outbox) && message_created_ms(outbox_first(outbox)) < oldest_ms; count++)
        outbox_remove_first(outbox, FATE_EXPIRED);
    if (!count)
        return;
    log_line("gave up on %" PRId64 " alert%s that the webhook had not taken within %s", count,
             plural(count), quantity_format_duration(MAX_AGE_MS).text);
    save_soon(webhook);
}

/* A real POST finds out all that the checker would. */
static struct sender *post(struct webhook *webhook, const json_t *message, post_handler *done,
                           void *context)
{
    sender_free(take_ptr(&webhook->checker));
    return sender_start(webhook->loop, webhook->url, message, done, context);
}

static void on_send(evutil_socket_t fd, short what, void *context)
{
    struct webhook *webhook = context;

    (void)fd, (void)what;
    webhook->next_try_ms = UNSET;
    if (webhook->sender || !has_url(webhook))
        return;
    expire(webhook);

    const json_t *message = outbox_first(&webhook->outbox);

    if (!message)
        return;
    /* First, or a crash could give this id to another message. */
    save(webhook);
    webhook->sent_id = message_id(message);
    webhook->sender = post(webhook, message, on_posted, webhook);
}

void webhook_take_alert(void *context, const struct workload *workload, const json_t *alert)
{
    struct webhook *webhook = context;

    if (!has_url(webhook))
        return;
    outbox_add(&webhook->outbox, message_of_alert(workload, alert, clock_wall_ms()));
    save_soon(webhook);
    if (!event_pending(webhook->send_event, EV_TIMEOUT, NULL))
        send_after(webhook, 0);
}

static void on_checked(void *context, const struct post_result *result)
{
    struct webhook *webhook = context;

    webhook->checker = NULL;
    if (result->verdict == POST_ACCEPTED)
        return;
    replace_string(&webhook->obstacle, post_result_explain(result));
    log_line("the alert webhook cannot work: %s", result->cause.text);
}

/* What was true of one receiver says nothing of the next. */
static void forget_receiver(struct webhook *webhook)
{
    sender_free(take_ptr(&webhook->sender));
    sender_free(take_ptr(&webhook->checker));
    replace_string(&webhook->obstacle, NULL);
    json_decref(take_ptr(&webhook->outbox.last_failure));
    webhook->outbox.failing = false;
    webhook->outbox.last_success_ms = UNSET;
    end_pause(webhook);
    save_soon(webhook);
}

void webhook_set_url(struct webhook *webhook, const char *url)
{
    struct outbox *outbox = &webhook->outbox;

    if (text_equal(url, webhook->url))
        return;
    if (webhook->url)
        forget_receiver(webhook);
    else if (*url)
        send_after(webhook, min_i64(max_i64(0, outbox->held_until_ms - clock_wall_ms()), HOUR_MS));
    replace_string(&webhook->url, xstrdup(url));
    if (*url)
        webhook->checker = sender_start(webhook->loop, url, NULL, on_checked, webhook);
    while (!*url && outbox_first(outbox)) {
        outbox_remove_first(outbox, FATE_DROPPED);
        save_soon(webhook);
    }
}

static void on_tested(void *context, const struct post_result *result)
{
    auto_free struct test *test = context;
    struct webhook *webhook = test->webhook;
    auto_free char *message = post_result_explain(result);

    LIST_REMOVE(test, link);
    webhook->n_tests--;
    record(webhook, result);
    if (result->verdict == POST_ACCEPTED)
        end_pause(webhook);
    test->done(test->context,
               json_pack("{sb so so}", "delivered", result->verdict == POST_ACCEPTED, "status",
                         json_optional(result->status ?: UNSET), "message", json_text(message)));
}

int webhook_test(struct webhook *webhook, const char *user, bool simulated, test_handler *done,
                 void *context, struct error *err)
{
    if (!has_url(webhook))
        return error_refuse(err, EBUSY,
                            "no webhook is set. To set one: gpuslice server set alert-webhook URL");
    if (webhook->n_tests >= MAX_TESTS_AT_ONCE)
        return error_refuse(err, EBUSY, "%d tests are still waiting for the receiver's answer.",
                            MAX_TESTS_AT_ONCE);

    auto_json json_t *message = message_of_test(user, simulated, clock_wall_ms());
    struct test *test = xcalloc(1, sizeof(*test));

    *test = (struct test){.webhook = webhook, .done = done, .context = context};
    test->sender = post(webhook, message, on_tested, test);
    LIST_INSERT_HEAD(&webhook->tests, test, link);
    webhook->n_tests++;
    return 0;
}

static json_t *time_or_null(int64_t wall_ms)
{
    return wall_ms == UNSET ? json_null() : json_string(clock_format(wall_ms).text);
}

json_t *webhook_show(const struct webhook *webhook)
{
    const struct outbox *outbox = &webhook->outbox;
    json_t *document = json_object();

    json_put(document, "receiver",
             has_url(webhook) ? json_text(url_origin(webhook->url).text) : json_null());
    json_put(document, "problem",
             json_text(webhook->obstacle ? webhook->obstacle
                       : outbox->failing ? json_text_at(outbox->last_failure, "message")
                                         : ""));
    json_put(document, "waiting", json_integer((json_int_t)json_array_size(outbox->messages)));
    json_put(document, "next_try_at",
             time_or_null(outbox_first(outbox) ? webhook->next_try_ms : UNSET));
    json_put(document, "messages", json_object());
    for (enum fate fate = 0; fate < N_FATES; fate++)
        json_put(json_at(document, "messages"), fate_name(fate),
                 json_integer(outbox->n_by_fate[fate]));
    json_put(document, "failed_posts", json_integer(outbox->n_failed_posts));
    json_put(document, "last_success_at", time_or_null(outbox->last_success_ms));
    json_put(document, "last_failure",
             outbox->last_failure ? json_incref(outbox->last_failure) : json_null());
    return document;
}

int webhook_new(struct event_base *loop, struct store *store, struct webhook **ret_webhook,
                struct error *err)
{
    struct webhook *webhook = xcalloc(1, sizeof(*webhook));

    *webhook = (struct webhook){.loop = loop, .store = store, .next_try_ms = UNSET};
    webhook->send_event = evtimer_new(loop, on_send, webhook);
    webhook->save_event = evtimer_new(loop, on_save, webhook);
    if (outbox_load(&webhook->outbox, store, err) < 0) {
        webhook_free(webhook);
        return error_result(err);
    }
    *ret_webhook = webhook;
    return 0;
}

void webhook_free(struct webhook *webhook)
{
    if (!webhook)
        return;
    if (webhook->sender)
        sender_finish(webhook->sender, PARTING_PATIENCE_MS);
    while (!LIST_EMPTY(&webhook->tests))
        sender_finish(LIST_FIRST(&webhook->tests)->sender, 0);
    sender_free(webhook->checker);
    save(webhook);
    event_free(webhook->send_event);
    event_free(webhook->save_event);
    outbox_clear(&webhook->outbox);
    free(webhook->obstacle);
    free(webhook->url);
    free(webhook);
}
