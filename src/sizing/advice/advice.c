#include "sizing/advice/advice.h"

/* A job that is short of CPU only slows down, so that needs no forecast, and few runs tell. */
#define CPU_RUNS 5
#define CPU_STEP_MILLIS 100

/* So much of a run shows how busy it keeps its GPU. */
#define TELLING_MS 60000

/* Servers that take a set part of the memory that they see: as a program, a module or an image. A
 * folder of that name, such as a conda environment, says nothing. */
static bool names_a_follower(const char *text)
{
    static const char *const names[] = {"vllm", "sglang", "text-generation-"};
    auto_strv struct strv words = strv_split(text ? text : "", " \t\n;");

    for (size_t i = 0; i < words.count; i++) {
        const char *slash = strrchr(words.items[i], '/');

        for (size_t j = 0; j < ARRAY_LEN(names); j++)
            if (text_after(slash ? slash + 1 : words.items[i], names[j]))
                return true;
    }
    return text && strstr(text, "GPU_FRACTION");
}

static void judge_following(struct advice *advice, const struct history *history,
                            const struct demand *demands)
{
    enum following seen = forecast_following(demands, history->count);
    bool named = names_a_follower(advice->spec.image);

    for (size_t i = 0; i < advice->spec.command.count; i++)
        named |= names_a_follower(advice->spec.command.items[i]);
    advice->seen_to_follow = seen == FOLLOWING_YES;
    /* So that it is not shrunk anew whenever the runs that showed it have grown old. */
    for (size_t i = 0; i < history->count && seen == FOLLOWING_UNTESTED; i++)
        advice->seen_to_follow |= history->runs[i].seen_to_follow;
    advice->follows_slice = advice->seen_to_follow || (seen == FOLLOWING_UNTESTED && named);
}

/* A part of the memory is a claim on as much of the time, so a busy job needs that part too. */
static int64_t bytes_for_time(const struct history *history)
{
    int64_t bytes = 0;

    for (const struct run *run = history->runs; run < history->runs + history->count; run++)
        if (run->gpu_measured_ms >= TELLING_MS)
            bytes =
                max_i64(bytes, history->card_mib * run->gpu_busy_ms / run->gpu_measured_ms * MIB);
    return bytes;
}

static void advise_gpu(struct advice *advice, const struct history *history,
                       const struct site *site)
{
    struct gpu_request *request = &advice->spec.resources.gpu;
    struct demand demands[HISTORY_MAX_RUNS];

    for (size_t i = 0; i < history->count; i++) {
        demands[i] = history->runs[i].gpu;
        advice->n_gpus_used = max_i64(advice->n_gpus_used, history->runs[i].n_gpus_used);
    }
    if (!request->count && history->count)
        request_copy_gpu(&advice->spec, &history->latest_gpu);
    advice->gpu = forecast_make(demands, history->count);
    if (!request->count || advice->gpu.bytes == UNSET)
        return;
    if (advice->gpu.peak_bytes == 0 && !advice->gpu.ran_out) {
        /* One that ended early may not have come to it. */
        if (advice->gpu.n_complete) {
            request_no_gpu(&advice->spec);
            advice->gpu_bytes = 0;
        }
        return;
    }
    judge_following(advice, history, demands);
    if (advice->follows_slice && !advice->gpu.ran_out)
        return;
    advice->sized_by_time = bytes_for_time(history) > advice->gpu.bytes;
    advice->gpu_bytes =
        request_gpu_bytes(&advice->spec, max_i64(advice->gpu.bytes, bytes_for_time(history)), site);
    /* More GPUs than it had last time are a change of plan, of which its past says nothing. */
    if (advice->gpu.n_complete && request->count <= history->latest_gpu.count)
        request->count = min_i64(request->count, max_i64(1, advice->n_gpus_used));
}

static void advise_memory(struct advice *advice, const struct history *history,
                          const struct site *site)
{
    struct demand demands[HISTORY_MAX_RUNS];

    for (size_t i = 0; i < history->count; i++)
        demands[i] = history->runs[i].memory;
    advice->memory = forecast_make(demands, history->count);
    if (advice->memory.bytes != UNSET)
        advice->memory_bytes = request_memory_bytes(&advice->spec, advice->memory.bytes, site);
}

static void advise_cpu(struct advice *advice, const struct history *history,
                       const struct site *site)
{
    struct bounds *cpu = &advice->spec.resources.cpu_millis;
    int64_t asked_millis = cpu->request;

    for (size_t i = 0; i < history->count && i < CPU_RUNS; i++)
        advice->cpu_millis = max_i64(advice->cpu_millis, history->runs[i].cpu_millis);
    if (advice->cpu_millis == UNSET)
        return;
    /* Ticks make one busy thread read a little above one core. */
    cpu->request =
        max_i64(1, (advice->cpu_millis * 98 / 100 + CPU_STEP_MILLIS - 1) / CPU_STEP_MILLIS) *
        CPU_STEP_MILLIS;
    if (cpu->limit != UNSET)
        cpu->request = min_i64(cpu->request, cpu->limit);
    if (!site->admits(site->context, &advice->spec))
        cpu->request = asked_millis;
}

struct advice advice_make(const struct history *history, const struct spec *asked,
                          const struct site *site)
{
    struct advice advice = {
        .spec = spec_copy(asked), .cpu_millis = UNSET, .gpu_bytes = UNSET, .memory_bytes = UNSET};

    advise_gpu(&advice, history, site);
    advise_memory(&advice, history, site);
    advise_cpu(&advice, history, site);
    return advice;
}

bool advice_is_founded(const struct history *history)
{
    for (const struct run *run = history->runs; run < history->runs + history->count; run++)
        if (run->gpu.complete || run->memory.complete)
            return true;
    return false;
}
