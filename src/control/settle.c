/* From changes in memory to one commit, and from there to action. */
#include "base/clock.h"
#include "control/private.h"

#define RETRY_COMMIT_S 1

/* This may end further workloads, which then join the back of the list. */
static void pass_on_ends(struct control *control)
{
    struct live *live;

    TAILQ_FOREACH(live, &control->changed, changed_link) {
        if (!workload_state_is_final(live->workload->state) || live->concluded)
            continue;
        live->concluded = true;
        metrics_note_end(control, live->workload);
        array_note_end(control, live->workload);
        if (live->has_dependents)
            dependencies_note_end(control, live->workload);
    }
}

/* Returns whether that has ended any, whose ends then have to be passed on. */
static bool follow_tasks(struct control *control)
{
    if (!control->has_tasks)
        return false;
    if (tasks_cancel_orphans(control))
        return true;
    waiting_balance(control);
    nesting_give_turns(control);
    return deadlock_break(control);
}

static int commit(struct control *control, struct error *err)
{
    int result = store_begin(control->store, err);
    const struct live *live;

    TAILQ_FOREACH(live, &control->changed, changed_link) {
        if (result == 0)
            result = store_save(control->store, live->workload, err);
        if (result == 0)
            result = usage_save(control, live, err);
        if (result == 0 && live->blobs_due)
            result = task_save_blobs(control, live, err);
        if (result == 0 && live->inherited && !workload_state_is_final(live->workload->state))
            result = store_save_inherited(control->store, live->workload->id, live->inherited, err);
    }
    if (result == 0)
        result = keys_save_due(control, err);
    if (result == 0)
        result = tuning_save_due(control, err);
    return store_end(control->store, result, err);
}

void control_launch(struct control *control, const struct live *live)
{
    const struct workload *workload = live->workload;
    auto_json json_t *inherited = json_incref(live->inherited);
    struct error err;

    /* An array keeps one copy for all its members, and a run's first task for all the others. */
    int64_t holder_id = workload->task.root_id         ? workload->task.root_id
                        : workload->parent_id == UNSET ? workload->id
                                                       : workload->parent_id;

    if (!inherited && store_load_inherited(control->store, holder_id, &inherited, &err) < 0) {
        error_set_prefix(&err, "Cannot read its environment: ");
        control->executor->calls->abandon(control->executor, workload, err.message);
        return;
    }
    control->executor->calls->launch(control->executor, workload, inherited);
}

static void act(struct control *control)
{
    bool any_ended = false;

    if (!TAILQ_EMPTY(&control->changed))
        control_note_change(control, TOPIC_WORKLOADS);
    for (struct live *live; (live = TAILQ_FIRST(&control->changed));) {
        TAILQ_REMOVE(&control->changed, live, changed_link);
        live->changed = false;
        usage_note_saved(live);
        if (live->rebook_due && workload_is_placed(live->workload))
            control->executor->calls->rebook(control->executor, live->workload);
        if (live->launch_due)
            control_launch(control, live);
        if (live->stop_due)
            control->executor->calls->stop(control->executor, live->workload->id);
        live->launch_due = live->stop_due = live->rebook_due = live->blobs_due = false;
        json_decref(take_ptr(&live->inherited));
        alerts_tell_listener(control, live);
        control_notify(control, live->workload->id);
        if (live->concluded && live->workload->task.root_id)
            control_tell_parent(control, live->workload);
        any_ended |= workload_state_is_final(live->workload->state);
    }
    if (any_ended)
        live_remove_concluded(control);
}

int control_settle(struct control *control, struct error *err)
{
    struct live *live;

    do
        pass_on_ends(control);
    while (follow_tasks(control));
    queue_decide(control);
    if ((TAILQ_EMPTY(&control->changed) && !control->key_due.caller) || commit(control, err) == 0) {
        control->room_grew = false;
        act(control);
        return 0;
    }
    TAILQ_FOREACH(live, &control->changed, changed_link) {
        queue_undo(control, live);
        /* An end is in the attempt's own record too, so it can be told. */
        control_notify(control, live->workload->id);
    }
    scheduler_drop_claims(control->scheduler, clock_wall_ms());
    event_add(control->settle_event, &(struct timeval){.tv_sec = RETRY_COMMIT_S});
    return error_result(err);
}

void control_settle_soon(struct control *control)
{
    event_active(control->settle_event, EV_TIMEOUT, 0);
}
