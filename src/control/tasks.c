/* Tasks: workloads that call each other. Their family, their tokens, their results, and finding
 * those that need not run again. */
#include "base/clock.h"
#include "control/private.h"

#include <inttypes.h>

/* Deeper than this, a task that calls itself has lost its way. */
#define MAX_DEPTH 100

/* Saying why each of a large map waits would take longer than it is worth. */
#define MAX_EXPLAINED 50

struct live *task_parent(const struct control *control, const struct workload *workload)
{
    return workload->task.root_id ? live_find(control, workload->parent_id) : NULL;
}

bool task_descends(const struct control *control, const struct live *live, const struct live *from)
{
    while (live && live != from)
        live = task_parent(control, live->workload);
    return live;
}

int task_join_parent(const struct control *control, const struct caller *caller,
                     struct workload *workload, struct error *err)
{
    const struct live *parent = live_find(control, caller->job_id);
    struct spec *spec = &workload->spec;
    int depth = 0;

    if (!parent)
        return 0;
    if (spec->array)
        return error_invalid(err, "a job cannot start an array with its token.");
    if (!workload_is_placed(parent->workload) || parent->workload->cancel_requested)
        return error_refuse(err, EBUSY, "its parent is being cancelled, or no longer runs.");
    for (const struct live *above = parent; above; above = task_parent(control, above->workload)) {
        if (++depth >= MAX_DEPTH)
            return error_invalid(err, "tasks can call each other %d deep at most.", MAX_DEPTH);
        workload->task.root_id = above->workload->id;
        if (!spec->working_dir && !above->workload->spec.image &&
            (!spec->image || text_equal(spec->image, SPEC_NO_IMAGE)))
            spec->working_dir = xstrdup(above->workload->spec.working_dir);
    }
    workload->parent_id = parent->workload->id;
    workload->task.parent_attempt = (int64_t)parent->workload->n_attempts;
    replace_string(&spec->project, xstrdup(parent->workload->spec.project));
    if (spec->priority == UNSET)
        spec->priority = parent->workload->spec.priority;
    return 0;
}

int task_find_same_call(struct control *control, const struct workload *workload, int64_t *ret_id,
                        struct error *err)
{
    auto_workload struct workload *loaded = NULL;

    *ret_id = 0;
    if (!workload->spec.task.key)
        return 0;
    if (store_find_call(control->store, workload, ret_id, err) < 0)
        return error_result(err);

    const struct workload *earlier =
        *ret_id ? live_or_stored(control, *ret_id, &loaded, err) : NULL;

    if (!earlier)
        return *ret_id ? error_result(err) : 0;
    /* The parent's new attempt is there to try that again. */
    if (earlier->task.parent_attempt != workload->task.parent_attempt &&
        earlier->state != STATE_SUCCEEDED &&
        (workload_state_is_final(earlier->state) || earlier->cancel_requested))
        *ret_id = 0;
    return 0;
}

static int check_blobs(struct control *control, const struct caller *caller,
                       const struct strv *digests, struct error *err)
{
    for (size_t i = 0; i < digests->count; i++)
        if (store_load_blob(
                control->store,
                &(struct blob){caller->uid, digests->items[i], .run_id = caller->run_id}, NULL,
                err) < 0)
            return error_result(err);
    return 0;
}

static int take_from_cache(struct control *control, struct workload *workload, struct error *err)
{
    auto_workload struct workload *earlier = NULL;
    struct error gone;
    int64_t id = 0;

    if (store_find_cached(control->store, workload, &id, err) < 0 ||
        (id && store_load(control->store, id, &earlier, err) < 0))
        return error_result(err);
    if (!earlier || !earlier->task.result.count ||
        store_check_blobs(control->store, workload->uid, &earlier->task.result, &gone) < 0)
        return 0;

    struct word message = word_format("Its result is that of workload %" PRId64 ".", id);

    workload->task.result = strv_copy(&earlier->task.result);
    workload->finished_ms = workload->created_ms;
    workload->state = STATE_SUCCEEDED;
    workload_set_state(workload, STATE_SUCCEEDED, "Cached", message.text);
    return 0;
}

int task_admit(struct control *control, const struct caller *caller, struct live *live,
               struct error *err)
{
    struct workload *workload = live->workload;

    if (!workload_is_task(workload))
        return 0;
    if (check_blobs(control, caller, &workload->spec.task.blobs, err) < 0)
        return error_blame(err, "task.blobs");
    live->blobs_due = true;
    return workload->spec.task.cache_key ? take_from_cache(control, workload, err) : 0;
}

int task_save_blobs(struct control *control, const struct live *live, struct error *err)
{
    const struct workload *workload = live->workload;
    int result = store_use_blobs(control->store, workload->id, workload->uid,
                                 &workload->spec.task.blobs, err);

    return result < 0 ? result
                      : store_use_blobs(control->store, workload->id, workload->uid,
                                        &workload->task.result, err);
}

int control_take_result(struct control *control, const struct caller *caller,
                        const json_t *document, struct error *err)
{
    struct live *live = live_find(control, caller->job_id);
    auto_strv struct strv blobs = {0};

    if (!live || !workload_is_placed(live->workload))
        return error_refuse(err, EBUSY, "only a running task has a result to give.");
    strv_add(&blobs, json_text_at(document, "blob"));
    if (!json_is_string(json_at(document, "blob")) ||
        (json_at(document, "blobs") && !json_to_strv(json_at(document, "blobs"), &blobs)))
        return error_invalid(err,
                             "expected \"blob\" with a digest, and \"blobs\" with a list of them.");
    if (check_blobs(control, caller, &blobs, err) < 0)
        return error_result(err);
    strv_clear(&live->workload->task.result);
    live->workload->task.result = strv_copy(&blobs);
    live->workload->task.is_final = json_flag_at(document, "final");
    live->blobs_due = true;
    live_mark_changed(control, live);
    return control_settle(control, err);
}

/* Parents have lower ids, so one pass reaches every generation. */
bool tasks_cancel_orphans(struct control *control)
{
    bool any_ended = false;

    for (size_t i = 0; i < control->n_live; i++) {
        struct live *live = control->live[i];
        struct workload *workload = live->workload;
        const struct live *parent = task_parent(control, workload);

        if (!workload->task.root_id || workload->cancel_requested ||
            workload_state_is_final(workload->state) ||
            (parent && !parent->workload->cancel_requested &&
             !workload_state_is_final(parent->workload->state)))
            continue;
        workload->cancel_requested = workload->task.orphaned = true;
        live->stop_due = workload_is_placed(workload);
        any_ended |= !live->stop_due;
        if (live->stop_due)
            live_mark_changed(control, live);
        else
            live_cancel(control, live, "Cancelled", TASK_ORPHANED_MESSAGE);
    }
    return any_ended;
}

static json_t *row_of(const struct control *control, const struct workload *workload,
                      int *n_explained)
{
    const struct live *live = live_find(control, workload->id);
    json_t *row = task_to_row(workload);

    if (live && workload->state == STATE_PENDING && (*n_explained)++ < MAX_EXPLAINED)
        control_explain_waiting(control, live, row);
    else if (live && !workload_is_stopping(workload))
        waiting_describe(control, live, row);
    return row;
}

int control_show_tree(struct control *control, int64_t id, int64_t since_ms, json_t **ret_tree,
                      struct error *err)
{
    auto_json json_t *rows = json_array();
    auto_free int64_t *ids = NULL;
    size_t count = 0;
    int n_explained = 0;

    if (store_list_family(control->store, id, since_ms, &ids, &count, err) < 0)
        return error_result(err);

    int64_t now_ms = clock_wall_ms();

    for (size_t i = 0; i < count; i++) {
        auto_workload struct workload *loaded = NULL;
        const struct workload *workload = live_or_stored(control, ids[i], &loaded, err);

        if (!workload)
            return error_result(err);
        json_array_append_new(rows, row_of(control, workload, &n_explained));
    }
    *ret_tree = json_pack("{sI sO}", "now_ms", (json_int_t)now_ms, "tasks", rows);
    return 0;
}
