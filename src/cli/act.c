/* The commands that act on several workloads: wait, suspend, resume, cancel and delete. Every name
 * is resolved before any is acted on, so a mistyped one changes nothing. */
#include "base/clock.h"
#include "cli/command.h"
#include "cli/phrase.h"
#include "cli/selection.h"
#include "cli/tree.h"

#include <inttypes.h>
#include <poll.h>

#define NEVER INT64_MAX

int workload_exit_status(const json_t *workload)
{
    int64_t exit_code = json_int_at(workload, "exit_code");

    if (phrase_state(workload) == STATE_SUCCEEDED)
        return EXIT_DONE;
    return exit_code > 0 ? (int)exit_code : EXIT_FAILED;
}

static bool is_finished(const json_t *workload)
{
    return workload_state_is_final(phrase_state(workload));
}

static void take_states(struct buf *lines, json_t *workload)
{
    for (const char *end; (end = strchr(buf_text(lines), '\n'));) {
        size_t length = end - buf_text(lines);
        auto_json json_t *latest = NULL;
        struct error ignored;

        if (json_parse(lines->data, length, &latest, &ignored) == 0)
            json_object_update(workload, latest);
        buf_drop(lines, length + 1);
    }
}

static bool readable_before(int fd, int64_t deadline_ms)
{
    for (int64_t left; (left = deadline_ms - clock_steady_ms()) > 0;)
        if (poll(&(struct pollfd){fd, POLLIN}, 1, (int)min_i64(left, INT32_MAX)) > 0)
            return true;
    return false;
}

/* Keeps the workload up to date until it is as wanted, or the deadline has passed. */
static int await(struct client *client, json_t *workload, bool (*is_done)(const json_t *),
                 int64_t deadline_ms, struct error *err)
{
    auto_exchange struct exchange exchange = EXCHANGE_NONE;
    struct word path = client_path(json_int_at(workload, "id"), "watch");
    int n_failures = 0;

    while (!is_done(workload)) {
        int result = exchange_start(&exchange, client, "GET", path.text, NULL, err);

        /* The first state is waited for whatever the deadline, so that what we report is fresh. */
        for (bool heard = false; result == 0; result = exchange_read(&exchange, err)) {
            heard |= strchr(buf_text(&exchange.reply.body), '\n') != NULL;
            n_failures = heard ? 0 : n_failures;
            take_states(&exchange.reply.body, workload);
            if (is_done(workload) || (heard && !readable_before(exchange.fd, deadline_ms)))
                return 0;
            if (exchange.reply.phase == HTTP_DONE)
                return error_fail(err, ENOENT, "%s was deleted.", json_text_at(workload, "name"));
        }
        if (!client_should_retry(result, &n_failures))
            return result;
    }
    return 0;
}

static bool tells(const struct invocation *call)
{
    return call->format == OUTPUT_TEXT && !call->quiet;
}

static void tell_news(const struct invocation *call, const json_t *workload)
{
    auto_free char *news = phrase_news(workload);

    if (tells(call))
        output_line("%s", news);
}

static int give_up_waiting(const struct error *err)
{
    if (err->code != ETIMEDOUT)
        return error_result(err);
    output_note("%s", err->message);
    return EXIT_TIMED_OUT;
}

int command_wait(struct invocation *call, struct error *err)
{
    int64_t deadline_ms = call->timeout_ms == UNSET ? NEVER : clock_steady_ms() + call->timeout_ms;
    auto_json json_t *list = NULL;
    int status = EXIT_DONE;
    size_t i, n_unfinished = 0;
    json_t *workload;

    call->client.deadline_ms = deadline_ms;
    if (selection_resolve(call, LATEST_RUNS, &list, err) < 0)
        return give_up_waiting(err);
    json_array_foreach(list, i, workload) {
        if (await(&call->client, workload, is_finished, deadline_ms, err) < 0)
            return give_up_waiting(err);
        tell_news(call, workload);
        if (!is_finished(workload))
            n_unfinished++;
        else if (status == EXIT_DONE)
            status = workload_exit_status(workload);
    }
    output_data(call->format, list);
    if (n_unfinished)
        output_note("%zu job%s had not finished after %s.", n_unfinished, plural(n_unfinished),
                    quantity_format_duration(call->timeout_ms).text);
    return n_unfinished ? EXIT_TIMED_OUT : status;
}

static int post(struct client *client, json_t *workload, const char *action, struct error *err)
{
    auto_json json_t *latest = NULL;

    if (client_call(client, "POST", client_path(json_int_at(workload, "id"), action).text, NULL,
                    &latest, err) < 0)
        return error_result(err);
    json_object_update(workload, latest);
    return 0;
}

/* Waiting ones go first: stopping a running one would let them start. */
static int stop_all(struct client *client, json_t *list, const char *action, struct error *err)
{
    json_t *workload;
    size_t i;

    for (int pass = 0; pass < 2; pass++)
        json_array_foreach(list, i, workload)
            if (!is_finished(workload) && (pass || phrase_state(workload) == STATE_PENDING) &&
                post(client, workload, action, err) < 0)
                return error_result(err);
    return 0;
}

static void tell_outcome(const struct invocation *call, const json_t *workload,
                         enum workload_state wanted)
{
    if (tells(call) && is_finished(workload) && phrase_state(workload) != wanted)
        output_line("%s had already finished (%s).", json_text_at(workload, "name"),
                    json_text_at(workload, "state"));
    else if (tells(call) && call->no_wait && phrase_is_array(workload) && !is_finished(workload))
        output_line("The members of %s were told to stop.", json_text_at(workload, "name"));
    else
        tell_news(call, workload);
}

static bool is_past_suspending(const json_t *workload)
{
    return !text_equal(json_text_at(workload, "reason"), "Suspending");
}

/* An array counts as suspended at once, while its members may take their grace period. */
static int await_suspension(struct client *client, json_t *workload, struct error *err)
{
    auto_json json_t *members = NULL, *latest = NULL;

    if (!phrase_is_array(workload))
        return await(client, workload, is_past_suspending, NEVER, err);
    if (selection_list_members(client, workload, LIST_UNFINISHED | LIST_BRIEF, &members, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < json_array_size(members); i++)
        if (await(client, json_array_get(members, i), is_past_suspending, NEVER, err) < 0)
            return error_result(err);
    if (client_call(client, "GET", client_path(json_int_at(workload, "id"), NULL).text, NULL,
                    &latest, err) < 0)
        return error_result(err);
    json_object_update(workload, latest);
    return 0;
}

int command_suspend(struct invocation *call, struct error *err)
{
    auto_json json_t *list = NULL;
    json_t *workload;
    size_t i;

    if (selection_resolve(call, UNFINISHED_RUNS_AND_TASKS, &list, err) < 0 ||
        stop_all(&call->client, list, "suspend", err) < 0)
        return error_result(err);
    json_array_foreach(list, i, workload) {
        if (!call->no_wait && await_suspension(&call->client, workload, err) < 0)
            return error_result(err);
        tell_outcome(call, workload, STATE_SUSPENDED);
    }
    output_data(call->format, list);
    return EXIT_DONE;
}

int command_resume(struct invocation *call, struct error *err)
{
    auto_json json_t *list = NULL;
    json_t *workload;
    size_t i;

    if (selection_resolve(call, UNFINISHED_RUNS_AND_TASKS, &list, err) < 0)
        return error_result(err);
    json_array_foreach(list, i, workload)
        if (is_finished(workload))
            return error_invalid(err,
                                 "%s has finished (%s), so it cannot be resumed. Submit it again.",
                                 json_text_at(workload, "name"), json_text_at(workload, "state"));
    json_array_foreach(list, i, workload) {
        if (post(&call->client, workload, "resume", err) < 0)
            return error_result(err);
        tell_news(call, workload);
    }
    output_data(call->format, list);
    return EXIT_DONE;
}

/* A task's descendants are cancelled once it has finished, and may take their grace period. */
static int await_end(struct client *client, json_t *workload, struct error *err)
{
    auto_json json_t *left = NULL;

    if (await(client, workload, is_finished, NEVER, err) < 0 ||
        (tree_is_task(workload) &&
         tree_fetch(client, json_int_at(workload, "id"), false, &left, err) < 0))
        return error_result(err);
    for (size_t i = 0; i < json_array_size(left); i++)
        if (await(client, json_array_get(left, i), is_finished, NEVER, err) < 0 &&
            err->code != ENOENT)
            return error_result(err);
    return 0;
}

int command_cancel(struct invocation *call, struct error *err)
{
    auto_json json_t *list = NULL;
    json_t *workload;
    size_t i;

    if (selection_resolve(call, UNFINISHED_RUNS, &list, err) < 0 ||
        stop_all(&call->client, list, "cancel", err) < 0)
        return error_result(err);
    json_array_foreach(list, i, workload) {
        if (!call->no_wait && await_end(&call->client, workload, err) < 0)
            return error_result(err);
        tell_outcome(call, workload, STATE_CANCELLED);
    }
    output_data(call->format, list);
    return EXIT_DONE;
}

int command_delete(struct invocation *call, struct error *err)
{
    auto_json json_t *list = NULL;
    json_t *workload;
    size_t i;

    if (selection_resolve(call, ALL_RUNS, &list, err) < 0 ||
        stop_all(&call->client, list, "cancel", err) < 0)
        return error_result(err);
    json_array_foreach(list, i, workload) {
        int64_t id = json_int_at(workload, "id");

        /* If somebody else was quicker, it is gone all the same. */
        if ((await_end(&call->client, workload, err) < 0 ||
             client_call(&call->client, "DELETE", client_path(id, NULL).text, NULL, NULL, err) <
                 0) &&
            err->code != ENOENT)
            return error_result(err);
        if (tells(call))
            output_line("Deleted %s (%" PRId64 ").", json_text_at(workload, "name"), id);
    }
    output_data(call->format, list);
    return EXIT_DONE;
}
