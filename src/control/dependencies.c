/* --after: a workload waits for others to succeed, and is cancelled if one does not. */
#include "control/private.h"

#include <inttypes.h>

static void give_up(struct control *control, struct live *live, const struct workload *ended)
{
    struct workload *workload = live->workload;
    struct members members = array_members(control, workload);
    auto_free char *message =
        xasprintf("It was to run after %s (%" PRId64 "), which %s.", ended->spec.name, ended->id,
                  ended->state == STATE_FAILED ? "failed" : "was cancelled");

    if (workload->cancel_requested)
        return;
    workload->cancel_requested = true;
    for (size_t i = 0; i < members.count; i++)
        if (!workload_state_is_final(members.first[i]->workload->state))
            live_cancel(control, members.first[i], "DependencyFailed", message);
    /* An array ends when it has counted its members' ends. */
    if (workload_is_array(workload))
        workload_set_state(workload, workload->state, "DependencyFailed", message);
    else
        live_cancel(control, live, "DependencyFailed", message);
}

/* The workloads of the same submission are in the table, but not yet in the store. */
static int find(struct control *control, const struct caller *caller, const struct workload *asker,
                const char *name, int64_t *ret_id, struct error *err)
{
    for (size_t i = live_position(control, asker->id);
         i-- > live_position(control, control->last_id + 1);) {
        const struct workload *earlier = control->live[i]->workload;

        if (text_equal(earlier->spec.name, name) ||
            (earlier->array_index == UNSET && text_equal(earlier->series, name))) {
            *ret_id = earlier->id;
            return 0;
        }
    }
    if (control_resolve(control, caller, asker->spec.project, name, ret_id, err) < 0 &&
        control_resolve(control, caller, NULL, name, ret_id, err) < 0)
        return error_result(err);
    /* An id that the asker is about to get. */
    if (*ret_id >= asker->id)
        return error_refuse(err, ENOENT, "there is no workload with the id %" PRId64 ".", *ret_id);
    return 0;
}

int dependencies_resolve(struct control *control, const struct caller *caller, struct live *live,
                         struct error *err)
{
    struct workload *workload = live->workload;

    for (size_t i = 0; i < workload->spec.after.count; i++) {
        auto_workload struct workload *loaded = NULL;
        int64_t id = 0;
        const struct workload *other =
            find(control, caller, workload, workload->spec.after.items[i], &id, err) < 0
                ? NULL
                : live_or_stored(control, id, &loaded, err);

        if (!other) {
            error_set(err, err->refused, EINVAL, "--after: %s", err->message);
            return error_blame(err, "after");
        }
        if (!workload_state_is_final(other->state)) {
            workload_await(workload, id);
            live_find(control, id)->has_dependents = true;
        } else if (other->state != STATE_SUCCEEDED) {
            give_up(control, live, other);
        }
    }
    return 0;
}

void dependencies_note_end(struct control *control, const struct workload *ended)
{
    for (size_t i = live_position(control, ended->id + 1); i < control->n_live; i++) {
        struct live *live = control->live[i];

        if (workload_state_is_final(live->workload->state) ||
            !workload_stop_awaiting(live->workload, ended->id))
            continue;
        if (ended->state != STATE_SUCCEEDED)
            give_up(control, live, ended);
        live_mark_changed(control, live);
    }
}
