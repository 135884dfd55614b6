/* `token create`, `token list` and `token delete`. */
#include "cli/command.h"

#include <event2/http.h>

#define ID_LENGTH 8

const struct option token_flags[] = {
    {0, "--user", "-u", "USER", "whom it stands for (default: you)", .key = "user"},
    {0, "--admin", .help = "give it an admin's rights", .key = "admin"},
    {0, "--expires", NULL, "TIME", "how long it is good for: 30d, 12h (default: never)",
     .key = "expires"},
    {0, "--expires-in", NULL, "TIME", .key = "expires"},
    {0, "--ttl", NULL, "TIME", .key = "expires"},
    {0, "--note", NULL, "TEXT", "what it is for", .key = "note"},
    {0}};

int command_token_create(struct invocation *call, struct error *err)
{
    auto_json json_t *token = NULL;

    if (client_call(&call->client, "POST", "tokens", call->fields, &token, err) < 0)
        return error_result(err);
    if (!output_data(call->format, token))
        output_line("%s", json_text_at(token, "token"));
    return EXIT_DONE;
}

int command_token_list(struct invocation *call, struct error *err)
{
    auto_json json_t *tokens = NULL;
    struct table table = {0};

    if (client_call(&call->client, "GET", "tokens", NULL, &tokens, err) < 0)
        return error_result(err);
    if (output_data(call->format, tokens))
        return EXIT_DONE;
    if (!json_array_size(tokens)) {
        output_line("There are no tokens. To make one: gpuslice token create");
        return EXIT_DONE;
    }
    table_head(&table, "ID\tUSER\tRIGHTS\tCREATED\tEXPIRES\tNOTE");
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const json_t *token = json_array_get(tokens, i);
        const char *expires = json_text_at(token, "expires_at");

        table_add(&table, PLAIN, "%s", json_text_at(token, "id"));
        table_add(&table, PLAIN, "%s", json_text_at(token, "user"));
        table_add(&table, PLAIN, json_flag_at(token, "admin") ? "admin" : "user");
        table_add(&table, PLAIN, "%.10s", json_text_at(token, "created_at"));
        if (json_flag_at(token, "expired"))
            table_add(&table, RED, "expired");
        else
            table_add(&table, PLAIN, "%.19s%s", expires, *expires ? "Z" : "never");
        table_add(&table, PLAIN, "%s", json_text_at(token, "note"));
    }
    table_flush(&table);
    return EXIT_DONE;
}

int command_token_delete(struct invocation *call, struct error *err)
{
    for (size_t i = 0; i < call->words.count; i++) {
        const char *typed = call->words.items[i], *whole = text_after(typed, "gps_");
        /* Of a whole token, the secret is not to end up in a proxy's log. */
        struct word id =
            word_format("%.*s", whole ? ID_LENGTH : 4 * ID_LENGTH, whole ? whole : typed);
        auto_free char *encoded = evhttp_uriencode(id.text, -1, 0);

        if (!*id.text)
            return error_invalid(err, "an id cannot be empty. See: gpuslice token list");
        if (client_call(&call->client, "DELETE", word_format("tokens/%s", encoded).text, NULL, NULL,
                        err) < 0)
            return error_result(err);
        output_line("Revoked the token %s.", id.text);
    }
    return EXIT_DONE;
}
