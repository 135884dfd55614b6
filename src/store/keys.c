/* Idempotency keys, with what their submissions made. */
#include "store/database.h"

/* Of a row and its index, apart from the key and the results. */
#define ROW_BYTES 128

int store_save_key(struct store *store, const struct store_key *key, const json_t *results,
                   int64_t limit_bytes, struct error *err)
{
    /* Each row has the user's running total, so the limit costs no sum over the others. */
    auto_query struct query insert = query_start(
        store, "REPLACE INTO submit_keys VALUES (?1, ?2, ?3, ?4, ?5, ?6,"
               " ?7 + length(?3) + length(CAST(?5 AS BLOB)) +"
               " coalesce((SELECT max(total_bytes) FROM submit_keys WHERE uid = ?1), 0))");
    auto_query struct query trim =
        query_start(store, "DELETE FROM submit_keys WHERE uid = ?1 AND total_bytes <="
                           " (SELECT max(total_bytes) FROM submit_keys WHERE uid = ?1) - ?2");

    query_bind_number(&insert, key->uid);
    query_bind_number(&insert, key->job_id);
    query_bind_text(&insert, key->text);
    query_bind_text(&insert, key->digest);
    query_bind_json(&insert, results);
    query_bind_number(&insert, key->at_ms);
    query_bind_number(&insert, ROW_BYTES);
    query_bind_number(&trim, key->uid);
    query_bind_number(&trim, limit_bytes);
    return query_step(&insert, err) < 0 ? error_result(err) : query_step(&trim, err);
}

int store_load_key(struct store *store, const struct store_key *key, int64_t since_ms,
                   json_t **ret_results, bool *ret_same, struct error *err)
{
    auto_query struct query query =
        query_start(store, "SELECT digest, results FROM submit_keys"
                           " WHERE uid = ? AND job = ? AND key = ? AND at_ms >= ?");

    query_bind_number(&query, key->uid);
    query_bind_number(&query, key->job_id);
    query_bind_text(&query, key->text);
    query_bind_number(&query, since_ms);

    int result = query_step(&query, err);

    if (result <= 0)
        return result;
    *ret_same = text_equal(query_text(&query, 0), key->digest);
    return query_json(&query, 1, ret_results, err);
}

int store_sweep_keys(struct store *store, int64_t before_ms, struct error *err)
{
    auto_query struct query query = query_start(store, "DELETE FROM submit_keys WHERE at_ms < ?");

    query_bind_number(&query, before_ms);
    return query_step(&query, err);
}
