/* Finding workloads' ids. */
#include "store/database.h"

int store_last_id(struct store *store, int64_t *ret_id, struct error *err)
{
    return database_number(store, "SELECT seq FROM sqlite_sequence WHERE name = 'workloads'",
                           ret_id, err);
}

/* Each is answered from the end of an index, however many runs the name has had. */
#define LATEST(column, whose)                                                 \
    "(SELECT max(id) FROM workloads WHERE " column " = ?1 AND " whose " AND " \
    "(?3 IS NULL OR project = ?3) AND (parent IS NULL OR root OR name = ?1))"
#define FIND(whose) "SELECT coalesce(" LATEST("name", whose) "," LATEST("series", whose) ", 0)"

int store_find_name(struct store *store, const struct store_name *name, int64_t *ret_id,
                    struct error *err)
{
    auto_query struct query query =
        query_start(store, name->owner ? FIND("owner = ?2") : FIND("uid = ?2"));

    query_bind_text(&query, name->name);
    if (name->owner)
        query_bind_text(&query, name->owner);
    else
        query_bind_number(&query, name->uid);
    query_bind_text(&query, name->project);
    if (query_step(&query, err) < 0)
        return error_result(err);
    *ret_id = query_number(&query, 0);
    return 0;
}

static int add_texts(struct query *query, struct strv *texts, struct error *err)
{
    int result;

    while ((result = query_step(query, err)) > 0)
        strv_add(texts, query_text(query, 0));
    return result;
}

int store_owners_of(struct store *store, const char *name, struct strv *owners, struct error *err)
{
    auto_query struct query query =
        query_start(store, "SELECT DISTINCT owner FROM workloads WHERE name = ? LIMIT 10");

    query_bind_text(&query, name);
    return add_texts(&query, owners, err);
}

int store_recent_names(struct store *store, uid_t uid, struct strv *names, struct error *err)
{
    auto_query struct query query = query_start(
        store,
        "SELECT name FROM workloads WHERE uid = ? AND +parent IS NULL ORDER BY id DESC LIMIT 500");

    query_bind_number(&query, uid);
    return add_texts(&query, names, err);
}

int store_has_rivals(struct store *store, int64_t after_id, bool *ret_has, struct error *err)
{
    auto_query struct query query = query_start(
        store, "SELECT count(DISTINCT uid || ' ' || project) > 1 FROM workloads WHERE id > ?");

    query_bind_number(&query, after_id);
    if (query_step(&query, err) < 0)
        return error_result(err);
    *ret_has = query_number(&query, 0);
    return 0;
}

static int read_ids(struct query *query, int64_t **ret_ids, size_t *ret_count, struct error *err)
{
    auto_free int64_t *ids = NULL;
    size_t count = 0;
    int result;

    while ((result = query_step(query, err)) > 0) {
        if (count % 1024 == 0)
            ids = xreallocarray(ids, count + 1024, sizeof(*ids));
        ids[count++] = query_number(query, 0);
    }
    if (result < 0)
        return result;
    *ret_ids = take_ptr(&ids);
    *ret_count = count;
    return 0;
}

#define LIST_WHERE(condition, order)                                                        \
    "SELECT id FROM workloads WHERE " condition " id > ?1 AND (?2 IS NULL OR name GLOB ?2)" \
    " AND (?3 IS NULL OR owner GLOB ?3) AND (?4 IS NULL OR project = ?4)"                   \
    " AND (?5 = 0 OR parent IS NULL OR root OR state IN ('Starting', 'Running', 'Failed'))" \
    " AND (?7 = 0 OR parent = ?7) ORDER BY id " order " LIMIT coalesce(?6, -1)"

#define LIST_OF(filter, condition)                                                       \
    ((filter)->latest ? "SELECT id FROM (" LIST_WHERE(condition, "DESC") ") ORDER BY id" \
                      : LIST_WHERE(condition, "ASC"))

int store_list(struct store *store, const struct store_query *filter, int64_t **ret_ids,
               size_t *ret_count, struct error *err)
{
    auto_query struct query query =
        query_start(store, filter->unfinished  ? LIST_OF(filter, "finished_ms IS NULL AND")
                           : filter->parent_id ? LIST_OF(filter, "parent = ?7 AND")
                                               : LIST_OF(filter, ""));

    query_bind_number(&query, filter->after_id);
    query_bind_text(&query, filter->name_glob);
    query_bind_text(&query, filter->owner_glob);
    query_bind_text(&query, filter->project);
    query_bind_number(&query, filter->brief);
    query_bind_number(&query, filter->limit);
    query_bind_number(&query, filter->parent_id);
    return read_ids(&query, ret_ids, ret_count, err);
}

int store_list_runs(struct store *store, const struct workload *of, int64_t limit,
                    int64_t **ret_ids, size_t *ret_count, struct error *err)
{
    auto_query struct query query = query_start(
        store, "SELECT id FROM workloads WHERE series = ? AND uid = ? AND project = ?"
               " AND EXISTS (SELECT 1 FROM attempts WHERE workload = id) ORDER BY id DESC LIMIT ?");

    query_bind_text(&query, of->series);
    query_bind_number(&query, of->uid);
    query_bind_text(&query, of->spec.project);
    query_bind_number(&query, limit);
    return read_ids(&query, ret_ids, ret_count, err);
}

int store_list_family(struct store *store, int64_t id, int64_t since_ms, int64_t **ret_ids,
                      size_t *ret_count, struct error *err)
{
    auto_query struct query query =
        query_start(store, WITH_FAMILY "SELECT id FROM workloads WHERE id IN family"
                                       " AND (finished_ms IS NULL OR saved_ms >= ?2) ORDER BY id");

    query_bind_number(&query, id);
    query_bind_number(&query, max_i64(0, since_ms));
    return read_ids(&query, ret_ids, ret_count, err);
}

static int read_id(struct query *query, int64_t *ret_id, struct error *err)
{
    if (query_step(query, err) < 0)
        return error_result(err);
    *ret_id = max_i64(0, query_number(query, 0));
    return 0;
}

int store_find_call(struct store *store, const struct workload *task, int64_t *ret_id,
                    struct error *err)
{
    auto_query struct query query =
        query_start(store, "SELECT max(id) FROM workloads INDEXED BY workloads_by_call"
                           " WHERE call_key = ? AND parent IS ? AND uid = ?");

    query_bind_text(&query, task->spec.task.key);
    query_bind_number(&query, task->parent_id);
    query_bind_number(&query, task->uid);
    return read_id(&query, ret_id, err);
}

int store_find_cached(struct store *store, const struct workload *task, int64_t *ret_id,
                      struct error *err)
{
    auto_query struct query query =
        query_start(store, "SELECT max(id) FROM workloads WHERE cache_key = ? AND uid = ?"
                           " AND state = 'Succeeded' AND reason != 'Cached'");

    query_bind_text(&query, task->spec.task.cache_key);
    query_bind_number(&query, task->uid);
    return read_id(&query, ret_id, err);
}
