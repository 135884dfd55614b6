/* Advice from a name's runs, and --auto-size, which applies it. */
#include "base/clock.h"
#include "control/private.h"
#include "sched/sched.h"
#include "sizing/advice/advice.h"

#include <signal.h>
#include <stdio.h>

/* Each member of an array has to be read. */
#define MAX_WORKLOADS_READ 500

/* One shorter run that left its GPUs alone may have been a trial. */
#define TELLING_MS 5000

/* A job that falls back on the CPU would never show that it has come to want its GPU. */
#define RUNS_WITHOUT_GPU 5

static bool admits(void *context, const struct spec *spec)
{
    const struct control *control = context;
    struct spec trial = *spec;
    struct error ignored;

    return control_admit_resources(control, &trial, NULL, &ignored) == 0;
}

static struct site site_of(struct control *control)
{
    return (struct site){&control->cluster, admits, control};
}

/* A running attempt's record lacks its latest GPU peaks. */
static void catch_up(struct control *control, struct live *live)
{
    struct attempt *attempt =
        live && live->workload->state == STATE_RUNNING ? workload_attempt(live->workload) : NULL;
    struct gpu_use use;

    for (size_t i = 0; attempt && i < attempt->members->n_gpus; i++)
        if (control->executor->calls->measure(control->executor, live->workload->id, i, &use))
            attempt->members->gpus[i].peak_mib =
                max_i64(attempt->members->gpus[i].peak_mib, use.peak_mib);
    if (attempt && live->meter)
        attempt->usage.cpu_busy_millis = meter_busy_millis(live->meter);
}

/* Simulated runs say nothing of real ones. */
static int load_history(struct control *control, const struct workload *of, struct history *history,
                        struct error *err)
{
    auto_free int64_t *ids = NULL;
    size_t count = 0;
    bool wants_more = true;

    if (store_list_runs(control->store, of, MAX_WORKLOADS_READ, &ids, &count, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < count && wants_more; i++) {
        auto_workload struct workload *loaded = NULL;
        const struct workload *workload = live_or_stored(control, ids[i], &loaded, err);

        if (!workload)
            return error_result(err);
        catch_up(control, live_find(control, ids[i]));
        if (workload->simulated == of->simulated)
            wants_more = history_add(history, workload, clock_wall_ms());
    }
    return 0;
}

int control_advise(struct control *control, int64_t id, json_t **ret_advice, struct error *err)
{
    auto_workload struct workload *loaded = NULL;
    const struct workload *workload = live_or_stored(control, id, &loaded, err);
    auto_history struct history history = {0};
    struct site site = site_of(control);

    if (!workload || load_history(control, workload, &history, err) < 0)
        return error_result(err);

    auto_advice struct advice advice = advice_make(&history, &workload->spec, &site);
    auto_json json_t *grounds = advice_to_json(&advice, &history, &workload->spec, &site);

    *ret_advice = json_pack("{so so so sb}", "name", json_text(workload->series), "project",
                            json_text(workload->spec.project), "owner", json_text(workload->owner),
                            "simulated", workload->simulated);
    json_object_update(*ret_advice, grounds);
    if (control_takes_configs_only(control, &workload->spec))
        json_array_append_new(json_at(*ret_advice, "notes"),
                              json_textf("The project %s takes only configs: choose one that has "
                                         "this much, or ask for it with `gpuslice config request`.",
                                         workload->spec.project));
    return 0;
}

/* A CPU request caps nothing, and a job uses idle cores without one. So it is not raised above what
 * was stated or, since that would keep other jobs off the GPU, above the job's share of the node.
 */
static void keep_cpu_down(struct control *control, struct spec *sized, const struct spec *asked)
{
    struct resources unsized = sized->resources;
    bool is_half_share = asked->resources.cpu_millis.request == UNSET && unsized.gpu.count;
    struct error ignored;

    unsized.cpu_millis = asked->resources.cpu_millis;
    if (sched_admit(&control->cluster, &unsized, &ignored) == 0)
        sized->resources.cpu_millis.request =
            min_i64(sized->resources.cpu_millis.request,
                    unsized.cpu_millis.request * (is_half_share ? 2 : 1));
}

/* Runs that were cut short may raise a request, if that is why they were, but never lower one. */
static void keep_what_is_unproven(struct advice *advice, const struct spec *asked)
{
    struct resources *sized = &advice->spec.resources;

    if (!advice->gpu.ran_out && asked->resources.gpu.count)
        request_copy_gpu(&advice->spec, &asked->resources.gpu);
    if (!advice->memory.ran_out)
        sized->memory_bytes = asked->resources.memory_bytes;
    sized->cpu_millis = asked->resources.cpu_millis;
}

static bool may_drop_gpus(const struct history *history)
{
    int64_t held_ms = 0, n_with_gpu = 0;
    bool had_one_lately = false;

    for (size_t i = 0; i < history->count; i++) {
        bool had_one = history->runs[i].gpu.room_bytes != UNSET;

        held_ms += history->runs[i].held_ms;
        n_with_gpu += had_one;
        had_one_lately |= had_one && i < RUNS_WITHOUT_GPU;
    }
    return had_one_lately && (n_with_gpu > 1 || held_ms >= TELLING_MS);
}

static void describe_sizing(const struct advice *advice, const struct history *history,
                            const struct spec *asked, json_t *notes)
{
    auto_free char *flags = request_flags(&advice->spec.resources);
    auto_json json_t *grounds = advice_notes(advice, history, asked);

    json_array_append_new(notes, json_textf("--auto-size chose %s, from %zu run%s.", flags,
                                            history->count, plural((int64_t)history->count)));
    json_array_extend(notes, grounds);
}

int sizing_at_submit(struct control *control, struct workload *workload, bool gpu_refused,
                     json_t *notes, struct error *err)
{
    auto_history struct history history = {0};
    struct site site = site_of(control);
    struct spec *spec = &workload->spec;

    if (!spec->auto_size)
        return 0;
    workload->asked = request_to_json(spec);
    if (load_history(control, workload, &history, err) < 0)
        return error_result(err);

    if (gpu_refused)
        history.latest_gpu.count = 0;

    auto_advice struct advice advice = advice_make(&history, spec, &site);
    bool founded = advice_is_founded(&history);

    if (!founded && !advice.gpu.ran_out && !advice.memory.ran_out) {
        json_array_append_new(notes, json_text("--auto-size has no finished run of this name to go "
                                               "by, so this one gets what it asks for."));
        return 0;
    }
    if (!founded)
        keep_what_is_unproven(&advice, spec);
    if (advice.gpu_bytes == 0 && !may_drop_gpus(&history)) {
        request_copy_gpu(&advice.spec, &spec->resources.gpu);
        advice.gpu_bytes = UNSET;
    }
    keep_cpu_down(control, &advice.spec, spec);
    if (!admits(control, &advice.spec))
        return 0;
    describe_sizing(&advice, &history, spec, notes);
    workload->follows_slice = advice.seen_to_follow;
    spec_swap(spec, &advice.spec);
    return 0;
}

static struct spec asked_spec(const struct workload *workload)
{
    auto_json json_t *document = json_pack("{sO*}", "resources", workload->asked);
    struct spec asked = spec_empty();
    struct error ignored;

    spec_read(&asked, document, NULL, &ignored);
    return asked;
}

/* If doubling once was not enough, the job has changed, and its owner may have known. */
static bool grow_gpu(struct spec *spec, const struct workload *workload,
                     const struct outcome *outcome, const struct site *site)
{
    const struct booking *booking = workload_attempt(workload)->members->gpus;
    auto_spec struct spec asked = asked_spec(workload);
    struct demand demand = {.peak_bytes = outcome->verdict.peak_mib * MIB,
                            .room_bytes = booking->limit_mib * MIB};

    for (size_t i = 0; i < outcome->n_gpus; i++)
        demand.peak_bytes = max_i64(demand.peak_bytes, outcome->gpus[i].held_at_refusal_bytes +
                                                           outcome->gpus[i].refused_bytes);
    /* Within its limit, it was a loan that it could not get. */
    if (booking->request_mib < booking->limit_mib && demand.peak_bytes <= demand.room_bytes)
        demand.room_bytes = booking->request_mib * MIB;

    int64_t bytes = forecast_after_shortage(demand);

    if (workload->n_growths && asked.resources.gpu.count > 0 && !asked.resources.gpu.mig_profile)
        bytes = max_i64(bytes,
                        gpu_request_mib(&asked.resources.gpu, booking->usable_mib).request * MIB);
    return request_gpu_bytes(spec, bytes, site) > max_i64(demand.room_bytes, demand.peak_bytes - 1);
}

static bool grow_memory(struct spec *spec, const struct workload *workload, const struct site *site)
{
    struct bounds before = spec->resources.memory_bytes;
    int64_t peak_bytes = workload_attempt(workload)->usage.memory_peak_bytes;
    /* Well below its limit, it was the machine that ran out, and the request that was too low. */
    bool at_limit =
        before.limit != UNSET && (peak_bytes == UNSET || peak_bytes >= before.limit / 2);
    struct demand demand = {.peak_bytes = peak_bytes,
                            .room_bytes =
                                at_limit ? before.limit : max_i64(before.request, peak_bytes)};

    return request_memory_bytes(spec, forecast_after_shortage(demand), site) > demand.room_bytes;
}

static bool give_gpu_back(struct spec *spec, const struct workload *workload,
                          const struct site *site)
{
    auto_spec struct spec asked = asked_spec(workload);

    if (spec->resources.gpu.count >= asked.resources.gpu.count)
        return false;
    request_copy_gpu(spec, &asked.resources.gpu);
    return site->admits(site->context, spec);
}

static void give_up(struct workload *workload, const struct outcome *outcome, const char *why)
{
    outcome_apply(outcome, workload);
    replace_string(&workload->message, xasprintf("%s --auto-size %s.", workload->message, why));
}

static struct word ceiling_of(const struct spec *grown, bool of_gpu)
{
    return word_format("has reached its ceiling: no more than %s is allowed",
                       of_gpu ? gpu_request_flags(&grown->resources.gpu).text
                              : quantity_format_bytes(grown->resources.memory_bytes.request).text);
}

/* Or each of them would have to fail in turn. */
static void pass_to_siblings(struct control *control, const struct workload *member,
                             const struct spec *grown)
{
    const struct live *array = live_find(control, workload_array_id(member));
    struct members members = array ? array_members(control, array->workload) : (struct members){0};

    for (size_t i = 0; i < members.count; i++) {
        struct workload *sibling = members.first[i]->workload;
        struct resources *theirs = &sibling->spec.resources;
        const struct resources *ours = &member->spec.resources;

        if (sibling->n_attempts || sibling->state != STATE_PENDING ||
            theirs->memory_bytes.request != ours->memory_bytes.request ||
            !text_equal(gpu_request_summary(&theirs->gpu).text,
                        gpu_request_summary(&ours->gpu).text))
            continue;
        request_copy_gpu(&sibling->spec, &grown->resources.gpu);
        theirs->memory_bytes = grown->resources.memory_bytes;
        live_mark_changed(control, members.first[i]);
    }
}

bool sizing_end_attempt(struct control *control, struct workload *workload,
                        const struct outcome *outcome)
{
    /* Its project may have come to take only configs since it was accepted. */
    if (!workload->spec.auto_size || control_takes_configs_only(control, &workload->spec) ||
        workload_is_stopping(workload) || outcome->kind != OUTCOME_EXITED ||
        outcome->exit_code == 128 + SIGINT)
        return false;

    const char *reason = outcome_reason(outcome, workload);
    bool of_gpu = reason_is_gpu_shortage(reason) && workload_attempt(workload)->members->n_gpus;
    bool of_memory = reason_is_memory_shortage(reason);
    auto_spec struct spec grown = spec_copy(&workload->spec);
    struct site site = site_of(control);
    bool grew = of_gpu      ? grow_gpu(&grown, workload, outcome, &site)
                : of_memory ? grow_memory(&grown, workload, &site)
                            : text_equal(reason, "Error") && give_gpu_back(&grown, workload, &site);

    if (!grew || !admits(control, &grown)) {
        if (of_gpu || of_memory)
            give_up(workload, outcome, ceiling_of(&grown, of_gpu).text);
        return of_gpu || of_memory;
    }
    if (outcome->input_used) {
        give_up(workload, outcome, "does not try again, since the job's piped input is used up");
        return true;
    }

    auto_free char *flags = request_flags(&grown.resources);
    struct outcome again = *outcome;

    again.verdict.requeues = true;
    snprintf(again.verdict.reason, sizeof(again.verdict.reason), "%s", reason);
    snprintf(again.verdict.message, sizeof(again.verdict.message),
             "It %s, so --auto-size queued it again with %s.",
             of_gpu      ? "ran out of GPU memory"
             : of_memory ? "ran out of host memory"
                         : "failed with fewer GPUs than it asked for",
             flags);
    outcome_apply(&again, workload);
    workload->n_growths += of_gpu;
    pass_to_siblings(control, workload, &grown);
    spec_swap(&workload->spec, &grown);
    return true;
}
