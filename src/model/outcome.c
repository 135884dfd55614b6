#include "model/outcome.h"

#include <inttypes.h>
#include <stdio.h>

/* The pause before another attempt doubles, until one has run for a good while. */
#define FIRST_PAUSE_MS 1000
#define GOOD_WHILE_MS 600000

static const char *const kind_names[] = {"exited", "not_started", "lost"};

struct outcome outcome_abnormal(enum outcome_kind kind, const char *detail, int64_t now_ms)
{
    struct outcome outcome = {.kind = kind,
                              .exit_code = UNSET,
                              .signal = UNSET,
                              .ended_ms = now_ms,
                              .host = host_reading_unknown()};

    snprintf(outcome.detail, sizeof(outcome.detail), "%s", detail);
    return outcome;
}

json_t *outcome_to_json(const struct outcome *outcome)
{
    json_t *gpus = json_array();

    for (size_t i = 0; i < outcome->n_gpus; i++) {
        const struct gpu_outcome *gpu = &outcome->gpus[i];

        json_array_append_new(gpus,
                              json_pack("{sI sI sI sI}", "peak_bytes", (json_int_t)gpu->peak_bytes,
                                        "refusals", (json_int_t)gpu->refusals, "refused_bytes",
                                        (json_int_t)gpu->refused_bytes, "held_bytes",
                                        (json_int_t)gpu->held_at_refusal_bytes));
    }
    return json_pack(
        "{ss sb sb sb so so sI so so so s{so so sb sI}}", "kind", kind_names[outcome->kind],
        "input_used", outcome->input_used, "input_cut_off", outcome->input_cut_off, "stopped",
        outcome->stopped, "exit_code", json_optional(outcome->exit_code), "signal",
        json_optional(outcome->signal), "ended_ms", (json_int_t)outcome->ended_ms, "detail",
        json_text(outcome->detail), "gpus", gpus, "host", host_reading_to_json(&outcome->host),
        "verdict", "reason", json_text(outcome->verdict.reason), "message",
        json_text(outcome->verdict.message), "requeues", outcome->verdict.requeues, "peak_mib",
        (json_int_t)outcome->verdict.peak_mib);
}

static int64_t bytes_at(const json_t *document, const char *key)
{
    return max_i64(0, min_i64(json_int_at(document, key), QUANTITY_MAX_BYTES));
}

struct outcome outcome_from_json(const json_t *document)
{
    const json_t *gpus = json_at(document, "gpus");
    struct outcome outcome = outcome_abnormal(OUTCOME_LOST, json_text_at(document, "detail"),
                                              json_int_at(document, "ended_ms"));

    for (size_t i = 0; i < ARRAY_LEN(kind_names); i++)
        if (text_equal(json_text_at(document, "kind"), kind_names[i]))
            outcome.kind = i;
    snprintf(outcome.verdict.reason, sizeof(outcome.verdict.reason), "%s",
             json_text_at(document, "verdict.reason"));
    snprintf(outcome.verdict.message, sizeof(outcome.verdict.message), "%s",
             json_text_at(document, "verdict.message"));
    outcome.verdict.requeues = json_flag_at(document, "verdict.requeues");
    outcome.verdict.peak_mib = max_i64(0, json_int_at(document, "verdict.peak_mib"));
    outcome.stopped = json_flag_at(document, "stopped");
    outcome.input_used = json_flag_at(document, "input_used");
    outcome.input_cut_off = json_flag_at(document, "input_cut_off");
    outcome.exit_code = json_int_at(document, "exit_code");
    outcome.signal = json_int_at(document, "signal");
    outcome.host = host_reading_from_json(json_at(document, "host"));
    outcome.n_gpus = min_i64(json_array_size(gpus), MAX_GPUS_PER_MEMBER);
    for (size_t i = 0; i < outcome.n_gpus; i++) {
        const json_t *gpu = json_array_get(gpus, i);

        outcome.gpus[i] =
            (struct gpu_outcome){bytes_at(gpu, "peak_bytes"), bytes_at(gpu, "refusals"),
                                 bytes_at(gpu, "refused_bytes"), bytes_at(gpu, "held_bytes")};
    }
    return outcome;
}

static int64_t mib_above(int64_t bytes)
{
    return (bytes + MIB - 1) / MIB;
}

static void explain_refusal(const struct gpu_outcome *gpu, const struct booking *booking,
                            struct buf *message)
{
    int64_t needed_mib = mib_above(gpu->held_at_refusal_bytes + gpu->refused_bytes);
    int64_t hundredths = (needed_mib * 100 + booking->usable_mib - 1) / booking->usable_mib;

    buf_printf(message,
               "It was refused %" PRId64 " MiB of GPU memory while holding %" PRId64 " MiB, with a "
               "limit of %" PRId64 " MiB and a peak of %" PRId64 " MiB. ",
               mib_above(gpu->refused_bytes), mib_above(gpu->held_at_refusal_bytes),
               booking->limit_mib, mib_above(gpu->peak_bytes));
    if (needed_mib <= booking->limit_mib && booking->request_mib < booking->limit_mib)
        buf_printf(message, "Above its request of %" PRId64 " MiB, there was none to lend. ",
                   booking->request_mib);
    if (booking->mig_profile[0])
        buf_printf(message, "That needs a larger MIG profile than %s.", booking->mig_profile);
    else if (booking->whole && needed_mib <= booking->usable_mib)
        buf_puts(message, "The card had no more free, so something else held the rest.");
    else if (needed_mib > booking->usable_mib)
        buf_printf(message, "That needs more than the whole card's %" PRId64 " MiB.",
                   booking->usable_mib);
    else
        buf_printf(message,
                   "Ask for at least --gpu %s. If the program takes its own fraction of the card "
                   "(set_per_process_memory_fraction), add --gpu-view card.",
                   quantity_format_thousandths(max_i64(hundredths, 1) * 10).text);
}

/* Returns the reason. */
static const char *explain_failure(const struct outcome *outcome, const struct workload *workload,
                                   struct buf *message)
{
    const struct member *member = &workload_attempt(workload)->members[0];

    if (outcome->kind != OUTCOME_EXITED) {
        buf_puts(message, outcome->detail);
        return outcome->kind == OUTCOME_LOST ? "Lost" : "StartError";
    }
    for (size_t i = 0; i < outcome->n_gpus && i < member->n_gpus; i++) {
        if (outcome->gpus[i].refusals) {
            explain_refusal(&outcome->gpus[i], &member->gpus[i], message);
            return "GPUOutOfMemory";
        }
    }

    const char *signal_name = outcome->signal > 0 ? sigabbrev_np((int)outcome->signal) : NULL;

    if (signal_name)
        buf_printf(message, "It was ended by SIG%s.", signal_name);
    else
        buf_printf(message, "It exited with status %" PRId64 ".", outcome->exit_code);
    return outcome->signal > 0 ? "Signal" : "Error";
}

/* With its peak guaranteed, the same run needs no loan, and so is not reclaimed again. */
static void raise_request_to_peak(struct gpu_request *request, const struct member *member,
                                  int64_t seen_mib)
{
    struct bounds *bounds =
        request->portion.request == UNSET ? &request->memory_bytes : &request->portion;

    for (const struct booking *gpu = member->gpus; gpu < member->gpus + member->n_gpus; gpu++) {
        int64_t peak_mib = min_i64(max_i64(gpu->peak_mib, seen_mib), gpu->limit_mib);
        int64_t wanted = bounds == &request->memory_bytes
                             ? peak_mib * MIB
                             : (peak_mib * PORTION_WHOLE + gpu->usable_mib - 1) / gpu->usable_mib;

        bounds->request = min_i64(max_i64(bounds->request, wanted), bounds_ceiling(*bounds));
    }
}

static void queue_after_reclaim(const struct verdict *verdict, struct workload *workload)
{
    struct gpu_request *request = &workload->spec.resources.gpu;

    /* A restart comes with the request that its user wants next. */
    if (!workload->restart_requested)
        raise_request_to_peak(request, &workload_attempt(workload)->members[0], verdict->peak_mib);

    auto_free char *message = xasprintf("%s It is queued again, with its request at %s.",
                                        verdict->message, gpu_request_flags(request).text);

    workload_set_state(workload, STATE_PENDING, verdict->reason, message);
}

static void queue_after_preemption(struct workload *workload)
{
    auto_free char *message = xstrdup(workload->message);

    workload->n_preemptions++;
    workload_set_state(workload, STATE_PENDING, "Preempted", message);
}

/* How the attempt itself went. Returns NULL for a plain success. */
static const char *judge(const struct outcome *outcome, const struct workload *workload,
                         enum workload_state *ret_state, struct buf *message)
{
    bool fine = outcome->kind == OUTCOME_EXITED && outcome->exit_code == 0;

    *ret_state = STATE_FAILED;
    if (outcome->verdict.reason[0]) {
        buf_puts(message, outcome->verdict.message);
        return outcome->verdict.reason;
    }
    if (outcome->stopped) {
        buf_puts(message, "Its supervisor was told to stop, as at a shutdown.");
        return "Terminated";
    }
    if (fine && outcome->input_cut_off) {
        buf_puts(message, "It exited with status 0, but `run` left before all of its input had "
                          "been passed on.");
        return "InputCutOff";
    }
    if (outcome->kind == OUTCOME_EXITED && outcome->detail[0])
        buf_printf(message,
                   "The image's default command (%s) ended at once. To give it work, add "
                   "--command or -- COMMAND.%s",
                   outcome->detail, fine ? "" : " ");
    if (!fine)
        return explain_failure(outcome, workload, message);
    *ret_state = STATE_SUCCEEDED;
    return outcome->detail[0] ? "ExitedAtOnce" : NULL;
}

const char *outcome_reason(const struct outcome *outcome, const struct workload *workload)
{
    auto_buf struct buf message = {0};
    enum workload_state state;

    return judge(outcome, workload, &state, &message);
}

static bool runs_again(const struct workload *workload, enum workload_state state,
                       const char *reason)
{
    const struct spec *spec = &workload->spec;

    /* Its input is gone, or its owner or the task itself has had enough. */
    if (workload->cancel_requested || workload->task.is_final || text_equal(reason, "InputCutOff"))
        return false;
    if (spec->type != TYPE_INFERENCE)
        return state == STATE_FAILED && workload->n_failures < spec->retries;
    return !text_equal(reason, VERDICT_TIMEOUT) &&
           (spec->retries == UNSET || workload->n_failures < spec->retries);
}

static void back_off(struct workload *workload)
{
    const struct attempt *attempt = workload_attempt(workload);

    if (attempt->started_ms != UNSET && attempt->ended_ms - attempt->started_ms >= GOOD_WHILE_MS)
        workload->n_quick_ends = 0;
    workload->not_before_ms =
        attempt->ended_ms + min_i64((int64_t)FIRST_PAUSE_MS << min_i64(workload->n_quick_ends, 20),
                                    OUTCOME_LONGEST_PAUSE_MS);
    workload->n_quick_ends++;
    workload->n_failures++;
}

static void conclude(const struct outcome *outcome, struct workload *workload)
{
    auto_buf struct buf message = {0};
    enum workload_state state;
    const char *reason = judge(outcome, workload, &state, &message);

    if (runs_again(workload, state, reason)) {
        back_off(workload);
        /* More sentences follow it while the workload waits. */
        if (reason && !text_ends_with(buf_text(&message), "."))
            buf_puts(&message, ".");
        workload_set_state(workload, STATE_PENDING, reason ? reason : "Exited",
                           reason ? buf_text(&message) : "It exited with status 0.");
        return;
    }
    if (outcome->kind == OUTCOME_LOST || text_equal(reason, "Terminated"))
        buf_puts(&message, " Submit it again.");
    if (state == STATE_FAILED && workload->n_failures)
        buf_printf(&message, " That was after %" PRId64 " %s.", workload->n_failures,
                   workload->n_failures == 1 ? "retry" : "retries");
    if (text_equal(reason, "Error") || text_equal(reason, "Signal")) {
        buf_puts(&message, " See: gpuslice logs ");
        text_add_shell_word(&message, workload->spec.name);
    }
    workload_set_state(workload, state, reason, message.data);
}

void outcome_apply(const struct outcome *outcome, struct workload *workload)
{
    struct attempt *attempt = workload_attempt(workload);
    struct member *member = &attempt->members[0];
    bool reclaimed = text_equal(outcome->verdict.reason, VERDICT_RECLAIMED);
    bool ended_by_itself =
        outcome->kind == OUTCOME_EXITED && !outcome->stopped && !outcome->verdict.reason[0];
    bool stopped_by_us =
        workload_is_stopping(workload) && !ended_by_itself && !outcome->verdict.reason[0];

    attempt->ended_ms = outcome->ended_ms;
    attempt->exit_code = outcome->exit_code;
    attempt->signal = outcome->signal;
    for (size_t i = 0; i < outcome->n_gpus && i < member->n_gpus; i++) {
        const struct gpu_outcome *gpu = &outcome->gpus[i];

        member->gpus[i].peak_mib = max_i64(member->gpus[i].peak_mib, mib_above(gpu->peak_bytes));
        if (gpu->refusals)
            attempt->usage.gpu_wanted_bytes = max_i64(
                attempt->usage.gpu_wanted_bytes, gpu->held_at_refusal_bytes + gpu->refused_bytes);
    }

    if (workload->cancel_requested && !ended_by_itself)
        workload_set_state(workload, STATE_CANCELLED, "Cancelled",
                           workload->task.orphaned ? TASK_ORPHANED_MESSAGE : "It was cancelled.");
    else if (reclaimed)
        queue_after_reclaim(&outcome->verdict, workload);
    else if (outcome->verdict.requeues)
        workload_set_state(workload, STATE_PENDING, outcome->verdict.reason,
                           outcome->verdict.message);
    else if (stopped_by_us && workload->preempt_requested)
        queue_after_preemption(workload);
    else if (stopped_by_us)
        workload_set_state(workload, STATE_PENDING, "Restarted", "It was stopped to start anew.");
    else
        conclude(outcome, workload);
    if (workload->state == STATE_PENDING && workload->suspend_requested)
        workload_suspend(workload, workload->found_idle
                                       ? "It left its GPU idle, so its processes were ended."
                                       : "Its processes were ended, and its resources are free.");
    if (!workload_state_is_final(workload->state)) {
        strv_clear(&workload->task.result);
        workload->task.is_final = false;
    }
    workload->restart_requested = workload->suspend_requested = workload->preempt_requested = false;
    workload->within_quota = workload->earned_turn = workload->found_idle = false;
    if (workload_state_is_final(workload->state))
        workload->finished_ms = outcome->ended_ms;
    memcpy(attempt->reason, workload->reason, sizeof(attempt->reason));
}
