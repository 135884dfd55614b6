/* Changing what a running pod has. The cluster answers later, so all that it is known to refuse is
 * refused here. */
#include "executor/kube/private.h"

#define RESIZE_MINOR_VERSION 33
#define LOWER_LIMIT_MINOR_VERSION 34

static bool same_bounds(struct bounds a, struct bounds b)
{
    return a.request == b.request && a.limit == b.limit;
}

static bool same_list(const struct strv *a, const struct strv *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (!strv_contains(b, a->items[i]))
            return false;
    return a->count == b->count;
}

static bool is_guaranteed(const struct resources *resources)
{
    return resources->cpu_millis.request == resources->cpu_millis.limit &&
           resources->memory_bytes.request == resources->memory_bytes.limit;
}

static int check_host(const struct pod *pod, const struct resources *now,
                      const struct resources *wanted, struct error *err)
{
    const struct kube *kube = pod->run->kube;
    int64_t limit = wanted->memory_bytes.limit;
    bool lowers_limit =
        limit != UNSET && (now->memory_bytes.limit == UNSET || limit < now->memory_bytes.limit);

    if (same_bounds(now->cpu_millis, wanted->cpu_millis) &&
        same_bounds(now->memory_bytes, wanted->memory_bytes))
        return 0;
    if (kube->minor_version < (lowers_limit ? LOWER_LIMIT_MINOR_VERSION : RESIZE_MINOR_VERSION))
        return error_refuse(err, EBUSY, "that takes Kubernetes 1.%d, and this is %s.",
                            lowers_limit ? LOWER_LIMIT_MINOR_VERSION : RESIZE_MINOR_VERSION,
                            kube->version);
    /* An init container of ours keeps a pod Burstable whatever the job has. */
    if (!json_is_object(json_at(pod->seen, "init")) && is_guaranteed(now) != is_guaranteed(wanted))
        return error_refuse(err, EBUSY,
                            "in Kubernetes, a pod whose requests all equal its limits has to keep "
                            "them so, and no other pod may come to that.");
    if (lowers_limit && pod->host.memory_bytes > limit)
        return error_refuse(err, EBUSY, "it uses %s of memory, more than the new limit.",
                            quantity_approximate_bytes(pod->host.memory_bytes).text);
    return 0;
}

static int check_gpus(const struct pod *pod, const struct member *wanted, struct error *err)
{
    for (size_t i = 0; i < wanted->n_gpus; i++) {
        const struct booking *now = &pod_member(pod)->gpus[i], *next = &wanted->gpus[i];

        if (now->whole != next->whole)
            return error_refuse(err, EBUSY, "a pod cannot go between a whole GPU and a fraction.");
        if ((now->request_mib != next->request_mib || now->limit_mib != next->limit_mib) &&
            pod->on_record && !post_is_linked(pod))
            return error_refuse(err, EBUSY,
                                "the warden of its node does not answer (see: gpuslice doctor).");
        if (next->limit_mib < now->limit_mib && i < pod->n_readings &&
            pod->readings[i].used_mib > next->limit_mib)
            return error_refuse(err, EBUSY,
                                "it holds %" PRId64
                                " MiB of GPU %d, more than the new limit of %" PRId64 " MiB.",
                                pod->readings[i].used_mib, next->index, next->limit_mib);
    }
    return 0;
}

int kube_resize(struct executor *executor, const struct workload *workload, struct error *err)
{
    struct run *run = run_find(kube_of(executor), workload->id);
    const struct resources *wanted = &workload->spec.resources;

    if (!run)
        return 0;
    if (!same_list(&run->order.spec.resources.extended, &wanted->extended))
        return error_refuse(err, EBUSY, "a pod keeps the devices that it started with.");
    if (check_host(run->pods, &run->order.spec.resources, wanted, err) < 0 ||
        check_gpus(run->pods, workload_attempt(workload)->members, err) < 0)
        return error_result(err);
    order_clear(&run->order);
    run->order = order_of(workload, true);
    run->pods->resize_due = run->pods->tell_due = true;
    kube_advance_soon(run->kube);
    return 0;
}

static void on_resized(void *context, const struct kube_answer *answer)
{
    struct object *object = context;
    const struct executor_events *events = &object->kube->events;
    struct run *run;

    LIST_FOREACH(run, &object->kube->runs, link) {
        if (run->pods->object != object || kube_succeeded(answer) ||
            answer->status == KUBE_NOT_FOUND)
            continue;

        auto_json json_t *alerts = json_pack(
            "[{ss so ss sI}]", "kind", "ResizeRefused", "message",
            json_textf("Its pod keeps its CPU and memory until the next attempt: %s",
                       answer->problem),
            "at", clock_format(clock_wall_ms()).text, "attempt", (json_int_t)run->order.number);

        events->alerts(events->context, run->order.id, alerts);
    }
    object_note_answer(object, answer);
}

void resize_if_due(struct pod *pod)
{
    if (!pod->resize_due || !pod->seen || pod->is_over || json_flag_at(pod->seen, "gated") ||
        !object_is_idle(pod->object))
        return;

    auto_json json_t *wanted = manifest_cpu_and_memory(&pod->run->order.spec.resources),
                     *stated = digest_resources(wanted);
    /* The namespace may have added limits that we do not state. */
    auto_json json_t *after = json_deep_copy(json_at(pod->seen, "resources"));

    json_object_update_recursive(after, stated);
    pod->resize_due = false;
    if (!json_equal(after, json_at(pod->seen, "resources")))
        object_patch(pod->object, "/resize",
                     json_pack("{s{s[{ss sO}]}}", "spec", "containers", "name", MAIN_CONTAINER,
                               "resources", wanted),
                     on_resized);
}
