/* Between the table of workloads and the scheduler. */
#include "base/clock.h"
#include "control/private.h"

/* So many of the latest workloads tell a new server who has had their share. */
#define N_RECALLED 1000

static void wake_at(struct control *control, int64_t when_ms, int64_t now_ms)
{
    int64_t left_ms = when_ms - now_ms;

    if (left_ms <= 0 || when_ms >= control->wake_ms)
        return;
    control->wake_ms = when_ms;
    event_add(control->wake_event, &(struct timeval){left_ms / 1000, left_ms % 1000 * 1000});
}

static bool may_start(struct control *control, const struct live *live, int64_t now_ms)
{
    if (live->workload->state != STATE_PENDING || workload_is_array(live->workload))
        return false;
    wake_at(control, live->workload->not_before_ms, now_ms);
    return !control_hold(control, live, now_ms, NULL);
}

void queue_sync(struct control *control, struct live *live)
{
    int64_t now_ms = clock_wall_ms();

    scheduler_sync(control->scheduler, &live->ticket, may_start(control, live, now_ms), now_ms);
}

/* For a workload that has not changed itself. */
static void follow_hold(struct control *control, struct live *live, int64_t now_ms)
{
    bool is_queued = live->ticket.place != TICKET_OUT;

    if (live->workload->state == STATE_PENDING && may_start(control, live, now_ms) != is_queued)
        scheduler_sync(control->scheduler, &live->ticket, !is_queued, now_ms);
}

/* Members are let in from the first on, and what holds back their array holds back all of them. So
 * there is one from which on nothing is left to do, but for back-offs. */
static bool rest_are_in_step(const struct control *control, const struct live *array,
                             const struct live *member, int64_t room)
{
    if (control->holds_ended || member->changed)
        return false;
    if (array->at_once)
        return member->awaits_turn && room <= 0;
    return member->ticket.place == TICKET_WAITING;
}

/* Queues no more members than may still start. */
static void release_members(struct control *control, const struct live *array, int64_t now_ms)
{
    struct members members = array_members(control, array->workload);
    int64_t room = array->at_once ? array->at_once - array->n_placed : INT64_MAX;

    for (size_t i = 0; i < members.count; i++) {
        struct live *member = members.first[i];

        if (rest_are_in_step(control, array, member, room))
            return;
        member->awaits_turn = room <= 0;
        follow_hold(control, member, now_ms);
        room -= member->workload->state == STATE_PENDING && member->ticket.place != TICKET_OUT;
    }
}

static void bring_up_to_date(struct control *control, int64_t now_ms)
{
    struct live *live, *released = NULL;

    for (size_t i = 0; control->holds_ended && i < control->n_live; i++) {
        live = control->live[i];
        if (workload_is_array(live->workload))
            release_members(control, live, now_ms);
        else if (live->workload->array_index == UNSET)
            follow_hold(control, live, now_ms);
    }
    control->holds_ended = false;
    TAILQ_FOREACH(live, &control->changed, changed_link) {
        struct live *array = workload_is_array(live->workload)
                                 ? live
                                 : live_find(control, workload_array_id(live->workload));

        if (array && array != released) {
            array_follow_members(control, array);
            release_members(control, released = array, now_ms);
        }
        queue_sync(control, live);
    }
}

static void take_decision(void *context, struct ticket *ticket, enum decision decision)
{
    struct control *control = context;
    struct live *live = (struct live *)ticket;
    struct workload *workload = live->workload;

    live_mark_changed(control, live);
    live->stop_due |= decision == DECISION_PREEMPT;
    if (decision != DECISION_START)
        return;
    memcpy(workload->attempts[workload->n_attempts - 1].epoch, control->executor->epoch,
           sizeof(control->executor->epoch));
    replace_string(&workload->token, token_new_for_job(workload->id));
    workload->simulated = cluster_is_simulated(&control->cluster);
    array_count_placement(control, workload, 1);
    live->launch_due = true;
}

void queue_decide(struct control *control)
{
    int64_t now_ms = clock_wall_ms();

    bring_up_to_date(control, now_ms);
    wake_at(control, scheduler_decide(control->scheduler, now_ms, take_decision, control), now_ms);
}

void queue_undo(struct control *control, struct live *live)
{
    struct workload *workload = live->workload;

    if (live->stop_due && workload->preempt_requested) {
        workload->preempt_requested = live->stop_due = false;
        workload_set_state(workload, workload->state, NULL, NULL);
    }
    if (live->launch_due) {
        cluster_release(&control->cluster, workload_attempt(workload));
        array_count_placement(control, workload, -1);
        workload_drop_attempt(workload);
        workload_set_state(workload, STATE_PENDING, NULL, NULL);
        workload->within_quota = workload->earned_turn = live->launch_due = false;
    }
    queue_sync(control, live);
}

void queue_recall_past(struct control *control)
{
    const struct store_query query = {.after_id = max_i64(0, control->last_id - N_RECALLED),
                                      .limit = -1};
    int64_t now_ms = clock_wall_ms();
    auto_free int64_t *ids = NULL;
    bool has_rivals = false;
    size_t count = 0;
    struct error err;

    if (store_has_rivals(control->store, query.after_id, &has_rivals, &err) < 0 ||
        (has_rivals && store_list(control->store, &query, &ids, &count, &err) < 0))
        log_line("%s", err.message);
    for (size_t i = 0; i < count; i++) {
        auto_workload struct workload *loaded = NULL;
        const struct workload *workload = live_or_stored(control, ids[i], &loaded, &err);

        for (size_t j = 0; workload && j < workload->n_attempts; j++)
            scheduler_note_past(control->scheduler, workload, &workload->attempts[j], now_ms);
    }
}
