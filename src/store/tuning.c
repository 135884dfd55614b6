/* The index of fine-tuning jobs. */
#include "store/database.h"

int store_save_tuning_job(struct store *store, const struct workload *workload,
                          const json_t *summary, struct error *err)
{
    auto_query struct query query =
        query_start(store, "INSERT INTO tuning_jobs VALUES (?, ?, ?, ?)");

    query_bind_number(&query, workload->id);
    query_bind_text(&query, workload->spec.name);
    query_bind_number(&query, workload->uid);
    query_bind_json(&query, summary);
    return query_step(&query, err);
}

int store_find_tuning_job(struct store *store, const char *name, int64_t *ret_id, struct error *err)
{
    auto_query struct query query =
        query_start(store, "SELECT workload FROM tuning_jobs WHERE name = ?");

    query_bind_text(&query, name);

    int result = query_step(&query, err);

    *ret_id = result > 0 ? query_number(&query, 0) : 0;
    return result < 0 ? result : 0;
}

int store_list_tuning_jobs(struct store *store, int64_t uid, json_t *list, struct error *err)
{
    auto_query struct query query =
        query_start(store, "SELECT summary, state FROM tuning_jobs CROSS JOIN workloads"
                           " ON id = workload WHERE ?1 IS NULL OR tuning_jobs.uid = ?1");
    int result;

    query_bind_number(&query, uid);
    while ((result = query_step(&query, err)) > 0) {
        json_t *summary = NULL;

        if (query_json(&query, 0, &summary, err) < 0)
            return error_result(err);
        json_put(summary, "state", json_text(query_text(&query, 1)));
        json_array_append_new(list, summary);
    }
    return result;
}
