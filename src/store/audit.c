/* The audit log. Ids rise by one, so the oldest entries are found by their ids. */
#include "store/database.h"

static int drop_oldest(struct store *store, int64_t up_to_id, struct error *err)
{
    auto_query struct query query = query_start(store, "DELETE FROM audit WHERE id <= ?");

    query_bind_number(&query, max_i64(0, up_to_id));
    return query_step(&query, err);
}

static int write_entry(struct store *store, const struct audit_entry *entry, struct error *err)
{
    auto_query struct query query =
        query_start(store, "REPLACE INTO audit VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)");

    query_bind_number(&query, entry->id ? entry->id : UNSET);
    query_bind_number(&query, entry->at_ms);
    query_bind_text(&query, entry->user);
    query_bind_text(&query, entry->token_id);
    query_bind_text(&query, entry->action);
    query_bind_text(&query, entry->subject);
    query_bind_number(&query, entry->workload_id);
    query_bind_text(&query, entry->outcome);
    if (entry->details)
        query_bind_json(&query, entry->details);
    return query_step(&query, err);
}

int store_save_audit(struct store *store, struct audit_entry *entry, int64_t n_kept,
                     struct error *err)
{
    int result = store_begin(store, err);

    if (result == 0)
        result = write_entry(store, entry, err);

    int64_t id = sqlite3_last_insert_rowid(store->db);

    if (result == 0)
        result = drop_oldest(store, id - n_kept, err);
    if (store_end(store, result, err) < 0)
        return error_result(err);
    entry->id = id;
    return 0;
}

static const char *text_or_null(const struct query *query, int column)
{
    return *query_text(query, column) ? query_text(query, column) : NULL;
}

int store_list_audit(struct store *store, const struct audit_query *asked, json_t *list,
                     struct error *err)
{
    auto_query struct query query = query_start(
        store, "SELECT id, at_ms, user, token_id, action, subject, workload, outcome, details"
               " FROM audit WHERE id < ?1 AND (?2 IS NULL OR at_ms >= ?2)"
               " AND (?3 IS NULL OR at_ms < ?3) AND (?4 IS NULL OR user GLOB ?4)"
               " AND (?5 IS NULL OR action GLOB ?5 OR action GLOB ?5 || '.*')"
               " ORDER BY id DESC LIMIT ?6");
    int result;

    query_bind_number(&query, asked->before_id == UNSET ? INT64_MAX : asked->before_id);
    query_bind_number(&query, asked->since_ms);
    query_bind_number(&query, asked->until_ms);
    query_bind_text(&query, asked->user_glob);
    query_bind_text(&query, asked->action_glob);
    query_bind_number(&query, asked->limit);
    while ((result = query_step(&query, err)) > 0) {
        auto_json json_t *details = NULL;

        if (text_or_null(&query, 8) && query_json(&query, 8, &details, err) < 0)
            return error_result(err);

        struct audit_entry entry = {.id = query_number(&query, 0),
                                    .at_ms = query_number(&query, 1),
                                    .user = query_text(&query, 2),
                                    .token_id = text_or_null(&query, 3),
                                    .action = query_text(&query, 4),
                                    .subject = text_or_null(&query, 5),
                                    .workload_id = query_number(&query, 6),
                                    .outcome = query_text(&query, 7),
                                    .details = details};

        json_array_append_new(list, audit_to_json(&entry));
    }
    return result;
}
