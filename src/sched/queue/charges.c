/* What a workload counts for, now and in the past. */
#include "sched/queue/private.h"

#include <math.h>

/* Long enough that a morning's work still counts in the afternoon, and not the week after. */
#define HALF_LIFE_MS (6 * 3600000.0)

/* A size is charged as on the smallest card that could take it, so it never comes to more. */
static int64_t largest_part(const struct cluster *cluster, const struct gpu_request *request,
                            bool with_loan)
{
    int64_t largest = 0, last_mib = 0;

    if (request->count <= 0)
        return 0;
    if (request->portion.request != UNSET)
        return request->portion.request * (ONE_GPU / PORTION_WHOLE);
    for (const struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes;
         node++) {
        for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++) {
            if (gpu->usable_mib == last_mib || fit_gpu(gpu, request) < GPU_BUSY)
                continue;

            struct booking booking = fit_booking(gpu, request);

            if (with_loan)
                booking.request_mib = booking.limit_mib;
            largest = max_i64(largest, booking_share(&booking, request));
            last_mib = gpu->usable_mib;
        }
    }
    return largest;
}

int64_t scheduler_most_gpus(const struct scheduler *scheduler, const struct gpu_request *request)
{
    struct gpu_request most = *request;

    most.portion.request = bounds_ceiling(request->portion);
    return largest_part(scheduler->cluster, &most, true) * max_i64(0, request->count);
}

struct amounts charge_of_request(const struct cluster *cluster, const struct resources *resources)
{
    struct amounts all = {0};

    amounts_add(
        &all,
        (struct amounts){{largest_part(cluster, &resources->gpu, false) * resources->gpu.count,
                          max_i64(0, resources->cpu_millis.request),
                          max_i64(0, resources->memory_bytes.request)}},
        resources_nodes(resources));
    return all;
}

struct amounts charge_of_attempt(const struct workload *workload, const struct attempt *attempt)
{
    struct amounts all = {0};

    for (const struct member *member = attempt->members;
         member < attempt->members + attempt->n_members; member++) {
        amounts_add(&all, (struct amounts){{0, member->cpu_millis, member->memory_bytes}}, 1);
        for (size_t i = 0; i < member->n_gpus; i++)
            all.of[RESOURCE_GPU] += booking_share(&member->gpus[i], &workload->spec.resources.gpu);
    }
    return all;
}

double dominant_share(struct amounts part, struct amounts whole)
{
    double largest = 0;

    FOR_EACH_RESOURCE(r)
        if (whole.of[r] > 0)
            largest = fmax(largest, (double)part.of[r] / (double)whole.of[r]);
    return largest;
}

static double fading(int64_t elapsed_ms)
{
    return elapsed_ms > 0 ? exp2(-(double)elapsed_ms / HALF_LIFE_MS) : 1;
}

void history_advance(struct history *history, int64_t now_ms)
{
    double kept = fading(now_ms - history->stamp_ms);

    history->average = history->average * kept + history->present * (1 - kept);
    history->stamp_ms = now_ms;
}

void history_add_past(struct history *history, double share, const struct attempt *attempt,
                      int64_t now_ms)
{
    int64_t ended_ms = attempt->ended_ms == UNSET ? now_ms : attempt->ended_ms;

    history_advance(history, now_ms);
    history->average +=
        share * fmax(0, fading(now_ms - ended_ms) - fading(now_ms - attempt->placed_ms));
}
