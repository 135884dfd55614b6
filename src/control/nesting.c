/* Calls of a task that calls others take turns, so that they leave memory for those others.
 *
 * The queue alone would start all the calls of a map before their children, which came later. Each
 * keeps its memory while it waits, and in the end no child fits. */
#include "control/private.h"

/* The unfinished calls of one task by one parent. */
struct calls {
    const struct workload *first;
    int64_t below_bytes; /* the most that a descendant of any has asked for */
    int64_t taken_bytes; /* by those that are let in, and do not wait for tasks */
    bool any_let_in;
};

static int64_t asked_bytes(const struct live *live)
{
    return live->workload->spec.resources.memory_bytes.request;
}

static int64_t booked_bytes(const struct live *live)
{
    return workload_is_placed(live->workload)
               ? workload_attempt(live->workload)->members->memory_bytes
               : 0;
}

static bool is_call(const struct live *live)
{
    return live->workload->task.root_id && workload_is_task(live->workload) &&
           !workload_state_is_final(live->workload->state);
}

static bool is_yet_to_start(const struct live *live)
{
    return live->workload->state == STATE_PENDING && !live->workload->n_attempts &&
           live->ticket.place != TICKET_CLAIMING;
}

static struct calls *find_calls(struct calls *all, size_t count, const struct live *live)
{
    for (size_t i = 0; is_call(live) && i < count; i++)
        if (all[i].first->parent_id == live->workload->parent_id &&
            text_equal(all[i].first->spec.task.name, live->workload->spec.task.name))
            return &all[i];
    return NULL;
}

/* Lists those that are known to call others. Children come first, so one pass reaches all. */
static size_t list_calls(const struct control *control, struct calls *all)
{
    size_t count = 0;

    for (size_t i = control->n_live; i--;) {
        const struct live *live = control->live[i];
        struct live *parent = task_parent(control, live->workload);

        if (!parent || !is_call(live))
            continue;
        parent->below_bytes =
            max_i64(parent->below_bytes, max_i64(asked_bytes(live), live->below_bytes));
        if (!live->below_bytes)
            continue;

        struct calls *calls = find_calls(all, count, live);

        if (!calls)
            *(calls = &all[count++]) = (struct calls){.first = live->workload};
        calls->below_bytes = max_i64(calls->below_bytes, live->below_bytes);
    }
    return count;
}

/* Returns whether it has to wait. One is always let in, since no end would come otherwise. */
static bool take_turn(struct calls *calls, const struct live *live, int64_t spare_bytes)
{
    if (calls->any_let_in &&
        calls->taken_bytes + asked_bytes(live) + calls->below_bytes > spare_bytes)
        return true;
    calls->any_let_in = true;
    calls->taken_bytes += asked_bytes(live);
    return false;
}

void nesting_give_turns(struct control *control)
{
    auto_free struct calls *all = xcalloc(control->n_live + 1, sizeof(*all));
    size_t count = list_calls(control, all);
    int64_t spare_bytes = scheduler_capacity(control->scheduler).of[RESOURCE_MEMORY];

    for (size_t i = 0; count && i < control->n_live; i++) {
        const struct live *live = control->live[i];
        struct calls *calls = find_calls(all, count, live);

        if (live->n_children)
            spare_bytes -= booked_bytes(live);
        if (calls && workload_is_placed(live->workload)) {
            calls->any_let_in = true;
            calls->taken_bytes += live->n_children ? 0 : booked_bytes(live);
        }
    }
    for (size_t i = 0; count && i < control->n_live; i++) {
        struct live *live = control->live[i];
        struct calls *calls = find_calls(all, count, live);

        if (!calls)
            continue;

        bool awaits_turn = is_yet_to_start(live) && take_turn(calls, live, spare_bytes);

        /* So that it is still known when those that have shown it are gone. */
        live->below_bytes = calls->below_bytes;
        if (awaits_turn != live->awaits_turn) {
            live->awaits_turn = awaits_turn;
            queue_sync(control, live);
        }
    }
}
