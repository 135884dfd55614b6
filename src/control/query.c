/* Answers about workloads and the cluster. Memory is ahead of the store, so it is asked first. */
#include "control/private.h"

/* The server does nothing else while it writes a page. */
#define MAX_PAGE_BYTES (4 * MIB)

static const char *shares_of(const struct control *control, const struct gpu_request *gpu)
{
    bool exempt = gpu->count > 1 || gpu_request_is_whole(gpu) || gpu->mig_profile;

    if (!gpu->count)
        return NULL;
    return exempt && control->settings.compute_shares != COMPUTE_SHARES_OFF
               ? "exempt"
               : compute_shares_name(control->settings.compute_shares);
}

static void explain_stopping(const struct workload *workload, json_t *document)
{
    json_put(document, "reason",
             json_text(workload->cancel_requested    ? "Cancelling"
                       : workload->suspend_requested ? "Suspending"
                       : workload->preempt_requested ? "Preempting"
                                                     : "Restarting"));
    json_put(document, "message",
             json_textf("%s%sIt was told to stop, and is killed if it has not within %s.",
                        workload->preempt_requested ? workload->message : "",
                        workload->preempt_requested ? " " : "",
                        quantity_format_duration(workload->spec.grace_period_ms).text));
}

json_t *control_to_json(const struct control *control, const struct workload *workload)
{
    const struct live *live = live_find(control, workload->id);
    json_t *document = workload_to_json(workload);

    json_put(document, "over_quota", json_boolean(live && scheduler_is_over_quota(&live->ticket)));
    usage_describe(control, live, document);
    json_put(document, "compute_shares",
             json_text(workload_state_is_final(workload->state)
                           ? NULL
                           : shares_of(control, &workload->spec.resources.gpu)));
    json_put(document, "enforced",
             workload_state_is_final(workload->state)
                 ? json_null()
                 : control->executor->calls->means(control->executor, workload));
    if (workload_is_array(workload))
        array_describe(control, workload, document);
    else if (live && workload->state == STATE_PENDING)
        control_explain_waiting(control, live, document);
    else if (workload_is_placed(workload) && workload_is_stopping(workload))
        explain_stopping(workload, document);
    else if (live)
        waiting_describe(control, live, document);
    if (control->executor->calls->describe)
        control->executor->calls->describe(control->executor, workload, document);
    return document;
}

int control_show(struct control *control, int64_t id, json_t **ret_workload, struct error *err)
{
    auto_workload struct workload *loaded = NULL;
    const struct workload *workload = live_or_stored(control, id, &loaded, err);

    if (!workload)
        return error_result(err);
    *ret_workload = control_to_json(control, workload);
    return 0;
}

int control_export(struct control *control, int64_t id, json_t **ret_manifests, struct error *err)
{
    auto_workload struct workload *loaded = NULL;
    const struct workload *workload = live_or_stored(control, id, &loaded, err);

    if (!workload)
        return error_result(err);
    *ret_manifests = control->executor->calls->export(control->executor, workload);
    return 0;
}

int control_progress(struct control *control, int64_t id, struct progress *ret_progress,
                     struct error *err)
{
    auto_workload struct workload *loaded = NULL;
    const struct workload *workload = live_or_stored(control, id, &loaded, err);

    if (!workload)
        return error_result(err);
    *ret_progress =
        (struct progress){workload->state, workload->n_attempts, workload->spec.terminal.input};
    return 0;
}

int control_list(struct control *control, const struct store_query *query, list_editor *edit,
                 const void *context, json_t **ret_list, bool *ret_more, struct error *err)
{
    auto_json json_t *list = json_array();
    auto_free int64_t *ids = NULL;
    size_t count = 0, bytes = 0;

    if (store_list(control->store, query, &ids, &count, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < count && bytes < MAX_PAGE_BYTES; i++) {
        json_t *workload = NULL;

        if (control_show(control, ids[i], &workload, err) < 0)
            return error_result(err);
        workload = edit(context, workload);
        bytes += json_rough_size(workload);
        json_array_append_new(list, workload);
    }
    *ret_more = json_array_size(list) < count || ((int64_t)count == query->limit && !query->latest);
    *ret_list = take_ptr(&list);
    return 0;
}

json_t *control_list_placed(const struct control *control)
{
    json_t *list = json_array();

    for (size_t i = 0; i < control->n_live; i++)
        if (workload_is_placed(control->live[i]->workload))
            json_array_append_new(list, control_to_json(control, control->live[i]->workload));
    return list;
}

json_t *control_show_cluster(const struct control *control)
{
    json_t *nodes = json_array();
    int running = 0, pending = 0;

    for (size_t i = 0; i < control->cluster.n_nodes; i++)
        json_array_append_new(nodes, node_to_json(&control->cluster.nodes[i]));
    for (size_t i = 0; i < control->n_live; i++) {
        running += workload_is_placed(control->live[i]->workload);
        pending += control->live[i]->workload->state == STATE_PENDING &&
                   !workload_is_array(control->live[i]->workload);
    }
    return json_pack("{sb s{si si} so}", "simulated", control_is_simulated(control), "workloads",
                     "running", running, "pending", pending, "nodes", nodes);
}

json_t *control_examine(const struct control *control)
{
    json_t *checks = json_array();

    control->executor->calls->examine(control->executor, &control->cluster, checks);
    return checks;
}

bool control_is_on_cluster(const struct control *control)
{
    return control->executor->has_pods;
}

bool control_is_simulated(const struct control *control)
{
    return cluster_is_simulated(&control->cluster);
}

int control_open_output(struct control *control, int64_t id, size_t attempt)
{
    return control->executor->calls->open_output(control->executor, id, attempt);
}

void control_await_output(struct control *control, int64_t id, int64_t size)
{
    control->executor->calls->await_output(control->executor, id, size);
}
