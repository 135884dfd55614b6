#include "sizing/advice/history.h"

#include "model/amounts.h"
#include "model/outcome.h"

/* Workspaces and services never succeed. One that has run this long counts as if it had. */
#define LASTING_MS 600000

bool reason_is_gpu_shortage(const char *reason)
{
    return text_equal(reason, "GPUOutOfMemory") || text_equal(reason, VERDICT_LIMIT_EXCEEDED);
}

bool reason_is_memory_shortage(const char *reason)
{
    return text_equal(reason, VERDICT_OOM_KILLED);
}

static int64_t length_ms(const struct attempt *attempt, int64_t now_ms)
{
    return max_i64(0,
                   (attempt->ended_ms == UNSET ? now_ms : attempt->ended_ms) - attempt->started_ms);
}

/* Over a short run, the mean is all there is. */
static int64_t cpu_millis_of(const struct attempt *attempt, int64_t now_ms)
{
    const struct usage *usage = &attempt->usage;

    if (usage->cpu_busy_millis != UNSET || usage->cpu_ms == UNSET)
        return usage->cpu_busy_millis;
    return usage->cpu_ms * 1000 / max_i64(length_ms(attempt, now_ms), 1000);
}

static void add_gpus(struct run *run, const struct attempt *attempt,
                     const struct gpu_request *request, int64_t now_ms)
{
    const struct member *member = attempt->members;
    int64_t peak_mib = attempt_gpu_peak_mib(attempt), n_used = 0;

    for (const struct booking *gpu = member->gpus; gpu < member->gpus + member->n_gpus; gpu++) {
        /* A job numbers its GPUs, so one that uses the third alone still needs three. */
        if (gpu->peak_mib != 0)
            n_used = gpu - member->gpus + 1;
        run->booked_us += booking_share(gpu, request) * (int64_t)attempt->n_members / 1000 *
                          length_ms(attempt, now_ms);
    }
    run->held_ms += length_ms(attempt, now_ms) * (int64_t)attempt->n_members;
    run->n_gpus_used = max_i64(run->n_gpus_used, n_used);
    run->gpu.peak_bytes = max_i64(run->gpu.peak_bytes, peak_mib == UNSET ? UNSET : peak_mib * MIB);
    if (reason_is_gpu_shortage(attempt->reason))
        run->gpu.peak_bytes = max_i64(run->gpu.peak_bytes, attempt->usage.gpu_wanted_bytes);
    run->gpu_busy_ms += max_i64(0, attempt->usage.gpu_busy_ms);
    run->gpu_measured_ms += max_i64(0, attempt->usage.gpu_measured_ms);
}

static void add_attempt(struct run *run, const struct attempt *attempt,
                        const struct gpu_request *request, int64_t now_ms)
{
    if (attempt->members->n_gpus)
        add_gpus(run, attempt, request, now_ms);
    run->memory.peak_bytes = max_i64(run->memory.peak_bytes, attempt->usage.memory_peak_bytes);
    run->disk_bytes = max_i64(run->disk_bytes, attempt->usage.disk_peak_bytes);
    run->cpu_millis = max_i64(run->cpu_millis, cpu_millis_of(attempt, now_ms));
}

/* What its last attempt says of the workload as a whole. */
static void add_end(struct run *run, const struct workload *workload, const struct attempt *last,
                    int64_t now_ms)
{
    bool gpu_ran_out = reason_is_gpu_shortage(last->reason);
    bool memory_ran_out = reason_is_memory_shortage(last->reason);
    bool complete = workload->state == STATE_SUCCEEDED ||
                    (workload->spec.type != TYPE_TRAINING &&
                     length_ms(last, now_ms) >= LASTING_MS && !gpu_ran_out && !memory_ran_out);

    if (last->members->n_gpus)
        run->gpu.room_bytes = max_i64(run->gpu.room_bytes, last->members->gpus->limit_mib * MIB);
    run->memory.room_bytes = max_i64(run->memory.room_bytes, last->usage.memory_limit_bytes);
    run->gpu.ran_out |= gpu_ran_out;
    run->memory.ran_out |= memory_ran_out;
    run->gpu.complete = (run->gpu.complete || complete) && !run->gpu.ran_out;
    run->memory.complete = (run->memory.complete || complete) && !run->memory.ran_out;
    run->seen_to_follow |= workload->follows_slice;
}

static struct run run_new(int64_t id)
{
    const struct demand unknown = {.peak_bytes = UNSET, .room_bytes = UNSET};

    return (struct run){
        .id = id, .gpu = unknown, .memory = unknown, .cpu_millis = UNSET, .disk_bytes = UNSET};
}

static bool has_run(const struct attempt *attempt)
{
    return attempt->started_ms != UNSET && attempt->n_members;
}

bool history_add(struct history *history, const struct workload *workload, int64_t now_ms)
{
    const struct gpu_request *request = &workload->spec.resources.gpu;
    int64_t id = workload->array_index == UNSET ? workload->id : workload->parent_id;
    const struct attempt *last = NULL;

    for (size_t i = 0; i < workload->n_attempts; i++)
        last = has_run(&workload->attempts[i]) ? &workload->attempts[i] : last;
    if (!last)
        return true;
    if (!history->count) {
        history->latest_gpu = *request;
        history->latest_gpu.model = xstrdup(request->model);
        history->latest_gpu.mig_profile = xstrdup(request->mig_profile);
    }
    if (!history->count || history->runs[history->count - 1].id != id) {
        if (history->count == HISTORY_MAX_RUNS)
            return false;
        history->runs[history->count++] = run_new(id);
    }
    if (!history->card_mib && last->members->n_gpus)
        history->card_mib = last->members->gpus->usable_mib;

    struct run *run = &history->runs[history->count - 1];

    for (size_t i = 0; i < workload->n_attempts; i++)
        if (has_run(&workload->attempts[i]))
            add_attempt(run, &workload->attempts[i], request, now_ms);
    add_end(run, workload, last, now_ms);
    return true;
}

void history_clear(struct history *history)
{
    free(history->latest_gpu.model);
    free(history->latest_gpu.mig_profile);
}
