/* Attempts' curves, and the GPU time that they add to the spending. */
#include "store/database.h"

/* What SQLite adds to a row, with its two index entries. */
#define ROW_OVERHEAD "64"

int store_save_curve(struct store *store, int64_t id, size_t attempt, const struct curve *curve,
                     struct error *err)
{
    auto_buf struct buf packed = {0};
    auto_query struct query query = query_start(
        store, "REPLACE INTO curves (workload, attempt, last_ms, points) VALUES (?, ?, ?, ?)");

    curve_pack(curve, &packed);
    query_bind_number(&query, id);
    query_bind_number(&query, (int64_t)attempt);
    query_bind_number(&query, curve->count ? curve->points[curve->count - 1].at_ms : 0);
    query_bind_bytes(&query, &packed);
    return query_step(&query, err);
}

int store_load_curve(struct store *store, int64_t id, size_t attempt, struct curve *ret_curve,
                     struct error *err)
{
    auto_query struct query query =
        query_start(store, "SELECT points FROM curves WHERE workload = ? AND attempt = ?");

    query_bind_number(&query, id);
    query_bind_number(&query, (int64_t)attempt);

    int result = query_step(&query, err);

    if (result <= 0) {
        *ret_curve = (struct curve){0};
        return result;
    }

    const void *bytes = sqlite3_column_blob(query.statement, 0);

    *ret_curve = curve_unpack(bytes, sqlite3_column_bytes(query.statement, 0));
    return 0;
}

int store_sweep_curves(struct store *store, int64_t before_ms, int64_t limit_bytes,
                       struct error *err)
{
    auto_query struct query query =
        query_start(store, "DELETE FROM curves WHERE last_ms < ? OR rowid IN (SELECT id FROM ("
                           " SELECT rowid AS id, sum(length(points) + " ROW_OVERHEAD ")"
                           "  OVER (ORDER BY last_ms DESC, rowid DESC) AS total FROM curves)"
                           " WHERE total > ?)");

    query_bind_number(&query, max_i64(0, before_ms));
    query_bind_number(&query, limit_bytes);
    return query_step(&query, err);
}

int store_add_spending(struct store *store, const struct workload *workload, const char *model,
                       const struct spending *spending, struct error *err)
{
    auto_query struct query query = query_start(
        store, "INSERT INTO spending (start_ms, project, owner, series, model, simulated,"
               " booked_us, used_us, busy_us, unmeasured_us)"
               " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)"
               " ON CONFLICT (start_ms, project, owner, series, model, simulated) DO UPDATE SET"
               " booked_us = booked_us + ?7, used_us = used_us + ?8, busy_us = busy_us + ?9,"
               " unmeasured_us = unmeasured_us + ?10");

    query_bind_number(&query, spending->start_ms);
    query_bind_text(&query, workload->spec.project);
    query_bind_text(&query, workload->owner);
    query_bind_text(&query, workload->series);
    query_bind_text(&query, model);
    query_bind_number(&query, workload->simulated);
    query_bind_number(&query, spending->booked_us);
    query_bind_number(&query, spending->used_us);
    query_bind_number(&query, spending->busy_us);
    query_bind_number(&query, spending->unmeasured_us);
    return query_step(&query, err);
}
