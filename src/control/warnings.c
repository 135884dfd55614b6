/* What is accepted, but may not be what its owner expects. */
#include "control/private.h"
#include "sched/sched.h"

#include <inttypes.h>

/* A CUDA context takes some hundreds of MiB, and counts inside the cap. */
#define SMALLEST_USEFUL_CAP_MIB 600

static void warn_of_gpus(const struct control *control, const struct spec *spec, json_t *warnings)
{
    const struct gpu_request *gpu = &spec->resources.gpu;
    int64_t cap_mib = sched_smallest_cap_mib(&control->cluster, gpu);

    if (cap_mib != UNSET && cap_mib < SMALLEST_USEFUL_CAP_MIB)
        json_array_append_new(warnings,
                              json_textf("%s can be as little as %" PRId64
                                         " MiB, and a CUDA context alone takes some hundreds.",
                                         gpu_request_flags(gpu).text, cap_mib));
    if (gpu->portion.limit > gpu->portion.request ||
        gpu->memory_bytes.limit > gpu->memory_bytes.request)
        json_array_append_new(
            warnings,
            json_textf("GPU memory above the request is a loan. If the job does not free it within "
                       "%s of being asked, %s.",
                       quantity_format_duration(control->settings.loan_grace_ms).text,
                       spec->type == TYPE_WORKSPACE ? "its GPU processes are ended"
                                                    : "it is ended and queued again"));
}

static void warn_of_preemption(const struct control *control, const struct live *live,
                               json_t *warnings)
{
    const struct spec *spec = &live->workload->spec;
    auto_buf struct buf message = {0};

    if (spec->preemptible)
        json_array_append_new(warnings,
                              json_textf("it is preemptible: when other work needs the room, it "
                                         "gets SIGTERM and %s to save its "
                                         "state, and is queued again.",
                                         quantity_format_duration(spec->grace_period_ms).text));
    else if (scheduler_explain_exposure(control->scheduler, &live->ticket, &message))
        json_array_append_new(warnings, json_text(message.data));
}

static void warn_of_endless_waits(const struct control *control, const struct workload *workload,
                                  json_t *warnings)
{
    for (size_t i = 0; i < workload->n_awaited; i++) {
        const struct live *other = live_find(control, workload->awaited[i]);

        if (other && other->workload->spec.type == TYPE_INFERENCE &&
            other->workload->spec.retries == UNSET)
            json_array_append_new(
                warnings,
                json_textf(
                    "--after waits for a job to succeed, and %s is a service, which never does.",
                    other->workload->spec.name));
    }
}

static void warn_of_shm(const struct control *control, const struct resources *resources,
                        json_t *warnings)
{
    int64_t limit = resources->memory_bytes.limit, most = 0;

    if (resources->shm_bytes == UNSET)
        return;
    for (size_t i = 0; i < control->cluster.n_nodes; i++)
        most = max_i64(most, control->cluster.nodes[i].memory_bytes);
    if (limit != UNSET && resources->shm_bytes > limit)
        json_array_append_new(
            warnings,
            json_textf("/dev/shm counts as memory, so it cannot fill beyond the limit of %s.",
                       quantity_format_bytes(limit).text));
    else if (resources->shm_bytes > most)
        json_array_append_new(
            warnings,
            json_textf("/dev/shm counts as memory, so it cannot fill beyond the machine's %s.",
                       quantity_approximate_bytes(most).text));
}

static void warn_of_idleness(const struct control *control, const struct spec *spec,
                             json_t *warnings)
{
    const struct gpu_request *gpu = &spec->resources.gpu;
    int64_t timeout_ms = alerts_idle_timeout_ms(control, spec);
    const char *flag = spec->idle_timeout_ms != UNSET         ? "--idle-timeout"
                       : spec->alert_utilization_low != UNSET ? "--alert-on-gpu-utilization-low"
                                                              : NULL;

    if (flag && !gpu->count)
        json_array_append_new(warnings, json_textf("%s has no effect without a GPU.", flag));
    else if (flag && gpu->mig_profile)
        json_array_append_new(warnings,
                              json_textf("the driver does not say how busy a MIG instance "
                                         "is, so %s sees only whether it is in use at all.",
                                         flag));
    if (gpu->count && timeout_ms != spec->idle_timeout_ms)
        json_array_append_new(warnings,
                              json_textf("the project %s suspends a job whose GPU is idle for %s.",
                                         spec->project, quantity_format_duration(timeout_ms).text));
}

json_t *control_warnings(const struct control *control, const struct live *live)
{
    const struct workload *workload = live->workload;
    json_t *warnings = json_array();

    warn_of_gpus(control, &workload->spec, warnings);
    warn_of_preemption(control, live, warnings);
    warn_of_endless_waits(control, workload, warnings);
    warn_of_shm(control, &workload->spec.resources, warnings);
    warn_of_idleness(control, &workload->spec, warnings);
    control->executor->calls->warn(control->executor, workload, warnings);
    return warnings;
}
