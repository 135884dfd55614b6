/* SQLite plumbing, private to the store. */
#pragma once

#include "store/store.h"

#include <sqlite3.h>

#define DATABASE_MAX_STATEMENTS 96

/* Makes `family` the workload ?1 and its descendants. */
#define WITH_FAMILY                                        \
    "WITH RECURSIVE family (id) AS (VALUES (?1) UNION ALL" \
    " SELECT workloads.id FROM workloads JOIN family ON parent = family.id) "

struct store {
    sqlite3 *db;
    char *path;
    bool accepted; /* by store_open */
    /* Keyed by the address of the text, which is always a literal. */
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[DATABASE_MAX_STATEMENTS];
    size_t n_prepared;
    struct listing *listing; /* or NULL */
};

/* One use of a statement. A failure is kept until the first step reports it. */
struct query {
    struct store *store;
    sqlite3_stmt *statement;
    int n_bound;
};

#define auto_query __attribute__((cleanup(query_finish)))

struct query query_start(struct store *store, const char *sql);
void query_finish(struct query *query);

/* Each binds the next parameter. UNSET and NULL become SQL's NULL. */
void query_bind_number(struct query *query, int64_t number);
void query_bind_text(struct query *query, const char *text);
void query_bind_json(struct query *query, const json_t *value);
void query_bind_bytes(struct query *query, const struct buf *bytes);

/* Returns 1 for a row, 0 at the end, or a negative errno. */
int query_step(struct query *query, struct error *err);

int64_t query_number(const struct query *query, int column);
NEVER_NULL const char *query_text(const struct query *query, int column);
int query_json(const struct query *query, int column, json_t **ret_value, struct error *err);

int database_damaged(const struct store *store, const char *detail, struct error *err);

/* Only opens the file, with SQLite's flags. */
int database_open(int dir_fd, const char *folder, const char *name, int flags,
                  struct store **ret_store, struct error *err);

/* Runs statements that have no parameters. */
int database_run(struct store *store, const char *sql, struct error *err);

/* Reads the first column of the first row, or 0 if there is none. */
int database_number(struct store *store, const char *sql, int64_t *ret_number, struct error *err);

/* Refuses a file that is not ours or is too new. Writes nothing. */
int schema_check(struct store *store, size_t n_migrations, struct error *err);

/* Runs the migrations that the file has not had, all in one transaction. Migration N takes a file
 * from version N to N + 1. */
int schema_migrate(struct store *store, const char *const *migrations, size_t n_migrations,
                   struct error *err);

extern const char *const schema_migrations[];
extern const size_t schema_n_migrations;
