#include "store/copy.h"

#include "base/file.h"
#include "store/database.h"

static int run_with_text(struct store *store, const char *sql, const char *text, struct error *err)
{
    auto_query struct query query = query_start(store, sql);

    query_bind_text(&query, text);
    return query_step(&query, err);
}

int store_copy(int dir_fd, const char *folder, const char *name, const char *copy_name,
               const char *epoch, struct store **ret_copy, struct error *err)
{
    struct store *original = NULL, *copy = NULL;
    int result = database_open(dir_fd, folder, name, SQLITE_OPEN_READWRITE, &original, err);

    if (result == 0)
        result =
            run_with_text(original, "VACUUM INTO ?", file_short_path(dir_fd, copy_name).text, err);
    store_close(original);
    if (result == 0)
        result = database_open(dir_fd, folder, copy_name, SQLITE_OPEN_READWRITE, &copy, err);
    if (result == 0)
        result = database_run(copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF", err);
    if (result == 0)
        result =
            run_with_text(copy,
                          "UPDATE attempts SET epoch = ? WHERE ended_ms IS NULL AND workload IN"
                          " (SELECT id FROM workloads WHERE finished_ms IS NULL)",
                          epoch, err);
    if (result < 0)
        store_close(copy);
    else
        *ret_copy = copy;
    return result;
}

int store_visit_attempts(struct store *store, attempt_visitor *visit, void *context,
                         struct error *err)
{
    auto_query struct query query = query_start(store, "SELECT workload, number FROM attempts");
    int result;

    while ((result = query_step(&query, err)) > 0)
        if (visit(context, query_number(&query, 0), query_number(&query, 1), err) < 0)
            return error_result(err);
    return result;
}

int store_visit_blob_files(struct store *store, blob_file_visitor *visit, void *context,
                           struct error *err)
{
    auto_query struct query query =
        query_start(store, "SELECT DISTINCT file FROM blobs WHERE file IS NOT NULL");
    int result;

    while ((result = query_step(&query, err)) > 0)
        if (visit(context, query_number(&query, 0), err) < 0)
            return error_result(err);
    return result;
}
