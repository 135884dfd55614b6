/* The table of unfinished workloads. */
#include "base/clock.h"
#include "control/private.h"

size_t live_position(const struct control *control, int64_t id)
{
    size_t low = 0, high = control->n_live;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (control->live[middle]->workload->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct live *live_find(const struct control *control, int64_t id)
{
    size_t at = live_position(control, id);

    return at < control->n_live && control->live[at]->workload->id == id ? control->live[at] : NULL;
}

const struct workload *live_or_stored(struct control *control, int64_t id, struct workload **loaded,
                                      struct error *err)
{
    const struct live *live = live_find(control, id);

    if (live)
        return live->workload;
    return store_load(control->store, id, loaded, err) < 0 ? NULL : *loaded;
}

struct live *live_add(struct control *control, struct workload *taken)
{
    struct live *live = xcalloc(1, sizeof(*live));

    live->workload = live->ticket.workload = taken;
    live->weight = weight_of(&taken->spec);
    control->live_weight += live->weight;
    live->at_once = array_at_once(taken);
    control->has_tasks |= workload_is_task(taken) || taken->task.root_id;
    if (control->n_live % 256 == 0)
        control->live = xreallocarray(control->live, control->n_live + 256, sizeof(*control->live));
    control->live[control->n_live++] = live;
    return live;
}

static void live_free(struct control *control, struct live *live)
{
    if (live->changed)
        TAILQ_REMOVE(&control->changed, live, changed_link);
    scheduler_withdraw(control->scheduler, &live->ticket, clock_wall_ms());
    control->live_weight -= live->weight;
    json_decref(live->inherited);
    json_decref(live->alert_news);
    meter_free(live->meter);
    workload_free(live->workload);
    free(live);
}

void live_remove_last(struct control *control)
{
    live_free(control, control->live[--control->n_live]);
}

/* In one pass, since cancelling an array ends thousands at once. */
void live_remove_concluded(struct control *control)
{
    size_t kept = 0;

    for (size_t i = 0; i < control->n_live; i++) {
        if (control->live[i]->concluded)
            live_free(control, control->live[i]);
        else
            control->live[kept++] = control->live[i];
    }
    control->n_live = kept;
}

void live_mark_changed(struct control *control, struct live *live)
{
    /* An end goes to the back, so that a pass over the changes which causes it also comes to it. */
    if (live->changed && workload_state_is_final(live->workload->state)) {
        TAILQ_REMOVE(&control->changed, live, changed_link);
        live->changed = false;
    }
    if (!live->changed)
        TAILQ_INSERT_TAIL(&control->changed, live, changed_link);
    live->changed = true;
}

void live_cancel(struct control *control, struct live *live, const char *reason,
                 const char *message)
{
    workload_set_state(live->workload, STATE_CANCELLED, reason, message);
    live->workload->finished_ms = clock_wall_ms();
    live_mark_changed(control, live);
}

void live_preempt(struct control *control, struct live *live, const char *message)
{
    live->workload->preempt_requested = live->stop_due = true;
    workload_set_state(live->workload, live->workload->state, "Preempting", message);
    live_mark_changed(control, live);
}
