#include "store/database.h"
#include "store/listing.h"

#include "base/file.h"

#include <stdio.h>

#define VFS_NAME "gpuslice"
#define BUSY_TIMEOUT_MS 2000

int database_damaged(const struct store *store, const char *detail, struct error *err)
{
    return error_fail(err, EBADMSG,
                      "%.800s is damaged (%s). Restore it from a backup, or move it away to "
                      "start afresh.",
                      store->path, detail);
}

static int database_error(struct store *store, struct error *err)
{
    int code = sqlite3_errcode(store->db), cause = sqlite3_system_errno(store->db);

    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return database_damaged(store, sqlite3_errmsg(store->db), err);
    if (code == SQLITE_FULL ||
        ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && (cause == ENOSPC || cause == EDQUOT)))
        return error_fail(err, ENOSPC, "cannot write %.800s: the disk is full.", store->path);
    return error_fail(err, EIO, "cannot use %.800s: %s", store->path, sqlite3_errmsg(store->db));
}

struct query query_start(struct store *store, const char *sql)
{
    struct query query = {store};

    for (size_t i = 0; i < store->n_prepared; i++)
        if (store->prepared[i].sql == sql)
            return (struct query){store, store->prepared[i].statement};
    if (store->n_prepared == DATABASE_MAX_STATEMENTS)
        abort();
    if (sqlite3_prepare_v3(store->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &query.statement, NULL) ==
        SQLITE_OK) {
        store->prepared[store->n_prepared].sql = sql;
        store->prepared[store->n_prepared++].statement = query.statement;
    }
    return query;
}

void query_finish(struct query *query)
{
    if (query->statement) {
        sqlite3_reset(query->statement);
        sqlite3_clear_bindings(query->statement);
    }
}

void query_bind_number(struct query *query, int64_t number)
{
    query->n_bound++;
    if (query->statement && number != UNSET)
        sqlite3_bind_int64(query->statement, query->n_bound, number);
}

void query_bind_text(struct query *query, const char *text)
{
    query->n_bound++;
    if (query->statement && text)
        sqlite3_bind_text(query->statement, query->n_bound, text, -1, SQLITE_TRANSIENT);
}

void query_bind_bytes(struct query *query, const struct buf *bytes)
{
    query->n_bound++;
    if (query->statement)
        sqlite3_bind_blob64(query->statement, query->n_bound, buf_text(bytes), bytes->length,
                            SQLITE_TRANSIENT);
}

void query_bind_json(struct query *query, const json_t *value)
{
    auto_free char *text = json_compact(value);

    query_bind_text(query, text);
}

int query_step(struct query *query, struct error *err)
{
    int status = query->statement ? sqlite3_step(query->statement) : SQLITE_ERROR;

    if (status != SQLITE_ROW && status != SQLITE_DONE)
        return database_error(query->store, err);
    return status == SQLITE_ROW;
}

int64_t query_number(const struct query *query, int column)
{
    if (sqlite3_column_type(query->statement, column) == SQLITE_NULL)
        return UNSET;
    return sqlite3_column_int64(query->statement, column);
}

const char *query_text(const struct query *query, int column)
{
    const unsigned char *text = sqlite3_column_text(query->statement, column);

    return text ? (const char *)text : "";
}

int query_json(const struct query *query, int column, json_t **ret_value, struct error *err)
{
    const char *text = query_text(query, column);

    if (json_parse(text, strlen(text), ret_value, err) < 0)
        return database_damaged(query->store, "a row holds invalid JSON", err);
    return 0;
}

int database_run(struct store *store, const char *sql, struct error *err)
{
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0
                                                                       : database_error(store, err);
}

int database_number(struct store *store, const char *sql, int64_t *ret_number, struct error *err)
{
    auto_query struct query query = query_start(store, sql);
    int result = query_step(&query, err);

    *ret_number = result > 0 ? query_number(&query, 0) : 0;
    return result < 0 ? result : 0;
}

int store_begin(struct store *store, struct error *err)
{
    auto_query struct query query = query_start(store, "BEGIN IMMEDIATE");

    return query_step(&query, err);
}

int store_end(struct store *store, int result, struct error *err)
{
    if (result == 0) {
        auto_query struct query query = query_start(store, "COMMIT");

        result = query_step(&query, err);
    }
    if (!sqlite3_get_autocommit(store->db))
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    return result;
}

static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *full_path)
{
    (void)vfs;
    return snprintf(full_path, size, "%s", path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

/* SQLite resolves links and then refuses a path of over 512 bytes. This file system is the usual
 * one without the resolving, so a short path through /proc stays short. */
static void register_vfs(void)
{
    static sqlite3_vfs vfs;

    if (!sqlite3_vfs_find(VFS_NAME)) {
        vfs = *sqlite3_vfs_find(NULL);
        vfs.zName = VFS_NAME;
        vfs.xFullPathname = keep_path;
        sqlite3_vfs_register(&vfs, 0);
    }
}

/* SQLite notices a damaged page only when it comes to it, and would write around it until then. */
static int check_pages(struct store *store, struct error *err)
{
    auto_query struct query query = query_start(store, "PRAGMA quick_check(1)");

    if (query_step(&query, err) < 0)
        return error_result(err);
    return text_equal(query_text(&query, 0), "ok")
               ? 0
               : database_damaged(store, "it fails SQLite's check", err);
}

int database_open(int dir_fd, const char *folder, const char *name, int flags,
                  struct store **ret_store, struct error *err)
{
    struct store *store = xcalloc(1, sizeof(*store));

    store->path = xasprintf("%s/%s", folder, name);
    register_vfs();
    if (sqlite3_open_v2(file_short_path(dir_fd, name).text, &store->db, flags | SQLITE_OPEN_NOMUTEX,
                        VFS_NAME) != SQLITE_OK) {
        database_error(store, err);
        store_close(store);
        return error_result(err);
    }
    sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
    *ret_store = store;
    return 0;
}

static int prepare_file(struct store *store, struct error *err)
{
    /* Closing would otherwise fold a leftover log into a file that we have refused. */
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (schema_check(store, schema_n_migrations, err) < 0 || check_pages(store, err) < 0)
        return error_result(err);
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    if (database_run(store,
                     "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                     "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON",
                     err) < 0)
        return error_result(err);
    return schema_migrate(store, schema_migrations, schema_n_migrations, err);
}

int store_open(int dir_fd, const char *folder, const char *name, struct store **ret_store,
               struct error *err)
{
    struct store *store = NULL;

    database_open(dir_fd, folder, name, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, &store, err);
    if (!store || prepare_file(store, err) < 0) {
        store_close(store);
        return error_result(err);
    }
    store->accepted = true;
    *ret_store = store;
    return 0;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    listing_drop(store);
    for (size_t i = 0; i < store->n_prepared; i++)
        sqlite3_finalize(store->prepared[i].statement);
    /* The log is emptied but keeps its files, which a full disk would not let us make again. */
    if (store->accepted) {
        sqlite3_exec(store->db, "PRAGMA journal_size_limit = 0", NULL, NULL, NULL);
        sqlite3_file_control(store->db, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    }
    sqlite3_close(store->db);
    free(store->path);
    free(store);
}
