#include "sched/fit.h"
#include "sched/mig.h"
#include "sched/sched.h"

/* What is left after a fraction is all that matters: the tightest fit keeps large gaps for large
 * jobs. A whole card leaves nothing, so there the smallest card wins. */
static int64_t waste_on(const struct gpu *gpu, const struct gpu_request *request)
{
    struct mig_choice instance;

    if (request->mig_profile && mig_choose(gpu->partitions, request->mig_profile, false, &instance))
        return instance.loss;
    if (gpu_request_is_whole(request))
        return gpu->usable_mib;
    return fit_free_mib(gpu) - gpu_request_mib(request, gpu->usable_mib).request;
}

static bool is_among(const size_t *places, int64_t count, size_t place)
{
    for (int64_t i = 0; i < count; i++)
        if (places[i] == place)
            return true;
    return false;
}

/* Ties go to the earliest GPU, so that replays are repeatable. */
int64_t fit_tightest(const struct node *node, const struct gpu_request *request,
                     size_t ret_places[MAX_GPUS_PER_MEMBER])
{
    int64_t total = 0;

    if (request->count > MAX_GPUS_PER_MEMBER)
        return UNSET;
    for (int64_t n_chosen = 0; n_chosen < request->count; n_chosen++) {
        int64_t least = INT64_MAX;

        for (size_t i = 0; i < node->n_gpus; i++) {
            if (is_among(ret_places, n_chosen, i) || fit_gpu(&node->gpus[i], request) != GPU_FITS)
                continue;

            int64_t waste = waste_on(&node->gpus[i], request);

            if (waste < least) {
                least = waste;
                ret_places[n_chosen] = i;
            }
        }
        if (least == INT64_MAX)
            return UNSET;
        total += least;
    }
    return total;
}

struct member fit_member(const struct node *node, const struct resources *resources,
                         const size_t *places)
{
    int64_t count = max_i64(0, resources->gpu.count);
    struct member member = {.node = xstrdup(node->name),
                            .cpu_millis = resources->cpu_millis.request,
                            .memory_bytes = resources->memory_bytes.request,
                            .disk_bytes = max_i64(0, resources->disk_bytes),
                            .extended = strv_copy(&resources->extended),
                            .gpus = xcalloc(count, sizeof(*member.gpus))};

    for (size_t i = 0; i < node->n_gpus; i++)
        if (is_among(places, count, i))
            member.gpus[member.n_gpus++] = fit_booking(&node->gpus[i], &resources->gpu);
    return member;
}

bool fit_place_on(const struct node *node, const struct resources *resources,
                  struct member *ret_member)
{
    size_t places[MAX_GPUS_PER_MEMBER];

    if (!fit_node_now(node, resources) || fit_tightest(node, &resources->gpu, places) == UNSET)
        return false;
    *ret_member = fit_member(node, resources, places);
    return true;
}

int64_t sched_smallest_cap_mib(const struct cluster *cluster, const struct gpu_request *request)
{
    int64_t smallest = INT64_MAX;

    for (size_t i = 0; i < cluster->n_nodes && request->count; i++) {
        const struct node *node = &cluster->nodes[i];

        for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++)
            if (fit_gpu(gpu, request) >= GPU_BUSY)
                smallest = min_i64(smallest, fit_booking(gpu, request).limit_mib);
    }
    return smallest == INT64_MAX ? UNSET : smallest;
}
