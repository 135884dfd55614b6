#include "model/workload.h"

#include "model/amounts.h"

#include <inttypes.h>
#include <stdio.h>

#define BIT(state) (1U << STATE_##state)
#define ANY_END (BIT(SUCCEEDED) | BIT(FAILED) | BIT(CANCELLED))

static const struct {
    const char *name;
    unsigned next;
} states[N_STATES] = {
    [STATE_PENDING] = {"Pending", BIT(STARTING) | BIT(SUSPENDED) | BIT(FAILED) | BIT(CANCELLED)},
    [STATE_STARTING] = {"Starting", BIT(PENDING) | BIT(RUNNING) | BIT(SUSPENDED) | ANY_END},
    [STATE_RUNNING] = {"Running", BIT(PENDING) | BIT(SUSPENDED) | ANY_END},
    [STATE_SUSPENDED] = {"Suspended", BIT(PENDING) | BIT(CANCELLED)},
    [STATE_SUCCEEDED] = {"Succeeded"},
    [STATE_FAILED] = {"Failed"},
    [STATE_CANCELLED] = {"Cancelled"},
};

const char *workload_state_name(enum workload_state state)
{
    return states[state].name;
}

enum workload_state workload_state_named(const char *name)
{
    enum workload_state state = 0;

    while (state < N_STATES && !text_equal(states[state].name, name))
        state++;
    return state;
}

struct workload *workload_new(void)
{
    struct workload *workload = xcalloc(1, sizeof(*workload));

    workload->id = workload->parent_id = workload->created_ms = workload->finished_ms = UNSET;
    workload->array_index = workload->not_before_ms = UNSET;
    workload->tally =
        (struct array_tally){.first_failed_index = UNSET, .exit_code = UNSET, .started_ms = UNSET};
    workload->spec = spec_empty();
    return workload;
}

void workload_free(struct workload *workload)
{
    if (!workload)
        return;
    while (workload->n_attempts)
        workload_drop_attempt(workload);
    spec_clear(&workload->spec);
    free(workload->attempts);
    free(workload->owner);
    free(workload->series);
    free(workload->awaited);
    free(workload->snapshot_dir);
    free(workload->message);
    json_decref(workload->progress);
    json_decref(workload->alerts);
    json_decref(workload->asked);
    free(workload->token);
    strv_clear(&workload->task.result);
    task_forget_full(&workload->task);
    free(workload);
}

void workload_set_state(struct workload *workload, enum workload_state state, const char *reason,
                        const char *message)
{
    /* An array's state only sums up its members'. */
    bool free_to_change = workload_is_array(workload) && !workload_state_is_final(workload->state);

    if (state != workload->state && !free_to_change &&
        !(states[workload->state].next & 1U << state)) {
        log_line("a workload cannot go from %s to %s", states[workload->state].name,
                 states[state].name);
        abort();
    }
    workload->state = state;
    snprintf(workload->reason, sizeof(workload->reason), "%s", reason ? reason : "");
    replace_string(&workload->message, xstrdup(message));
}

bool workload_stop_awaiting(struct workload *workload, int64_t id)
{
    for (size_t i = 0; i < workload->n_awaited; i++) {
        if (workload->awaited[i] == id) {
            memmove(&workload->awaited[i], &workload->awaited[i + 1],
                    (--workload->n_awaited - i) * sizeof(id));
            return true;
        }
    }
    return false;
}

void workload_await(struct workload *workload, int64_t id)
{
    workload_stop_awaiting(workload, id);
    workload->awaited = xreallocarray(workload->awaited, workload->n_awaited + 1, sizeof(id));
    workload->awaited[workload->n_awaited++] = id;
}

void workload_suspend(struct workload *workload, const char *what_happened)
{
    auto_buf struct buf message = {0};

    buf_printf(&message, "%s To queue it again: gpuslice resume ", what_happened);
    text_add_shell_word(&message, workload->spec.name);
    workload->not_before_ms = UNSET;
    workload_set_state(workload, STATE_SUSPENDED, workload->found_idle ? "Idle" : "Suspended",
                       message.data);
}

bool workload_add_alert(struct workload *workload, json_t *alert)
{
    size_t count = json_array_size(workload->alerts), oldest = 0;

    for (size_t i = 0; i < count; i++)
        if (json_equal(alert, json_array_get(workload->alerts, i)))
            return false;
    if (!workload->alerts)
        workload->alerts = json_array();
    while (oldest + 1 < count && alert_is_firing(json_array_get(workload->alerts, oldest)))
        oldest++;
    if (count >= WORKLOAD_MAX_ALERTS)
        json_array_remove(workload->alerts, oldest);
    json_array_append(workload->alerts, alert);
    return true;
}

int64_t booking_share(const struct booking *booking, const struct gpu_request *request)
{
    /* While a workload stops for a restart, its request is already the next attempt's. */
    if (booking->mig_profile[0] || request->portion.request == UNSET ||
        gpu_request_mib(request, booking->usable_mib).request != booking->request_mib)
        return booking->request_mib * ONE_GPU / max_i64(1, booking->usable_mib);
    return request->portion.request * (ONE_GPU / PORTION_WHOLE);
}

struct word booking_fraction(const struct booking *booking, const struct gpu_request *request)
{
    if (booking->whole && !booking->mig_profile[0])
        return word_format("1.0");
    if (request->portion.request != UNSET)
        return quantity_format_thousandths(request->portion.request);
    if (booking->request_mib >= booking->usable_mib)
        return word_format("1.0");
    return word_format("0.%06" PRId64, booking->request_mib * 1000000 / booking->usable_mib);
}

int64_t attempt_gpu_peak_mib(const struct attempt *attempt)
{
    int64_t peak_mib = UNSET;

    for (size_t rank = 0; rank < attempt->n_members; rank++)
        for (size_t i = 0; i < attempt->members[rank].n_gpus; i++)
            peak_mib = max_i64(peak_mib, attempt->members[rank].gpus[i].peak_mib);
    return peak_mib;
}

struct attempt *workload_add_attempt(struct workload *workload)
{
    size_t count = ++workload->n_attempts;

    workload->attempts = xreallocarray(workload->attempts, count, sizeof(*workload->attempts));
    workload->attempts[count - 1] = (struct attempt){.placed_ms = UNSET,
                                                     .started_ms = UNSET,
                                                     .ended_ms = UNSET,
                                                     .pid = UNSET,
                                                     .exit_code = UNSET,
                                                     .signal = UNSET,
                                                     .usage = usage_unknown()};
    return &workload->attempts[count - 1];
}

void workload_drop_attempt(struct workload *workload)
{
    attempt_clear(&workload->attempts[--workload->n_attempts]);
}

void attempt_clear(struct attempt *attempt)
{
    for (size_t i = 0; i < attempt->n_members; i++)
        member_clear(&attempt->members[i]);
    free(attempt->members);
}

void task_forget_full(struct task *task)
{
    attempt_clear(&task->full);
    task->full = (struct attempt){0};
}

void member_set_gpus(struct member *member, const struct booking *gpus, size_t count)
{
    free(member->gpus);
    member->gpus = xcalloc(count, sizeof(*gpus));
    for (member->n_gpus = 0; member->n_gpus < count; member->n_gpus++)
        member->gpus[member->n_gpus] = gpus[member->n_gpus];
}

struct member member_copy(const struct member *member)
{
    struct member copy = *member;

    copy.node = xstrdup(member->node);
    copy.gpus = NULL;
    copy.extended = strv_copy(&member->extended);
    member_set_gpus(&copy, member->gpus, member->n_gpus);
    return copy;
}

void member_clear(struct member *member)
{
    free(member->node);
    free(member->gpus);
    strv_clear(&member->extended);
    *member = (struct member){0};
}
