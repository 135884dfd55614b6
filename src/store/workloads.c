/* Workloads to and from rows. */
#include "base/clock.h"
#include "store/database.h"
#include "store/details.h"

#include <inttypes.h>
#include <stdio.h>

static int save_attempt(struct store *store, const struct workload *workload, size_t number,
                        struct error *err)
{
    const struct attempt *attempt = &workload->attempts[number - 1];
    auto_json json_t *members = attempt_members_to_json(attempt);
    auto_json json_t *usage = usage_to_stored(&attempt->usage);
    auto_query struct query query = query_start(
        store,
        "REPLACE INTO attempts (workload, number, epoch, members, placed_ms, started_ms,"
        " ended_ms, pid, exit_code, signal, reason, usage) VALUES (?,?,?,?,?,?,?,?,?,?,?,?)");

    query_bind_number(&query, workload->id);
    query_bind_number(&query, (int64_t)number);
    query_bind_text(&query, attempt->epoch);
    query_bind_json(&query, members);
    query_bind_number(&query, attempt->placed_ms);
    query_bind_number(&query, attempt->started_ms);
    query_bind_number(&query, attempt->ended_ms);
    query_bind_number(&query, attempt->pid);
    query_bind_number(&query, attempt->exit_code);
    query_bind_number(&query, attempt->signal);
    query_bind_text(&query, attempt->reason);
    query_bind_json(&query, usage);
    return query_step(&query, err);
}

static int save_row(struct store *store, const struct workload *workload, struct error *err)
{
    auto_json json_t *spec = spec_to_json(&workload->spec), *details = details_to_json(workload);
    auto_query struct query query = query_start(
        store,
        "INSERT INTO workloads (id, parent, project, owner, uid, name, series, created_ms,"
        " spec, details, state, reason, message, finished_ms, saved_ms, root, call_key, cache_key,"
        " type, started_ms)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18,"
        " ?19, ?20)"
        " ON CONFLICT (id) DO UPDATE SET created_ms = ?8, spec = ?9, details = ?10, state = ?11,"
        " reason = ?12, message = ?13, finished_ms = ?14, saved_ms = ?15, started_ms = ?20");

    query_bind_number(&query, workload->id);
    query_bind_number(&query, workload->parent_id);
    query_bind_text(&query, workload->spec.project);
    query_bind_text(&query, workload->owner);
    query_bind_number(&query, workload->uid);
    query_bind_text(&query, workload->spec.name);
    query_bind_text(&query, workload->series);
    query_bind_number(&query, workload->created_ms);
    query_bind_json(&query, spec);
    query_bind_json(&query, details);
    query_bind_text(&query, workload_state_name(workload->state));
    query_bind_text(&query, workload->reason);
    query_bind_text(&query, workload->message ? workload->message : "");
    query_bind_number(&query, workload->finished_ms);
    query_bind_number(&query, clock_wall_ms());
    query_bind_number(&query, workload->task.root_id ?: UNSET);
    query_bind_text(&query, workload->spec.task.key);
    query_bind_text(&query, workload->spec.task.cache_key);
    query_bind_number(&query, max_i64(TYPE_TRAINING, workload->spec.type));
    query_bind_number(&query, workload_started_ms(workload));
    return query_step(&query, err);
}

static int run_for_id(struct store *store, const char *sql, int64_t id, struct error *err)
{
    auto_query struct query query = query_start(store, sql);

    query_bind_number(&query, id);
    return query_step(&query, err);
}

int store_save(struct store *store, const struct workload *workload, struct error *err)
{
    size_t latest = workload->n_attempts;
    int result = save_row(store, workload, err);

    for (size_t number = latest > 1 ? latest - 1 : 1; number <= latest && result == 0; number++)
        result = save_attempt(store, workload, number, err);
    if (result == 0 && workload_state_is_final(workload->state))
        result = run_for_id(store, "DELETE FROM inherited WHERE workload = ?", workload->id, err);
    return result;
}

int store_save_inherited(struct store *store, int64_t id, const json_t *inherited,
                         struct error *err)
{
    auto_query struct query query =
        query_start(store, "INSERT INTO inherited (workload, document) VALUES (?, ?)");

    query_bind_number(&query, id);
    query_bind_json(&query, inherited);
    return query_step(&query, err);
}

int store_delete(struct store *store, int64_t id, struct error *err)
{
    return run_for_id(store, WITH_FAMILY "DELETE FROM workloads WHERE id IN family", id, err);
}

static int load_attempts(struct store *store, struct workload *workload, struct error *err)
{
    auto_query struct query query = query_start(
        store, "SELECT epoch, members, placed_ms, started_ms, ended_ms, pid, exit_code, signal,"
               " reason, usage FROM attempts WHERE workload = ? ORDER BY number");
    int result;

    query_bind_number(&query, workload->id);
    while ((result = query_step(&query, err)) > 0) {
        struct attempt *attempt = workload_add_attempt(workload);
        auto_json json_t *members = NULL, *usage = NULL;

        if (query_json(&query, 1, &members, err) < 0 || query_json(&query, 9, &usage, err) < 0)
            return error_result(err);
        snprintf(attempt->epoch, sizeof(attempt->epoch), "%s", query_text(&query, 0));
        attempt_members_from_json(attempt, members);
        attempt->placed_ms = query_number(&query, 2);
        attempt->started_ms = query_number(&query, 3);
        attempt->ended_ms = query_number(&query, 4);
        attempt->pid = query_number(&query, 5);
        attempt->exit_code = query_number(&query, 6);
        attempt->signal = query_number(&query, 7);
        attempt->usage = usage_from_stored(usage);
        snprintf(attempt->reason, sizeof(attempt->reason), "%s", query_text(&query, 8));
    }
    return result;
}

static bool is_coherent(const struct workload *workload)
{
    const struct attempt *attempt = workload_attempt(workload);

    return workload->state != N_STATES && workload->spec.name &&
           (!workload_is_placed(workload) || (attempt && attempt->n_members));
}

int store_load(struct store *store, int64_t id, struct workload **ret_workload, struct error *err)
{
    auto_query struct query query =
        query_start(store, "SELECT parent, owner, uid, series, created_ms, spec, details, state,"
                           " reason, message, finished_ms, root FROM workloads WHERE id = ?");
    auto_workload struct workload *workload = workload_new();
    auto_json json_t *spec = NULL, *details = NULL;

    query_bind_number(&query, id);

    int result = query_step(&query, err);

    if (result == 0)
        return error_refuse(err, ENOENT, "there is no workload with the id %" PRId64 ".", id);
    if (result < 0 || query_json(&query, 5, &spec, err) < 0 ||
        query_json(&query, 6, &details, err) < 0)
        return error_result(err);
    workload->id = id;
    workload->parent_id = query_number(&query, 0);
    workload->owner = xstrdup(query_text(&query, 1));
    workload->uid = (uid_t)query_number(&query, 2);
    workload->series = xstrdup(query_text(&query, 3));
    workload->created_ms = query_number(&query, 4);
    details_from_json(workload, details);
    workload->state = workload_state_named(query_text(&query, 7));
    snprintf(workload->reason, sizeof(workload->reason), "%s", query_text(&query, 8));
    workload->message = xstrdup(query_text(&query, 9));
    workload->finished_ms = query_number(&query, 10);
    workload->task.root_id = max_i64(0, query_number(&query, 11));
    if (load_attempts(store, workload, err) < 0)
        return error_result(err);
    if (spec_read(&workload->spec, spec, NULL, err) < 0 || !is_coherent(workload))
        return database_damaged(store, word_format("workload %" PRId64 " cannot be read", id).text,
                                err);
    *ret_workload = take_ptr(&workload);
    return 0;
}

int store_load_inherited(struct store *store, int64_t id, json_t **ret_inherited, struct error *err)
{
    auto_query struct query query =
        query_start(store, "SELECT document FROM inherited WHERE workload = ?");

    query_bind_number(&query, id);
    *ret_inherited = NULL;

    int result = query_step(&query, err);

    return result <= 0 ? result : query_json(&query, 0, ret_inherited, err);
}
