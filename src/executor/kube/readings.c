/* What the agents say. Of a gang, the core hears only of rank 0. */
#include "executor/kube/private.h"

/* Two ranks can land on one node of a pool. */
#define RANK_SHIFT 40

int64_t readings_key(const struct pod *pod)
{
    return pod->run->order.id + ((int64_t)pod->rank << RANK_SHIFT);
}

static struct pod *pod_meant(const struct kube *kube, const char *node, const json_t *message)
{
    int64_t key = max_i64(0, json_int_at(message, "pod"));
    struct run *run = run_find(kube, key & ((1LL << RANK_SHIFT) - 1));
    size_t rank = key >> RANK_SHIFT;

    if (!run || rank >= run_size(run) || run->order.number != json_int_at(message, "attempt"))
        return NULL;
    return text_equal(json_text_at(run->pods[rank].seen, "node"), node) ? &run->pods[rank] : NULL;
}

static int64_t figure(const json_t *figures, size_t index)
{
    return max_i64(UNSET, min_i64(json_integer_value(json_array_get(figures, index)), INT32_MAX));
}

static void take_gpus(struct pod *pod, const json_t *gpus)
{
    struct kube *kube = pod->run->kube;

    pod->n_readings = min_i64(json_array_size(gpus), (int64_t)pod_member(pod)->n_gpus);
    for (size_t i = 0; i < pod->n_readings; i++) {
        const json_t *figures = json_array_get(gpus, i);

        pod->readings[i] =
            (struct gpu_reading){figure(figures, 0), figure(figures, 1), figure(figures, 2)};
    }
    kube->figures_changed = true;
    if (!pod->rank)
        kube->events.gpus_used(kube->events.context, pod->run->order.id, pod->readings,
                               pod->n_readings);
}

static void take_notes(struct pod *pod, const json_t *notes)
{
    struct run *run = pod->run;
    struct verdict verdict = {0};
    auto_json json_t *alerts = attempt_alerts(notes, run->order.number, &verdict);

    if (verdict.reason[0] && !run->verdict.reason[0]) {
        run->verdict = verdict;
        run->verdict_rank = pod->rank;
        kube_advance_soon(run->kube);
    }
    run->kube->events.alerts(run->kube->events.context, run->order.id, alerts);
}

static void take_warden_news(struct kube *kube, const char *node, const json_t *news)
{
    const char *problem =
        json_flag_at(news, "pids_unknown")
            ? "NVML's pids are not the node's, so a job that escapes its cap is not stopped"
            : json_text_at(news, "problem");

    replace_string(&kube->warden_problem, *problem ? xasprintf("On %s: %s", node, problem) : NULL);
}

void readings_take_message(struct kube *kube, const char *node, const json_t *message)
{
    struct pod *pod = pod_meant(kube, node, message);

    if (json_at(message, "problem"))
        take_warden_news(kube, node, message);
    if (!pod)
        return;
    if (json_at(message, "gpus"))
        take_gpus(pod, json_at(message, "gpus"));
    if (json_at(message, "notes"))
        take_notes(pod, json_at(message, "notes"));
    if (json_at(message, "host")) {
        pod->host = host_reading_from_json(json_at(message, "host"));
        if (pod_is_over_its_disk(pod))
            kube_advance_soon(kube);
        if (!pod->rank)
            kube->events.host_used(kube->events.context, pod->run->order.id, &pod->host);
    }
    if (json_at(message, "outcome") && !pod->last_figures) {
        pod->last_figures = json_incref(json_at(message, "outcome"));
        kube_advance_soon(kube);
    }
}

bool kube_measure(struct executor *executor, int64_t id, size_t gpu, struct gpu_use *ret_use)
{
    const struct run *run = run_find(kube_of(executor), id);
    size_t n_each = run ? run->order.attempt.members->n_gpus : 0;
    const struct pod *pod =
        n_each && gpu / n_each < run_size(run) ? &run->pods[gpu / n_each] : NULL;

    if (!pod || !post_is_linked(pod) || gpu % n_each >= pod->n_readings)
        return false;
    *ret_use = (struct gpu_use){pod->readings[gpu % n_each].used_mib,
                                pod->readings[gpu % n_each].peak_mib};
    return true;
}
