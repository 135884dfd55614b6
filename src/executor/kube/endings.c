/* Why an attempt ends, in gpuslice's own words. */
#include "executor/kube/private.h"

#include <signal.h>
#include <stdio.h>

#define SIGNAL_STATUS 128

/* The cluster's times are rounded down to this. */
#define SECOND_MS 1000

PRINTF_LIKE(4, 5)
static void end_for(struct pod *pod, const char *reason, bool requeues, const char *format, ...)
{
    struct outcome outcome = outcome_abnormal(OUTCOME_EXITED, "", clock_wall_ms());
    struct word rank =
        run_size(pod->run) > 1 ? word_format("Rank %zu: ", pod->rank) : word_format("%s", "");
    va_list arguments;

    va_start(arguments, format);
    auto_free char *message = xvasprintf(format, arguments);
    va_end(arguments);
    outcome.verdict.requeues = requeues;
    snprintf(outcome.verdict.reason, sizeof(outcome.verdict.reason), "%s", reason);
    snprintf(outcome.verdict.message, sizeof(outcome.verdict.message), "%.20s%.460s%s", rank.text,
             message, requeues ? " It is queued again." : "");
    run_end(pod->run, pod->rank, outcome);
}

/* One that never ran has lost nothing, and uses up no retry. */
static void end_as_lost(struct pod *pod, const char *what_happened)
{
    bool never_ran = pod->seen && !*json_text_at(pod->seen, "node");

    end_for(pod, "Lost", never_ran, "%s", what_happened);
}

static void judge_exit(struct pod *pod)
{
    const struct resources *resources = &pod->run->order.spec.resources;
    int64_t exit_code = json_int_at(pod->seen, "main.exit_code"),
            limit = resources->memory_bytes.limit;
    bool out_of_memory = text_equal(json_text_at(pod->seen, "main.reason"), "OOMKilled");

    if (out_of_memory && limit != UNSET) {
        end_for(pod, VERDICT_OOM_KILLED, false,
                "It passed its memory limit of %s, in which files in /dev/shm count. Raise that, "
                "as with --memory-limit %s.",
                quantity_format_bytes(limit).text, quantity_format_bytes(2 * limit).text);
    } else if (out_of_memory) {
        end_for(pod, VERDICT_OOM_KILLED, false,
                "The node %s ran out of memory, or the namespace sets a limit. It had asked for "
                "%s. Ask for all that it needs with --memory.",
                json_text_at(pod->seen, "node"),
                quantity_format_bytes(resources->memory_bytes.request).text);
    } else if (exit_code != 0) {
        if (run_size(pod->run) > 1)
            folder_note(pod->run, word_format("rank %zu exited with status %" PRId64
                                              ", so the others are stopped.",
                                              pod->rank, exit_code)
                                      .text);
        run_end(pod->run, pod->rank, outcome_abnormal(OUTCOME_EXITED, "", clock_wall_ms()));
    }
}

static void end_for_disk(struct pod *pod)
{
    int64_t bytes = pod->run->order.spec.resources.disk_bytes;

    end_for(pod, VERDICT_DISK_EXCEEDED, false,
            "It wrote more than its --disk of %s, in which its log counts too. Raise that, as with "
            "--disk %s.",
            quantity_format_bytes(bytes).text, quantity_format_bytes(2 * bytes).text);
}

static const char *eviction_event(const struct pod *pod)
{
    return pod->object->eviction ? pod->object->eviction : "";
}

static void judge_eviction(struct pod *pod)
{
    const char *message =
        *eviction_event(pod)
            ? eviction_event(pod)
            : json_text_at(pod->seen,
                           *json_text_at(pod->seen, "message") ? "message" : "disruption.message");
    int64_t disk_bytes = pod->run->order.spec.resources.disk_bytes;

    if (disk_bytes != UNSET && strstr(message, "ephemeral") && strstr(message, "limit"))
        end_for_disk(pod);
    else
        end_for(pod, "Evicted", false, "Kubernetes evicted its pod from %s: %s",
                json_text_at(pod->seen, "node"), message);
}

/* In order: what the job did before anything befell it counts, and what it did after that does not.
 */
static void judge_pod(struct pod *pod)
{
    const json_t *seen = pod->seen;
    int64_t deleted_ms = json_int_at(seen, "deleted_ms"),
            finished_ms = json_int_at(seen, "main.finished_ms");
    const char *disruption = json_text_at(seen, "disruption.reason");
    bool has_exited = pod_has_started(seen) && container_is(seen, "main", "terminated");
    bool evicted =
        *disruption || *eviction_event(pod) ||
        (pod_has_started(seen) && *json_text_at(seen, "reason")) ||
        (pod->run->started_ms != UNSET && text_equal(json_text_at(seen, "reason"), "Evicted"));

    if (pod->has_succeeded)
        return;
    /* A pod that is evicted for its disk, and exits at once, can show no trace of that. */
    if (has_exited && !evicted && pod->run->order.spec.resources.disk_bytes != UNSET &&
        !object_read_eviction(pod->object))
        return;
    if (has_exited && (deleted_ms < 0 ? !evicted : finished_ms < deleted_ms)) {
        judge_exit(pod);
        pod->has_succeeded = !pod->run->is_ending;
    } else if (pod->is_lost || text_equal(disruption, "DeletionByPodGC")) {
        end_as_lost(
            pod, word_format("The node %.80s stopped answering.", json_text_at(seen, "node")).text);
    } else if (evicted) {
        judge_eviction(pod);
    } else if (pod->is_gone || deleted_ms >= 0) {
        end_as_lost(pod, "Its pod was deleted by somebody else.");
    } else if (pod_has_ended(seen) && pod->run->started_ms != UNSET) {
        end_as_lost(pod, "Its node has lost its container, as after a restart.");
    } else if (pod_is_over_its_disk(pod)) {
        end_for_disk(pod);
    }
}

/* The card is free for any pod then, so its sharers must leave. */
static void judge_reservations(struct pod *pod)
{
    for (size_t i = 0;
         pod->seen && !pod->is_over && i < ARRAY_LEN(pod->reservations) && pod->reservations[i];
         i++) {
        const struct object *reservation = pod->reservations[i];

        if (!object_is_alive(reservation) || pod_has_ended(reservation->seen) ||
            !strstr(json_text_at(pod->seen, "cards"), pod_cards(reservation->seen)))
            end_for(pod, "ReservationLost", true, "The pod that reserved its GPU on %s is gone.",
                    pod_member(pod)->node);
    }
}

static bool is_out_of_time(struct run *run)
{
    int64_t timeout_ms = run->order.spec.timeout_ms;

    return timeout_ms != UNSET && run->started_ms != UNSET &&
           kube_is_due(run->kube, clock_steady_ms() + run->started_ms + SECOND_MS + timeout_ms -
                                      clock_wall_ms());
}

void endings_judge(struct run *run)
{
    struct outcome outcome = outcome_abnormal(OUTCOME_EXITED, "", clock_wall_ms());
    bool all_succeeded = true;

    outcome.verdict = run->verdict;
    if (run->verdict.reason[0])
        run_end(run, run->verdict_rank, outcome);
    RUN_FOR_EACH(pod, run) {
        if (pod->on_record && !run->is_ending)
            judge_pod(pod);
        all_succeeded &= pod->has_succeeded;
    }
    RUN_FOR_EACH(pod, run)
        judge_reservations(pod);
    outcome.stopped = !all_succeeded;
    if (all_succeeded || run->stop_wanted)
        run_end(run, 0, outcome);
    if (!run->is_ending && is_out_of_time(run))
        end_for(run->pods, VERDICT_TIMEOUT, false,
                "It ran for longer than its --timeout of %s. Raise that to give it more time.",
                quantity_format_duration(run->order.spec.timeout_ms).text);
}

struct outcome endings_complete(const struct run *run)
{
    const struct pod *pod = &run->pods[run->culprit];
    struct outcome outcome = run->outcome, figures = outcome_from_json(pod->last_figures);
    int64_t finished_ms = json_int_at(pod->seen, "main.finished_ms");

    if (pod_has_started(pod->seen) && container_is(pod->seen, "main", "terminated")) {
        outcome.exit_code = json_int_at(pod->seen, "main.exit_code");
        outcome.signal =
            outcome.exit_code > SIGNAL_STATUS && outcome.exit_code < SIGNAL_STATUS + NSIG
                ? outcome.exit_code - SIGNAL_STATUS
                : UNSET;
    }
    /* Its exit can be known before the warden's word on why. */
    if (!outcome.verdict.reason[0] && !outcome.stopped)
        outcome.verdict = run->verdict;
    outcome.ended_ms =
        finished_ms > 0 && run_size(run) == 1
            ? min_i64(clock_wall_ms(),
                      max_i64(finished_ms, max_i64(run->started_ms, run->order.placed_ms)) +
                          SECOND_MS)
            : clock_wall_ms();
    outcome.host = pod->last_figures ? figures.host : pod->host;
    outcome.n_gpus = figures.n_gpus;
    memcpy(outcome.gpus, figures.gpus, sizeof(outcome.gpus));
    outcome.input_used = json_at(run->record, "input_begun");
    outcome.input_cut_off =
        outcome.input_used && !json_at(run->record, "input_ended") && !run->console;
    return outcome;
}
