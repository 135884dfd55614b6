/* `webhook status` and `webhook test`. */
#include "cli/command.h"

#include <inttypes.h>

static void add_row(struct table *table, const char *label, enum colour colour, const char *text)
{
    if (!*text)
        return;
    table_add(table, BOLD, "%s", label);
    table_add(table, colour, "%s", text);
}

static void print_state(const json_t *state)
{
    struct table table = {.n_columns = 2};
    auto_buf struct buf messages = {0}, failure = {0};
    const char *fate;
    json_t *count;

    buf_printf(&messages, "%" PRId64 " waiting", json_int_at(state, "waiting"));
    json_object_foreach(json_at(state, "messages"), fate, count)
        buf_printf(&messages, ", %" PRId64 " %s", (int64_t)json_integer_value(count), fate);
    if (*json_text_at(state, "last_failure.at"))
        buf_printf(&failure, "%s: %s", json_text_at(state, "last_failure.at"),
                   json_text_at(state, "last_failure.message"));
    add_row(&table, "Receiver:", PLAIN, json_text_at(state, "receiver"));
    add_row(&table, "Problem:", RED, json_text_at(state, "problem"));
    add_row(&table, "Alerts:", PLAIN, buf_text(&messages));
    add_row(&table, "Next try:", PLAIN, json_text_at(state, "next_try_at"));
    add_row(&table, "Last success:", PLAIN, json_text_at(state, "last_success_at"));
    add_row(&table, "Last failure:", PLAIN, buf_text(&failure));
    table_flush(&table);
}

int command_webhook_status(struct invocation *call, struct error *err)
{
    auto_json json_t *state = NULL;

    if (client_call(&call->client, "GET", "webhook", NULL, &state, err) < 0)
        return error_result(err);
    if (output_data(call->format, state))
        return EXIT_DONE;
    if (*json_text_at(state, "receiver"))
        print_state(state);
    else
        output_line("No webhook is set. To set one: gpuslice server set alert-webhook URL");
    return EXIT_DONE;
}

int command_webhook_test(struct invocation *call, struct error *err)
{
    auto_json json_t *result = NULL;

    if (client_call(&call->client, "POST", "webhook/test", NULL, &result, err) < 0)
        return error_result(err);

    bool delivered = json_flag_at(result, "delivered");

    if (output_data(call->format, result))
        return delivered ? EXIT_DONE : EXIT_FAILED;
    if (!delivered)
        return error_fail(err, EIO, "the test message was not delivered: %s.",
                          json_text_at(result, "message"));
    output_line("Delivered: %s.", json_text_at(result, "message"));
    return EXIT_DONE;
}
