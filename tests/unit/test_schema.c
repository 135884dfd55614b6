/* Migrations, and files that must be left alone. */
#include "fixtures.h"
#include "store/database.h"

#define NAME "state.db"
#define LOG "state.db-wal"
#define PAGE_SIZE 4096

static struct store *with_one_workload(const struct folder *folder)
{
    auto_workload struct workload *workload = workload_of(1, "bert", "--gpu 0.25");
    struct store *store;
    struct error err;

    workload_start(workload);
    expect_ok(store_open(folder->fd, folder->path, NAME, &store, &err));
    expect_ok(store_begin(store, &err));
    expect_ok(store_end(store, store_save(store, workload, &err), &err));
    return store;
}

static int64_t number_from(struct store *store, const char *sql)
{
    struct error err;
    int64_t number;

    expect_ok(database_number(store, sql, &number, &err));
    return number;
}

/* Migrates as a later version would, which has two more migrations. */
static int migrate_with(struct store *store, const char *first, const char *second,
                        struct error *err)
{
    auto_free const char **all = xcalloc(schema_n_migrations + 2, sizeof(*all));

    memcpy(all, schema_migrations, schema_n_migrations * sizeof(*all));
    all[schema_n_migrations] = first;
    all[schema_n_migrations + 1] = second;
    return schema_migrate(store, all, schema_n_migrations + 2, err);
}

TEST(migrations_run_in_order_and_once)
{
    struct store *store = with_one_workload(*state);
    struct error err;

    for (int i = 0; i < 2; i++)
        expect_ok(migrate_with(store, "ALTER TABLE workloads ADD COLUMN extra DEFAULT 5",
                               "UPDATE workloads SET extra = extra * 10", &err));
    assert_int_equal(number_from(store, "SELECT extra FROM workloads"), 50);
    assert_int_equal(number_from(store, "PRAGMA user_version"), schema_n_migrations + 2);
    store_close(store);
}

TEST(a_migration_that_fails_midway_leaves_no_trace)
{
    struct store *store = with_one_workload(*state);
    struct error err;

    assert_true(migrate_with(store, "CREATE TABLE extra (a)",
                             "DELETE FROM workloads; SELECT * FROM missing", &err) < 0);
    expect_contains(err.message, "missing");
    assert_int_equal(number_from(store, "PRAGMA user_version"), schema_n_migrations);
    assert_int_equal(number_from(store, "SELECT count(*) FROM attempts"), 1);
    assert_int_equal(number_from(store, "SELECT count(*) FROM sqlite_master WHERE name = 'extra'"),
                     0);
    store_close(store);
}

static void expect_unchanged(const struct folder *folder, const char *name,
                             const struct buf *before)
{
    expect(folder_has(folder, name), "%s is gone", name);

    auto_buf struct buf after = folder_read(folder, name);

    expect(after.length == before->length && memcmp(after.data, before->data, after.length) == 0,
           "%s has changed", name);
}

static void expect_refused_and_left_alone(const struct folder *folder, const char *message)
{
    auto_buf struct buf file = folder_read(folder, NAME);
    auto_buf struct buf log = folder_has(folder, LOG) ? folder_read(folder, LOG) : (struct buf){0};
    struct store *store = NULL;
    struct error err;

    expect(store_open(folder->fd, folder->path, NAME, &store, &err) < 0, "it was opened");
    assert_null(store);
    expect_contains(err.message, message);
    expect_contains(err.message, folder->path);
    expect_unchanged(folder, NAME, &file);
    if (log.length)
        expect_unchanged(folder, LOG, &log);
}

/* With `crash`, what was committed stays in the write-ahead log, as after kill -9. */
static void run_as_another_program(const struct folder *folder, const char *sql, bool crash)
{
    auto_free char *path = xasprintf("%s/" NAME, folder->path);
    sqlite3 *db;

    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, crash, NULL);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

TEST(a_newer_file)
{
    store_close(with_one_workload(*state));
    run_as_another_program(*state, "PRAGMA user_version = 999", false);
    expect_refused_and_left_alone(*state, "newer gpuslice");
}

TEST(a_newer_file_whose_server_was_killed)
{
    store_close(with_one_workload(*state));
    run_as_another_program(*state, "PRAGMA user_version = 999", true);
    assert_true(folder_has(*state, LOG));
    expect_refused_and_left_alone(*state, "newer gpuslice");
}

TEST(another_programs_database)
{
    run_as_another_program(*state, "CREATE TABLE recipes (name)", false);
    expect_refused_and_left_alone(*state, "another program's");
    run_as_another_program(*state, "PRAGMA application_id = 7; PRAGMA user_version = 1", false);
    expect_refused_and_left_alone(*state, "another program's");
}

TEST(a_file_that_is_no_database)
{
    folder_write(*state, NAME, "These are somebody's notes.\n");
    expect_refused_and_left_alone(*state, "damaged");
}

TEST(a_file_cut_short_or_with_any_page_overwritten)
{
    const struct folder *folder = *state;

    store_close(with_one_workload(folder));

    auto_buf struct buf sound = folder_read(folder, NAME);

    for (size_t page = 0; page < sound.length; page += PAGE_SIZE) {
        auto_buf struct buf damaged = {0};

        buf_add(&damaged, sound.data, sound.length);
        memset(damaged.data + page, 0x55, PAGE_SIZE);
        assert_int_equal(file_replace(folder->fd, NAME, damaged.data, damaged.length), 0);
        expect_refused_and_left_alone(folder, "damaged");
    }
    assert_int_equal(file_replace(folder->fd, NAME, sound.data, sound.length / 2), 0);
    expect_refused_and_left_alone(folder, "damaged");
}

TEST(what_a_killed_server_committed_is_there)
{
    const struct folder *folder = *state;
    struct store *store = with_one_workload(folder);
    struct error err;

    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    store_close(store);
    expect_ok(store_open(folder->fd, folder->path, NAME, &store, &err));
    assert_int_equal(number_from(store, "SELECT count(*) FROM attempts"), 1);
    assert_int_equal(number_from(store, "PRAGMA synchronous"), 2);
    store_close(store);

    auto_buf struct buf log = folder_read(folder, LOG);

    assert_int_equal(log.length, 0);
}

TEST(a_row_that_makes_no_sense_is_an_error)
{
    static const char *const damage[] = {
        "UPDATE workloads SET state = 'Dancing'", "UPDATE workloads SET spec = '{'",
        "UPDATE workloads SET spec = '{}'",       "UPDATE attempts SET members = 'x'",
        "UPDATE attempts SET members = '[]'",     "DELETE FROM attempts"};
    struct store *store = with_one_workload(*state);

    for (size_t i = 0; i < ARRAY_LEN(damage); i++) {
        struct workload *workload = NULL;
        struct error err;

        expect_ok(store_begin(store, &err));
        expect_ok(database_run(store, damage[i], &err));
        assert_int_equal(store_load(store, 1, &workload, &err), -EBADMSG);
        expect_contains(err.message, "damaged");
        store_end(store, -EBADMSG, &err);
    }
    store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_folder(migrations_run_in_order_and_once),
        in_folder(a_migration_that_fails_midway_leaves_no_trace),
        in_folder(a_newer_file),
        in_folder(a_newer_file_whose_server_was_killed),
        in_folder(another_programs_database),
        in_folder(a_file_that_is_no_database),
        in_folder(a_file_cut_short_or_with_any_page_overwritten),
        in_folder(what_a_killed_server_committed_is_there),
        in_folder(a_row_that_makes_no_sense_is_an_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
