/* The tables, as a list of migrations. A released migration never changes: add another. */
#include "store/database.h"

#include <inttypes.h>

/* "GPUS" */
#define APPLICATION_ID 0x47505553

const char *const schema_migrations[] = {
    "CREATE TABLE workloads ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  parent INTEGER,"
    "  root INTEGER," /* the first task of its run, unless it is that itself */
    "  project TEXT NOT NULL,"
    "  owner TEXT NOT NULL,"
    "  uid INTEGER NOT NULL,"
    "  name TEXT NOT NULL,"
    "  series TEXT NOT NULL,"
    "  type INTEGER NOT NULL,"
    "  state TEXT NOT NULL,"
    "  started_ms INTEGER,"
    "  spec TEXT NOT NULL,"
    "  details TEXT NOT NULL," /* JSON: what no query asks about */
    "  reason TEXT NOT NULL,"
    "  message TEXT NOT NULL,"
    "  created_ms INTEGER NOT NULL,"
    "  saved_ms INTEGER NOT NULL,"
    "  call_key TEXT,"
    "  cache_key TEXT,"
    "  finished_ms INTEGER);"
    "CREATE INDEX workloads_by_call ON workloads (call_key, parent) WHERE call_key IS NOT NULL;"
    "CREATE INDEX workloads_by_cache ON workloads (cache_key, uid) WHERE cache_key IS NOT NULL;"
    "CREATE INDEX workloads_by_name ON workloads (name, uid);"
    "CREATE INDEX workloads_by_series ON workloads (series, uid);"
    "CREATE INDEX workloads_by_parent ON workloads (parent) WHERE parent IS NOT NULL;"
    "CREATE INDEX workloads_unfinished ON workloads (id) WHERE finished_ms IS NULL;"

    "CREATE TABLE attempts ("
    "  workload INTEGER NOT NULL REFERENCES workloads ON DELETE CASCADE,"
    "  number INTEGER NOT NULL,"
    "  epoch TEXT NOT NULL,"
    "  members TEXT NOT NULL,"
    "  placed_ms INTEGER NOT NULL,"
    "  started_ms INTEGER,"
    "  ended_ms INTEGER,"
    "  pid INTEGER,"
    "  exit_code INTEGER,"
    "  signal INTEGER,"
    "  reason TEXT NOT NULL,"
    "  usage TEXT NOT NULL,"
    "  PRIMARY KEY (workload, number)) WITHOUT ROWID;"

    "CREATE TABLE curves ("
    "  workload INTEGER NOT NULL REFERENCES workloads ON DELETE CASCADE,"
    "  attempt INTEGER NOT NULL,"
    "  last_ms INTEGER NOT NULL,"
    "  points BLOB NOT NULL,"
    "  PRIMARY KEY (workload, attempt));"
    "CREATE INDEX curves_by_age ON curves (last_ms);"

    "CREATE TABLE metric_points ("
    "  workload INTEGER NOT NULL REFERENCES workloads ON DELETE CASCADE,"
    "  metric TEXT NOT NULL,"
    "  step INTEGER NOT NULL,"
    "  at_ms INTEGER NOT NULL,"
    "  value TEXT NOT NULL," /* JSON */
    "  PRIMARY KEY (workload, metric, step)) WITHOUT ROWID;"

    "CREATE TABLE tuning_jobs ("
    "  workload INTEGER PRIMARY KEY REFERENCES workloads ON DELETE CASCADE,"
    "  name TEXT NOT NULL UNIQUE,"
    "  uid INTEGER NOT NULL,"
    "  summary TEXT NOT NULL);"

    /* It outlives the workloads. Times are microseconds of one whole GPU. */
    "CREATE TABLE spending ("
    "  start_ms INTEGER NOT NULL," /* of an hour; of a day, once it is old */
    "  project TEXT NOT NULL,"
    "  owner TEXT NOT NULL,"
    "  series TEXT NOT NULL,"
    "  model TEXT NOT NULL,"
    "  simulated INTEGER NOT NULL,"
    "  booked_us INTEGER NOT NULL,"
    "  used_us INTEGER NOT NULL,"
    "  busy_us INTEGER NOT NULL,"
    "  unmeasured_us INTEGER NOT NULL,"
    "  PRIMARY KEY (start_ms, project, owner, series, model, simulated)) WITHOUT ROWID;"

    "CREATE TABLE blobs ("
    "  id INTEGER PRIMARY KEY,"
    "  uid INTEGER NOT NULL,"
    "  digest TEXT NOT NULL,"
    "  size INTEGER NOT NULL,"
    "  expires_ms INTEGER," /* when it goes if nothing uses it; NULL while uses alone keep it */
    "  file INTEGER,"
    "  bytes BLOB," /* of one without a file */
    "  UNIQUE (uid, digest));"
    "CREATE INDEX blobs_by_expiry ON blobs (expires_ms) WHERE expires_ms IS NOT NULL;"
    "CREATE INDEX blobs_by_file ON blobs (file) WHERE file IS NOT NULL;"

    "CREATE TABLE blob_uses ("
    "  workload INTEGER NOT NULL REFERENCES workloads ON DELETE CASCADE,"
    "  blob INTEGER NOT NULL REFERENCES blobs,"
    "  PRIMARY KEY (workload, blob)) WITHOUT ROWID;"
    "CREATE INDEX blob_uses_by_blob ON blob_uses (blob);"
    "CREATE TRIGGER blob_used AFTER INSERT ON blob_uses BEGIN"
    "  UPDATE blobs SET expires_ms = NULL WHERE id = new.blob AND expires_ms IS NOT NULL; END;"
    "CREATE TRIGGER blob_unused AFTER DELETE ON blob_uses"
    "  WHEN NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob = old.blob) BEGIN"
    "  UPDATE blobs SET expires_ms = 0 WHERE id = old.blob AND expires_ms IS NULL; END;"

    "CREATE TABLE blob_totals ("
    "  uid INTEGER PRIMARY KEY,"
    "  count INTEGER NOT NULL,"
    "  size INTEGER NOT NULL);"
    "CREATE TRIGGER blob_added AFTER INSERT ON blobs BEGIN"
    "  INSERT INTO blob_totals VALUES (new.uid, 1, new.size)"
    "  ON CONFLICT (uid) DO UPDATE SET count = count + 1, size = size + new.size; END;"
    "CREATE TRIGGER blob_dropped AFTER DELETE ON blobs BEGIN"
    "  UPDATE blob_totals SET count = count - 1, size = size - old.size WHERE uid = old.uid; END;"

    "CREATE TABLE submit_keys ("
    "  uid INTEGER NOT NULL,"
    "  job INTEGER NOT NULL," /* whose token was used, or 0 */
    "  key TEXT NOT NULL,"
    "  digest TEXT NOT NULL,"
    "  results TEXT NOT NULL,"
    "  at_ms INTEGER NOT NULL,"
    "  total_bytes INTEGER NOT NULL," /* of the user's keys, up to and with this one */
    "  PRIMARY KEY (uid, job, key)) WITHOUT ROWID;"
    "CREATE INDEX submit_keys_in_order ON submit_keys (uid, total_bytes);"

    "CREATE TABLE settings (id INTEGER PRIMARY KEY CHECK (id = 1), document TEXT NOT NULL);"

    "CREATE TABLE documents ("
    "  kind TEXT NOT NULL,"
    "  name TEXT NOT NULL,"
    "  document TEXT NOT NULL,"
    "  PRIMARY KEY (kind, name)) WITHOUT ROWID;"

    "CREATE TABLE audit ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  at_ms INTEGER NOT NULL,"
    "  user TEXT NOT NULL,"
    "  token_id TEXT,"
    "  action TEXT NOT NULL,"
    "  subject TEXT,"
    "  workload INTEGER," /* which it outlives */
    "  outcome TEXT NOT NULL,"
    "  details TEXT);"

    "CREATE TABLE inherited ("
    "  workload INTEGER PRIMARY KEY REFERENCES workloads ON DELETE CASCADE,"
    "  document TEXT NOT NULL);",
};

const size_t schema_n_migrations = ARRAY_LEN(schema_migrations);

int schema_check(struct store *store, size_t n_migrations, struct error *err)
{
    int64_t application, version, n_objects;

    if (database_number(store, "PRAGMA application_id", &application, err) < 0 ||
        database_number(store, "PRAGMA user_version", &version, err) < 0 ||
        database_number(store, "SELECT count(*) FROM sqlite_master", &n_objects, err) < 0)
        return error_result(err);
    if (version < 0 || (application != APPLICATION_ID && (application || version || n_objects)))
        return error_fail(err, EBADMSG,
                          "%.800s is another program's database. Set GPUSLICE_HOME to a folder of "
                          "its own.",
                          store->path);
    if (version > (int64_t)n_migrations)
        return error_fail(err, EPROTO,
                          "%.800s was written by a newer gpuslice (format %" PRId64
                          "; this one reads up to %zu). Upgrade gpuslice.",
                          store->path, version, n_migrations);
    return 0;
}

int schema_migrate(struct store *store, const char *const *migrations, size_t n_migrations,
                   struct error *err)
{
    int64_t version;
    int result = database_number(store, "PRAGMA user_version", &version, err);

    if (result < 0 || version >= (int64_t)n_migrations)
        return result;

    struct word stamp = word_format("PRAGMA application_id = %d; PRAGMA user_version = %zu",
                                    APPLICATION_ID, n_migrations);

    result = store_begin(store, err);
    for (size_t i = version; i < n_migrations && result == 0; i++)
        result = database_run(store, migrations[i], err);
    if (result == 0)
        result = database_run(store, stamp.text, err);
    return store_end(store, result, err);
}
