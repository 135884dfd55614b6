/* Asking for a config, and answering: `config request`, `requests`, `approve`, `decline` and
 * `withdraw`. */
#include "cli/catalog.h"

#include <event2/http.h>
#include <inttypes.h>
#include <stdio.h>

const struct option config_requests_flags[] = {
    {0, "--pending", .help = "only those that wait for an answer", .key = "pending"}, {0}};

/* Moves a flag's value from among the config's fields to the body. */
static json_t *body_with(struct invocation *call, const char *key)
{
    json_t *body = json_pack("{sO*}", key, json_at(call->fields, key));

    json_object_del(call->fields, key);
    return body;
}

static int call_request(struct invocation *call, const char *action, const json_t *body,
                        json_t **ret_request, struct error *err)
{
    auto_free char *reference = evhttp_uriencode(call->words.items[0], -1, 0);
    auto_free char *path =
        xasprintf("config-requests/%s%s%s", reference, action ? "/" : "", action ?: "");

    if (!*reference)
        return error_invalid(err, "expected a request's id or name. See: gpuslice config requests");
    return client_call(&call->client, action ? "POST" : "GET", path, body, ret_request, err);
}

int command_config_request(struct invocation *call, struct error *err)
{
    auto_json json_t *body = body_with(call, "reason"), *request = NULL;
    json_t *config = NULL;

    if (catalog_flags_document(call, &config, err) < 0)
        return error_result(err);
    json_put(body, "config", config);
    if (!json_object_size(config))
        return error_invalid(err, "say what the config is to have, as in: gpuslice config request "
                                  "wide --gpu 0.5 --memory 32Gi");
    catalog_set_name(config, call->words.items[0]);
    if (client_call(&call->client, "POST", "config-requests", body, &request, err) < 0)
        return error_result(err);
    submit_print_warnings(request);
    if (!output_data(call->format, request))
        output_line("Asked for the config %s, as request %" PRId64
                    ". For the answer: gpuslice config requests",
                    json_text_at(request, "name"), json_int_at(request, "id"));
    return EXIT_DONE;
}

int command_config_answer(struct invocation *call, struct error *err)
{
    const char *action = strchr(call->command->name, ' ') + 1;
    auto_json json_t *body = body_with(call, "message"), *name = body_with(call, "name");
    auto_json json_t *changes = NULL, *request = NULL;

    if (catalog_flags_document(call, &changes, err) < 0)
        return error_result(err);
    if (json_object_size(name))
        catalog_set_name(changes, json_text_at(name, "name"));
    if (json_object_size(changes))
        json_object_set(body, "config", changes);
    if (call_request(call, action, body, &request, err) < 0)
        return error_result(err);
    submit_print_warnings(request);
    if (output_data(call->format, request))
        return EXIT_DONE;
    output_line("%s request %" PRId64 " of %s.", json_text_at(request, "state"),
                json_int_at(request, "id"), json_text_at(request, "user"));
    if (text_equal(action, "approve"))
        catalog_print_outcome(CATALOG_CONFIG, json_at(request, "config"), "Created");
    return EXIT_DONE;
}

static enum colour colour_of(const json_t *request)
{
    const char *state = json_text_at(request, "state");

    return text_equal(state, "Pending")    ? YELLOW
           : text_equal(state, "Approved") ? GREEN
           : text_equal(state, "Declined") ? RED
                                           : PLAIN;
}

/* An admin who approves from the list must not miss that a config brings code along. */
static char *summary_of(const json_t *config)
{
    static const char *const brought[] = {"image", "command", "env", "volumes"};
    const json_t *options = json_at(config, "training_options");
    auto_buf struct buf parts = {0};

    if (!json_array_size(options)) {
        auto_free char *flags = catalog_resource_flags(config, NULL);

        buf_puts(&parts, flags);
    }
    for (size_t i = 0; i < json_array_size(options); i++) {
        auto_free char *flags = catalog_resource_flags(config, json_array_get(options, i));

        buf_join(&parts, "; ", config_option_name(json_array_get(options, i)).text);
        buf_printf(&parts, ": %s", flags);
    }
    for (size_t i = 0; i < ARRAY_LEN(brought); i++) {
        bool has = json_at(config, brought[i]);

        for (size_t j = 0; j < json_array_size(options); j++)
            has |= json_at(json_array_get(options, j), brought[i]) != NULL;
        if (has)
            buf_printf(&parts, " +%s", brought[i]);
    }
    return buf_take(&parts);
}

static void print_list(const json_t *requests)
{
    struct table table = {0};

    if (!json_array_size(requests)) {
        output_line("There are no requests. To make one: gpuslice config request --help");
        return;
    }
    table_head(&table, "ID\tCONFIG\tUSER\tSTATE\tHAS\tREASON OR ANSWER");
    for (size_t i = 0; i < json_array_size(requests); i++) {
        const json_t *request = json_array_get(requests, i);
        const char *answer = json_text_at(request, "message");
        auto_free char *summary = summary_of(json_at(request, "config"));

        table_add(&table, PLAIN, "%" PRId64, json_int_at(request, "id"));
        table_add(&table, PLAIN, "%s", json_text_at(request, "name"));
        table_add(&table, PLAIN, "%s", json_text_at(request, "user"));
        table_add(&table, colour_of(request), "%s", json_text_at(request, "state"));
        table_add(&table, PLAIN, "%s", summary);
        if (*answer)
            table_add(&table, PLAIN, "%s: %s", json_text_at(request, "closed_by"), answer);
        else
            table_add(&table, PLAIN, "%s", json_text_at(request, "reason"));
    }
    table_flush(&table);
}

static void print_one(const json_t *request)
{
    static const char *const lines[][2] = {{"State", "state"},      {"User", "user"},
                                           {"Asked", "created_at"}, {"Reason", "reason"},
                                           {"Closed", "closed_at"}, {"Closed by", "closed_by"},
                                           {"Answer", "message"}};
    struct table table = {.n_columns = 2};

    table_add(&table, BOLD, "Request:");
    table_add(&table, PLAIN, "%" PRId64, json_int_at(request, "id"));
    for (size_t i = 0; i < ARRAY_LEN(lines); i++) {
        if (!*json_text_at(request, lines[i][1]))
            continue;
        table_add(&table, BOLD, "%s:", lines[i][0]);
        table_add(&table, i ? PLAIN : colour_of(request), "%s", json_text_at(request, lines[i][1]));
    }
    table_flush(&table);
    putchar('\n');
    output_data(OUTPUT_YAML, json_at(request, "config"));
}

int command_config_requests(struct invocation *call, struct error *err)
{
    const char *path =
        json_at(call->fields, "pending") ? "config-requests?pending=true" : "config-requests";
    auto_json json_t *answer = NULL;

    if ((call->words.count ? call_request(call, NULL, NULL, &answer, err)
                           : client_call(&call->client, "GET", path, NULL, &answer, err)) < 0)
        return error_result(err);
    if (!output_data(call->format, answer))
        (call->words.count ? print_one : print_list)(answer);
    return EXIT_DONE;
}
