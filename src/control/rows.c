/* Workloads in brief, for tables. */
#include "control/private.h"
#include "control/views.h"

static int64_t sum_over(const json_t *gpus, const char *key)
{
    int64_t sum = UNSET;

    for (size_t i = 0; i < json_array_size(gpus); i++)
        if (json_int_at(json_array_get(gpus, i), key) != UNSET)
            sum = max_i64(sum, 0) + json_int_at(json_array_get(gpus, i), key);
    return sum;
}

json_t *control_to_row(const struct control *control, const struct caller *caller,
                       const struct workload *workload)
{
    static const char *const kept[] = {
        "id",      "name",       "project",    "owner",      "type", "state",
        "reason",  "message",    "exit_code",  "parent",     "root", "array_index",
        "members", "priority",   "over_quota", "resources",  "node", "url",
        "attempt", "created_at", "started_at", "finished_at"};
    static const char *const summed[] = {"request_mib", "limit_mib", "used_mib", "peak_mib"};
    auto_json json_t *whole = control_to_json(control, workload);
    json_t *row = json_object();
    int n_firing = 0;

    if (!caller->admin && caller->uid != workload->uid)
        workload_json_redact(whole);
    for (size_t i = 0; i < ARRAY_LEN(kept); i++)
        json_object_set(row, kept[i], json_object_get(whole, kept[i]) ?: json_null());
    json_put(row, "task", json_text(workload->spec.task.name));
    json_put(row, "gpu", json_text(gpu_request_summary(&workload->spec.resources.gpu).text));
    for (size_t i = 0; i < ARRAY_LEN(summed); i++)
        json_put(row, summed[i], json_optional(sum_over(json_at(whole, "gpus"), summed[i])));
    json_put(row, "utilization",
             json_optional(json_int_at(whole, workload_is_placed(workload)
                                                  ? "usage.gpu.utilization"
                                                  : "usage.gpu.mean_utilization")));
    for (size_t i = 0; i < json_array_size(workload->alerts); i++)
        n_firing += alert_is_firing(json_array_get(workload->alerts, i));
    json_put(row, "alerts_firing", json_integer(n_firing));
    return row;
}

static int find(struct control *control, const struct workload_search *search,
                struct search_result *ret_result, struct error *err)
{
    auto_free const struct workload **unsaved =
        xcalloc(control->n_live + 1, sizeof(struct workload *));
    const struct live *live;
    size_t count = 0;

    TAILQ_FOREACH(live, &control->changed, changed_link)
        unsaved[count++] = live->workload;
    return store_search(control->store, search, unsaved, count, ret_result, err);
}

int control_search(struct control *control, const struct caller *caller,
                   const struct workload_search *search, json_t **ret_page, struct error *err)
{
    struct search_result found = {0};

    if (find(control, search, &found, err) < 0)
        return error_result(err);

    auto_free int64_t *ids = found.ids;
    auto_strv struct strv owners = found.owners, projects = found.projects;
    auto_json json_t *page =
        json_pack("{sI s[] s{} so so}", "total", (json_int_t)found.total, "rows", "states",
                  "owners", json_from_strv(&owners), "projects", json_from_strv(&projects));

    for (int state = 0; state < N_STATES; state++)
        json_put(json_at(page, "states"), workload_state_name(state),
                 json_integer(found.n_in_state[state]));
    for (size_t i = 0; i < found.n_ids; i++) {
        auto_workload struct workload *loaded = NULL;
        const struct workload *workload = live_or_stored(control, ids[i], &loaded, err);

        if (!workload)
            return error_result(err);
        json_array_append_new(json_at(page, "rows"), control_to_row(control, caller, workload));
    }
    *ret_page = take_ptr(&page);
    return 0;
}
