/* What a pending workload waits for. */
#include "base/clock.h"
#include "control/private.h"

#include <inttypes.h>

#define SAY(message, ...) ((message) ? buf_printf(message, __VA_ARGS__) : (void)0)

static const char *awaits_others(const struct control *control, const struct workload *workload,
                                 struct buf *message)
{
    const struct live *first = live_find(control, workload->awaited[0]);

    SAY(message, "Waiting for %s (%" PRId64 ")", first ? first->workload->spec.name : "workload",
        workload->awaited[0]);
    if (workload->n_awaited > 1)
        SAY(message, " and %zu more", workload->n_awaited - 1);
    SAY(message, " to succeed.");
    return "WaitingForDependency";
}

static const char *backs_off(const struct workload *workload, int64_t left_ms, struct buf *message)
{
    SAY(message, "It runs again in %s", quantity_approximate_duration(left_ms + 999).text);
    if (workload->spec.retries != UNSET)
        SAY(message, " (retry %" PRId64 " of %" PRId64 ")", workload->n_failures,
            workload->spec.retries);
    SAY(message, ".");
    return "BackOff";
}

const char *control_hold(const struct control *control, const struct live *live, int64_t now_ms,
                         struct buf *message)
{
    const struct workload *workload = live->workload;
    const struct live *array = live_find(control, workload_array_id(workload));
    const struct workload *head = array ? array->workload : workload;
    int64_t left_ms = workload->not_before_ms - now_ms;

    /* A job that was meant for simulated GPUs must not get real ones, nor the other way round. */
    if (workload->spec.resources.gpu.count &&
        workload->simulated != control_is_simulated(control)) {
        SAY(message,
            "Waiting for %s GPUs, for which it was submitted. Run `gpuslice server stop`, and then "
            "any command %s GPUSLICE_SIMULATE.",
            workload->simulated ? "simulated" : "real", workload->simulated ? "with" : "without");
        return "Unschedulable";
    }
    if (head->n_awaited)
        return awaits_others(control, head, message);
    /* A longer one means that the clock was set back. */
    if (left_ms > 0 && left_ms <= OUTCOME_LONGEST_PAUSE_MS)
        return backs_off(workload, left_ms, message);
    if (array && live->awaits_turn) {
        SAY(message, "Waiting for its turn: %s runs %" PRId64 " at a time.", head->spec.name,
            array->at_once);
        return "WaitingForTurn";
    }
    if (live->awaits_turn) {
        SAY(message,
            "Waiting for its turn: earlier calls of %s run, and %s of memory is left for the tasks "
            "that they call.",
            workload->spec.task.name, quantity_approximate_bytes(live->below_bytes).text);
        return "WaitingForTurn";
    }
    return NULL;
}

/* One that was sent back to the queue keeps the reason for that. */
void control_explain_waiting(const struct control *control, const struct live *live,
                             json_t *document)
{
    const struct workload *workload = live->workload;
    auto_buf struct buf message = {0};

    if (workload->reason[0] && workload->message)
        buf_printf(&message, "%s ", workload->message);

    const char *reason = control_hold(control, live, clock_wall_ms(), &message);

    /* Of a dry run. */
    if (!reason && workload->id > control->last_id)
        reason = scheduler_forecast(control->scheduler, &live->ticket, clock_wall_ms(), &message);
    if (!reason)
        reason = scheduler_explain(control->scheduler, &live->ticket, &message);
    json_put(document, "reason", json_text(workload->reason[0] ? workload->reason : reason));
    json_put(document, "message", json_text(buf_text(&message)));
}
