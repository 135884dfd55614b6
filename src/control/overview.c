/* The whole cluster at a glance: every GPU with who is on it, and the head of the queue. What is
 * usually zero or false is left out, since there may be thousands of GPUs. */
#include "base/clock.h"
#include "control/private.h"
#include "control/views.h"

static void put_number(json_t *object, const char *key, int64_t number)
{
    json_object_set_new_nocheck(object, key, json_optional(number));
}

static void put_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new_nocheck(object, key, json_text(text));
}

static json_t *show_instances(const struct gpu *gpu)
{
    auto_json json_t *card = mig_card_to_json(gpu->partitions);

    return json_incref(json_at(card, "instances"));
}

static json_t *show_gpu(const struct gpu *gpu, bool brief)
{
    json_t *shown = json_object();

    put_number(shown, "index", gpu->index);
    put_text(shown, "model", gpu->model);
    put_number(shown, "usable_mib", gpu->usable_mib);
    put_number(shown, "booked_mib", gpu->booked_mib);
    put_number(shown, "used_mib", gpu->used_mib);
    put_number(shown, "utilization", gpu->utilization);
    if (gpu->lent_mib)
        put_number(shown, "lent_mib", gpu->lent_mib);
    if (gpu->foreign_mib)
        put_number(shown, "foreign_mib", gpu->foreign_mib);
    if (gpu->excluded)
        json_put(shown, "excluded", json_true());
    if (*gpu->problem)
        put_text(shown, "problem", gpu->problem);
    if (gpu->mig)
        json_put(shown, "mig", json_true());
    if (brief)
        return shown;
    if (json_array_size(gpu->foreign_processes))
        json_put(shown, "foreign_processes", json_incref(gpu->foreign_processes));
    if (gpu->partitions)
        json_put(shown, "instances", show_instances(gpu));
    json_put(shown, "tenants", json_array());
    return shown;
}

static json_t *show_node(const struct node *node, bool brief)
{
    json_t *gpus = json_array();

    for (size_t i = 0; i < node->n_gpus; i++)
        json_array_append_new(gpus, show_gpu(&node->gpus[i], brief));
    return json_pack("{so s{sI sI} s{sI sI} so* so}", "name", json_text(node->name), "cpu",
                     "total_millis", (json_int_t)node->cpu_millis, "booked_millis",
                     (json_int_t)node->booked_cpu_millis, "memory", "total_bytes",
                     (json_int_t)node->memory_bytes, "booked_bytes",
                     (json_int_t)node->booked_memory_bytes, "gpu_problem",
                     node->gpu_problem ? json_text(node->gpu_problem) : NULL, "gpus", gpus);
}

/* `number` counts the attempt's GPUs over all its members. */
static json_t *show_tenant(const struct control *control, const struct live *live,
                           const struct booking *booking, size_t number)
{
    const struct workload *workload = live->workload;
    struct gpu_use use = {UNSET, UNSET};
    json_t *shown = json_object();

    if (workload->state == STATE_RUNNING)
        control->executor->calls->measure(control->executor, workload->id, number, &use);
    put_number(shown, "id", workload->id);
    put_text(shown, "name", workload->spec.name);
    put_text(shown, "project", workload->spec.project);
    put_text(shown, "owner", workload->owner);
    put_number(shown, "request_mib", booking->request_mib);
    put_number(shown, "limit_mib", booking->limit_mib);
    put_number(shown, "used_mib", use.used_mib);
    put_number(shown, "utilization",
               usage_is_metered(live) ? meter_utilization(live->meter, number, clock_wall_ms())
                                      : UNSET);
    if (booking->mig_profile[0])
        json_put(shown, "mig",
                 json_pack("{so so}", "profile", json_text(booking->mig_profile), "uuid",
                           json_text(booking->mig_uuid)));
    return shown;
}

/* `gpus` has the shown list of each of the cluster's nodes, or NULL. */
static void seat_tenant(const struct control *control, const struct live *live, json_t **gpus)
{
    const struct attempt *attempt = workload_attempt(live->workload);
    size_t number = 0;

    for (size_t rank = 0; rank < attempt->n_members; rank++) {
        const struct member *member = &attempt->members[rank];
        const struct node *node = cluster_node(&control->cluster, member->node);
        const json_t *shown = node ? gpus[node - control->cluster.nodes] : NULL;

        for (size_t i = 0; i < member->n_gpus; i++, number++) {
            const struct gpu *gpu = shown ? node_gpu(node, member->gpus[i].uuid) : NULL;

            if (gpu)
                json_array_append_new(json_at(json_array_get(shown, gpu - node->gpus), "tenants"),
                                      show_tenant(control, live, &member->gpus[i], number));
        }
    }
}

static json_t *show_nodes(const struct control *control, const struct node *only, bool brief)
{
    const struct cluster *cluster = &control->cluster;
    auto_free json_t **gpus = xcalloc(cluster->n_nodes + 1, sizeof(json_t *));
    json_t *nodes = json_array();

    for (size_t i = 0; i < cluster->n_nodes; i++) {
        if (only && only != &cluster->nodes[i])
            continue;

        json_t *node = show_node(&cluster->nodes[i], brief);

        gpus[i] = json_at(node, "gpus");
        json_array_append_new(nodes, node);
    }
    for (size_t i = 0; i < control->n_live && !brief; i++)
        if (workload_is_placed(control->live[i]->workload))
            seat_tenant(control, control->live[i], gpus);
    return nodes;
}

static int64_t priority_of(const struct workload *workload)
{
    return workload->spec.priority == UNSET ? SPEC_DEFAULT_PRIORITY : workload->spec.priority;
}

static int compare_waiting(const void *first, const void *second)
{
    const struct workload *a = *(struct workload *const *)first,
                          *b = *(struct workload *const *)second;

    return (int)(priority_of(b) - priority_of(a)) ?: (a->id > b->id) - (a->id < b->id);
}

/* Of an array only the first member that waits, so that one sweep does not hide everybody else. */
static void add_queue(const struct control *control, const struct caller *caller, int64_t n_rows,
                      json_t *overview)
{
    auto_free struct workload **waiting = xcalloc(control->n_live + 1, sizeof(struct workload *));
    int64_t count = 0, n_running = 0, n_pending = 0, latest_array = UNSET;
    json_t *rows = json_array();

    for (size_t i = 0; i < control->n_live; i++) {
        struct workload *workload = control->live[i]->workload;

        n_running += workload_is_placed(workload);
        if (workload->state != STATE_PENDING || workload_is_array(workload))
            continue;
        n_pending++;
        if (latest_array == UNSET || workload_array_id(workload) != latest_array)
            waiting[count++] = workload;
        latest_array = workload_array_id(workload);
    }
    qsort(waiting, count, sizeof(struct workload *), compare_waiting);
    for (int64_t i = 0; i < min_i64(count, n_rows); i++)
        json_array_append_new(rows, control_to_row(control, caller, waiting[i]));
    json_put(overview, "workloads.running", json_integer(n_running));
    json_put(overview, "workloads.pending", json_integer(n_pending));
    json_put(overview, "queue", rows);
}

int control_show_overview(struct control *control, const struct caller *caller,
                          const struct overview_query *query, json_t **ret_overview,
                          struct error *err)
{
    const struct node *only = query->node ? cluster_node(&control->cluster, query->node) : NULL;

    if (query->node && (!only || !text_equal(only->name, query->node)))
        return error_refuse(err, ENOENT, "there is no node %.100s.", query->node);
    *ret_overview = json_pack("{sb so}", "simulated", control_is_simulated(control), "nodes",
                              show_nodes(control, only, query->brief));
    add_queue(control, caller, query->n_queued, *ret_overview);
    return 0;
}
