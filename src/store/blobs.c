/* The triggers in schema.c keep the totals, and each blob's `expires_ms` in step with its uses. */
#include "store/blobs.h"

#include "store/database.h"

#define SWEEP_BATCH 256

int blob_check_digest(const char *digest, struct error *err)
{
    if (strspn(digest, "0123456789abcdef") == BLOB_DIGEST_LENGTH && !digest[BLOB_DIGEST_LENGTH])
        return 0;
    return error_invalid(
        err, "\"%.100s\" is no blob's name. That is its SHA-256, as 64 lowercase hex digits.",
        digest);
}

static struct query query_blob(struct store *store, const char *sql, const struct blob *blob)
{
    struct query query = query_start(store, sql);

    query_bind_number(&query, blob->uid);
    query_bind_text(&query, blob->digest);
    return query;
}

int store_load_blob(struct store *store, struct blob *blob, struct buf *bytes, struct error *err)
{
    if (blob_check_digest(blob->digest, err) < 0)
        return error_result(err);

    auto_query struct query query = query_blob(
        store,
        "SELECT size, file, iif(?3, bytes, NULL) FROM blobs WHERE uid = ?1 AND digest = ?2"
        " AND (?4 = 0 OR EXISTS (SELECT 1 FROM blob_uses JOIN workloads ON workloads.id = workload"
        "  WHERE blob = blobs.id AND workload >= ?4 AND ?4 IN (workload, root)))",
        blob);

    query_bind_number(&query, bytes != NULL);
    query_bind_number(&query, blob->run_id);

    int result = query_step(&query, err);

    if (result == 0)
        return error_refuse(err, ENOENT,
                            "you have no blob %s. It was never uploaded, or is no longer kept.",
                            blob->digest);
    if (result < 0)
        return result;
    blob->size_bytes = query_number(&query, 0);
    blob->file = query_number(&query, 1);

    const void *stored = sqlite3_column_blob(query.statement, 2);

    if (stored)
        buf_add(bytes, stored, sqlite3_column_bytes(query.statement, 2));
    return 0;
}

int store_save_blob(struct store *store, const struct blob *blob, const struct buf *bytes,
                    struct error *err)
{
    auto_query struct query query =
        query_blob(store,
                   "INSERT INTO blobs (uid, digest, size, file, bytes) VALUES (?1, ?2, ?3, ?4, ?5)"
                   " ON CONFLICT (uid, digest) DO UPDATE SET file = ?4, bytes = ?5",
                   blob);

    query_bind_number(&query, blob->size_bytes);
    query_bind_number(&query, blob->file);
    if (bytes)
        query_bind_bytes(&query, bytes);
    return query_step(&query, err);
}

int store_keep_blob(struct store *store, const struct blob *blob, int64_t job_id, int64_t until_ms,
                    struct error *err)
{
    auto_query struct query query =
        query_blob(store,
                   job_id ? "INSERT OR IGNORE INTO blob_uses (workload, blob)"
                            " SELECT ?3, id FROM blobs WHERE uid = ?1 AND digest = ?2"
                          : "UPDATE blobs SET expires_ms = ?3 WHERE uid = ?1 AND digest = ?2",
                   blob);

    query_bind_number(&query, job_id ? job_id : until_ms);
    return query_step(&query, err);
}

int store_check_blobs(struct store *store, uid_t uid, const struct strv *digests, struct error *err)
{
    for (size_t i = 0; i < digests->count; i++)
        if (store_load_blob(store, &(struct blob){uid, digests->items[i]}, NULL, err) < 0)
            return error_result(err);
    return 0;
}

int store_use_blobs(struct store *store, int64_t id, uid_t uid, const struct strv *digests,
                    struct error *err)
{
    for (size_t i = 0; i < digests->count; i++)
        if (store_keep_blob(store, &(struct blob){uid, digests->items[i]}, id, UNSET, err) < 0)
            return error_result(err);
    return 0;
}

int store_sum_blobs(struct store *store, int64_t uid, struct blob_totals *ret_totals,
                    struct error *err)
{
    auto_query struct query query =
        query_start(store, "SELECT ifnull(sum(count), 0), ifnull(sum(size), 0) FROM blob_totals"
                           " WHERE ?1 IS NULL OR uid = ?1");

    query_bind_number(&query, uid);
    if (query_step(&query, err) < 0)
        return error_result(err);
    *ret_totals = (struct blob_totals){query_number(&query, 0), query_number(&query, 1)};
    return 0;
}

int store_has_blob_file(struct store *store, int64_t file, struct error *err)
{
    auto_query struct query query = query_start(store, "SELECT 1 FROM blobs WHERE file = ?");

    query_bind_number(&query, file);
    return query_step(&query, err);
}

/* Moves `*id` to the next workload that uses blobs. Returns 0 if there is none, or if it is too
 * young to have expired, as all after it then are. */
static int next_user_of_blobs(struct store *store, int64_t before_ms, int64_t *id,
                              bool *ret_expired, struct error *err)
{
    auto_query struct query query = query_start(
        store, "SELECT own.id, own.created_ms <= ?1, own.finished_ms IS NOT NULL AND"
               " iif(root.id IS NULL, own.finished_ms, root.finished_ms) <= ?1"
               " FROM workloads AS own LEFT JOIN workloads AS root ON root.id = own.root"
               " WHERE own.id = (SELECT min(workload) FROM blob_uses WHERE workload > ?2)");

    query_bind_number(&query, max_i64(0, before_ms));
    query_bind_number(&query, *id);

    int result = query_step(&query, err);

    if (result <= 0)
        return result;
    *id = query_number(&query, 0);
    *ret_expired = query_number(&query, 2) == 1;
    return query_number(&query, 1) == 1;
}

int store_expire_blob_uses(struct store *store, int64_t before_ms, int64_t *after_id,
                           struct error *err)
{
    for (int i = 0; i < SWEEP_BATCH; i++) {
        bool expired = false;
        int result = next_user_of_blobs(store, before_ms, after_id, &expired, err);

        if (result <= 0)
            return result;
        if (!expired)
            continue;

        auto_query struct query query =
            query_start(store, "DELETE FROM blob_uses WHERE workload = ?");

        query_bind_number(&query, *after_id);
        if (query_step(&query, err) < 0)
            return error_result(err);
    }
    return 1;
}

/* Returns 0 if there is none to drop. */
static int drop_blob(struct store *store, int64_t now_ms, struct strv *files, struct error *err)
{
    auto_query struct query unused =
        query_start(store, "SELECT id, file FROM blobs WHERE expires_ms <= ? AND NOT EXISTS"
                           " (SELECT 1 FROM blob_uses WHERE blob = blobs.id) LIMIT 1");
    auto_query struct query drop = query_start(store, "DELETE FROM blobs WHERE id = ?");

    query_bind_number(&unused, now_ms);

    int result = query_step(&unused, err);

    if (result <= 0)
        return result;
    if (query_number(&unused, 1) != UNSET)
        strv_add(files, query_text(&unused, 1));
    query_bind_number(&drop, query_number(&unused, 0));
    return query_step(&drop, err) < 0 ? error_result(err) : 1;
}

int store_drop_blobs(struct store *store, int64_t now_ms, struct strv *files, struct error *err)
{
    int result = 1;

    for (int i = 0; i < SWEEP_BATCH && result > 0; i++)
        result = drop_blob(store, now_ms, files, err);
    return result;
}
