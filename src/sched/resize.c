/* Changing what a running member has, where it is. */
#include "sched/fit.h"
#include "sched/sched.h"

#include <inttypes.h>

static int check_gpu(const struct gpu *gpu, const struct booking *held,
                     const struct gpu_request *request, struct error *err)
{
    enum gpu_verdict verdict = gpu ? fit_gpu(gpu, request) : GPU_UNUSABLE;

    if (verdict == GPU_OTHER_MODEL)
        return error_refuse(err, EBUSY, "it runs on GPU %d (%s), which is no %s.", held->index,
                            held->model, request->model);
    if (verdict == GPU_FITS)
        return 0;
    if (verdict == GPU_UNUSABLE)
        return error_refuse(err, EBUSY, "its GPU %d takes no such work now.", held->index);

    int64_t needed_mib = gpu_request_mib(request, gpu->usable_mib).request;

    /* Less always fits, even on a card that a stranger has crowded since. */
    if (needed_mib && needed_mib <= held->request_mib)
        return 0;
    return error_refuse(err, EBUSY,
                        "it would need %" PRId64 " MiB of GPU %d, where it has %" PRId64
                        " and %" PRId64 " more are free.",
                        needed_mib, held->index, held->request_mib,
                        max_i64(0, fit_free_mib(gpu) - held->request_mib));
}

static int check_host(const struct node *node, const struct member *member,
                      const struct resources *resources, struct error *err)
{
    if (resources->cpu_millis.request > max_i64(member->cpu_millis, fit_free_cpu(node)))
        return error_refuse(err, EBUSY, "%s has only %s CPU for it.", node->name,
                            quantity_format_cpu(fit_free_cpu(node)).text);
    if (resources->memory_bytes.request > max_i64(member->memory_bytes, fit_free_memory(node)))
        return error_refuse(err, EBUSY, "%s has only %s of memory for it.", node->name,
                            quantity_approximate_bytes(fit_free_memory(node)).text);
    return 0;
}

int sched_resize(const struct cluster *cluster, const struct member *member,
                 const struct resources *resources, struct member *ret_member, struct error *err)
{
    const struct node *node = cluster_node(cluster, member->node);
    const struct gpu_request *request = &resources->gpu;
    const char *profile = member->n_gpus ? member->gpus[0].mig_profile : "";
    auto_free struct booking *gpus = xcalloc(member->n_gpus, sizeof(*gpus));

    if (resources_nodes(resources) > 1)
        return error_refuse(err, EBUSY,
                            "a job on several nodes keeps the size that it started with.");
    if (!node)
        return error_refuse(err, EBUSY, "its node is gone.");
    if ((int64_t)member->n_gpus != request->count)
        return error_refuse(err, EBUSY, "a running job cannot go from %zu to %" PRId64 " GPU%s.",
                            member->n_gpus, request->count, plural(request->count));
    if (!text_equal(profile, request->mig_profile ? request->mig_profile : ""))
        return error_refuse(err, EBUSY, "a running job cannot change its MIG instance.");
    if (check_host(node, member, resources, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < member->n_gpus; i++) {
        const struct gpu *gpu = node_gpu(node, member->gpus[i].uuid);

        if (!*profile && check_gpu(gpu, &member->gpus[i], request, err) < 0)
            return error_result(err);
        gpus[i] = *profile ? member->gpus[i] : fit_booking(gpu, request);
    }
    *ret_member = *member;
    ret_member->node = xstrdup(member->node);
    ret_member->extended = strv_copy(&member->extended);
    ret_member->cpu_millis = resources->cpu_millis.request;
    ret_member->memory_bytes = resources->memory_bytes.request;
    ret_member->gpus = take_ptr(&gpus);
    return 0;
}
