/* An array and its members. They are ordinary workloads, and it sums them up. */
#include "base/clock.h"
#include "control/private.h"
#include "model/array.h"

#include <inttypes.h>

struct members array_members(const struct control *control, const struct workload *array)
{
    size_t first = live_position(control, array->id + 1);

    return (struct members){control->live + first,
                            live_position(control, array->id + 1 + array->tally.n_members) - first};
}

static struct array parse(const struct workload *workload)
{
    struct array array = {0};
    struct error ignored;

    if (workload_is_array(workload))
        array_parse(workload->spec.array, &array, &ignored);
    return array;
}

int64_t array_at_once(const struct workload *workload)
{
    struct array array = parse(workload);

    free(array.indexes);
    return array.at_once;
}

static struct workload *member_new(const struct workload *array, int64_t id, int64_t index)
{
    struct workload *member = workload_new();
    struct spec shared = array->spec;

    /* The array waits for these on behalf of all. */
    shared.after = (struct strv){0};
    shared.array = NULL;
    member->spec = spec_copy(&shared);
    replace_string(&member->spec.name, xasprintf("%s[%" PRId64 "]", array->spec.name, index));
    member->id = id;
    member->parent_id = array->id;
    member->array_index = index;
    member->owner = xstrdup(array->owner);
    member->uid = array->uid;
    member->gid = array->gid;
    member->series = xstrdup(array->series);
    member->snapshot_dir = xstrdup(array->snapshot_dir);
    member->simulated = array->simulated;
    member->asked = json_incref(array->asked);
    member->follows_slice = array->follows_slice;
    member->created_ms = array->created_ms;
    return member;
}

void array_add_members(struct control *control, struct live *array)
{
    struct workload *workload = array->workload;
    struct array indexes = parse(workload);

    workload->tally.n_members = (int64_t)indexes.count;
    for (size_t i = 0; i < indexes.count; i++)
        live_mark_changed(control,
                          live_add(control, member_new(workload, workload->id + 1 + (int64_t)i,
                                                       indexes.indexes[i])));
    free(indexes.indexes);
}

void array_count_placement(struct control *control, const struct workload *member, int sign)
{
    struct live *array = live_find(control, workload_array_id(member));

    if (!array)
        return;
    array->n_placed += sign;
    if (sign < 0 || array->workload->state == STATE_RUNNING || member->suspend_requested)
        return;
    if (array->workload->tally.started_ms == UNSET)
        array->workload->tally.started_ms = clock_wall_ms();
    workload_set_state(array->workload, STATE_RUNNING, NULL, NULL);
    live_mark_changed(control, array);
}

void array_follow_members(struct control *control, struct live *array)
{
    struct workload *workload = array->workload;
    struct members members = array_members(control, workload);
    bool any_active = false, any_suspended = false;

    for (size_t i = 0; i < members.count && !any_active; i++) {
        const struct workload *member = members.first[i]->workload;
        bool suspended = member->state == STATE_SUSPENDED || member->suspend_requested;

        any_suspended |= suspended;
        any_active = !suspended && !workload_state_is_final(member->state);
    }
    if (workload_state_is_final(workload->state) || workload->cancel_requested)
        return;

    enum workload_state state = !any_active && any_suspended          ? STATE_SUSPENDED
                                : workload->tally.started_ms == UNSET ? STATE_PENDING
                                                                      : STATE_RUNNING;

    if (state == workload->state)
        return;
    if (state == STATE_SUSPENDED)
        workload_suspend(workload, "Its members' processes are ended.");
    else
        workload_set_state(workload, state, NULL, NULL);
    live_mark_changed(control, array);
}

static void finish(struct workload *array)
{
    const struct array_tally *tally = &array->tally;
    auto_free char *message = NULL;

    array->finished_ms = clock_wall_ms();
    if (array->cancel_requested && tally->n_cancelled) {
        /* One that a dependency cancelled has its reason already. */
        message = xstrdup(array->reason[0] ? array->message : "It was cancelled.");
        workload_set_state(array, STATE_CANCELLED,
                           word_format("%s", array->reason[0] ? array->reason : "Cancelled").text,
                           message);
    } else if (tally->n_failed) {
        message = xasprintf("%" PRId64 " of its %" PRId64 " members failed. For the first, see: "
                            "gpuslice describe '%s[%" PRId64 "]'",
                            tally->n_failed, tally->n_members, array->spec.name,
                            tally->first_failed_index);
        workload_set_state(array, STATE_FAILED, "MembersFailed", message);
    } else if (tally->n_cancelled) {
        message = xasprintf("Of its %" PRId64 " members, %" PRId64
                            " succeeded, and the rest were cancelled.",
                            tally->n_members, tally->n_succeeded);
        workload_set_state(array, STATE_CANCELLED, "MembersCancelled", message);
    } else {
        array->tally.exit_code = 0;
        workload_set_state(array, STATE_SUCCEEDED, NULL, NULL);
    }
}

void array_note_end(struct control *control, const struct workload *member)
{
    struct live *array = live_find(control, workload_array_id(member));

    if (!array)
        return;

    struct array_tally *tally = &array->workload->tally;

    if (member->state == STATE_FAILED &&
        (!tally->n_failed++ || member->array_index < tally->first_failed_index)) {
        tally->first_failed_index = member->array_index;
        tally->exit_code = workload_attempt(member)->exit_code;
    }
    tally->n_succeeded += member->state == STATE_SUCCEEDED;
    tally->n_cancelled += member->state == STATE_CANCELLED;
    if (tally->n_succeeded + tally->n_failed + tally->n_cancelled == tally->n_members)
        finish(array->workload);
    live_mark_changed(control, array);
}

static void add_count(struct buf *message, int64_t count, const char *what)
{
    if (count)
        buf_join(message, ", ", word_format("%" PRId64 " %s", count, what).text);
}

void array_describe(const struct control *control, const struct workload *array, json_t *document)
{
    struct members members = array_members(control, array);
    const struct live *first_waiting = NULL;
    int64_t counts[N_STATES] = {0};
    auto_buf struct buf message = {0};

    for (size_t i = 0; i < members.count; i++) {
        const struct workload *member = members.first[i]->workload;

        counts[workload_is_placed(member) ? STATE_RUNNING : member->state]++;
        if (member->state == STATE_PENDING && !first_waiting)
            first_waiting = members.first[i];
    }
    json_put(document, "members.running", json_integer(counts[STATE_RUNNING]));
    json_put(document, "members.pending", json_integer(counts[STATE_PENDING]));
    json_put(document, "members.suspended", json_integer(counts[STATE_SUSPENDED]));
    if (array->state == STATE_PENDING && first_waiting) {
        control_explain_waiting(control, first_waiting, document);
        return;
    }
    if (array->state != STATE_RUNNING && array->state != STATE_PENDING)
        return;
    add_count(&message, counts[STATE_RUNNING], "running");
    add_count(&message, counts[STATE_PENDING], "waiting");
    add_count(&message, counts[STATE_SUSPENDED], "suspended");
    add_count(&message, array->tally.n_succeeded, "succeeded");
    add_count(&message, array->tally.n_failed, "failed");
    add_count(&message, array->tally.n_cancelled, "cancelled");
    json_put(document, "message", json_textf("Members: %s.", buf_text(&message)));
}
