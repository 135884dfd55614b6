/* `audit`. */
#include "cli/command.h"

#include <inttypes.h>

#define DEFAULT_LIMIT 50
#define PAGE 1000

const struct option audit_flags[] = {
    {0, "--since", NULL, "TIME", "from then on: 7d, 12h or 2026-12-01", .key = "since"},
    {0, "--until", NULL, "TIME", "and before then", .key = "until"},
    {0, "--user", "-u", "PATTERN", "only what these admins did", .key = "user"},
    {0, "--action", NULL, "PATTERN", "only these: project, token.create, '*.delete'",
     .key = "action"},
    {0, "--limit", "-n", "N", "the latest N (default: 50)", .key = "limit"},
    {0}};

static int fetch(struct invocation *call, int64_t limit, json_t *entries, struct error *err)
{
    static const char *const filters[] = {"since", "until", "user", "action"};

    for (int64_t count = 0; count < limit; count += PAGE) {
        auto_buf struct buf path = {0};
        auto_json json_t *page = NULL;

        buf_printf(&path, "audit?limit=%" PRId64, min_i64(limit - count, PAGE));
        if (count)
            buf_printf(&path, "&before=%" PRId64,
                       json_int_at(json_array_get(entries, count - 1), "id"));
        for (size_t i = 0; i < ARRAY_LEN(filters); i++)
            if (json_at(call->fields, filters[i]))
                client_add_parameter(&path, filters[i], json_text_at(call->fields, filters[i]));
        if (client_call(&call->client, "GET", path.data, NULL, &page, err) < 0)
            return err->field[0] ? error_prefix(err, "--") : error_result(err);
        json_array_extend(entries, page);
        if (json_array_size(page) < PAGE)
            break;
    }
    return 0;
}

static void add_row(struct table *table, const json_t *entry)
{
    const char *outcome = json_text_at(entry, "outcome"), *token = json_text_at(entry, "token_id");
    auto_buf struct buf details = {0};
    const char *key;
    json_t *value;

    json_object_foreach(json_at(entry, "details"), key, value) {
        auto_free char *text = json_is_string(value) ? NULL : json_compact(value);

        buf_join(&details, " ", key);
        buf_printf(&details, "=%s", text ? text : json_string_value(value));
    }
    table_add(table, PLAIN, "%.19sZ", json_text_at(entry, "at"));
    table_add(table, PLAIN, *token ? "%s (token %s)" : "%s%s", json_text_at(entry, "user"), token);
    table_add(table, PLAIN, "%s", json_text_at(entry, "action"));
    table_add(table, PLAIN, "%s", json_text_at(entry, "subject"));
    table_add(table, text_equal(outcome, "done") ? PLAIN : YELLOW, "%s", outcome);
    table_add(table, PLAIN, "%s", buf_text(&details));
}

int command_audit(struct invocation *call, struct error *err)
{
    auto_json json_t *entries = json_array();
    const char *typed = json_text_at(call->fields, "limit");
    int64_t limit = DEFAULT_LIMIT;
    struct table table = {0};

    if (json_at(call->fields, "limit") && (!text_to_count(typed, &limit) || !limit))
        return error_invalid(err, "--limit %.100s: expected a whole number from 1 up.", typed);
    if (fetch(call, limit, entries, err) < 0)
        return error_result(err);
    if (output_data(call->format, entries))
        return EXIT_DONE;
    if (!json_array_size(entries)) {
        output_line("The audit log has no %sentries.",
                    json_object_size(call->fields) ? "such " : "");
        return EXIT_DONE;
    }
    table_head(&table, "TIME\tADMIN\tACTION\tSUBJECT\tOUTCOME\tDETAILS");
    for (size_t i = 0; i < json_array_size(entries); i++)
        add_row(&table, json_array_get(entries, i));
    table_flush(&table);
    if ((int64_t)json_array_size(entries) == limit && !*typed)
        output_note("these are the latest %d. For more, add --limit N.", DEFAULT_LIMIT);
    return EXIT_DONE;
}
