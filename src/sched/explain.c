/* Why a workload waits. */
#include "model/label.h"
#include "sched/fit.h"
#include "sched/mig.h"
#include "sched/sched.h"

#include <inttypes.h>

static void explain_instance(const struct node *node, const struct gpu_request *request,
                             struct buf *message)
{
    const struct gpu *roomiest = NULL;

    for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++)
        if (fit_gpu(gpu, request) == GPU_BUSY &&
            (!roomiest || mig_free_slices(gpu->partitions) > mig_free_slices(roomiest->partitions)))
            roomiest = gpu;
    if (!roomiest)
        return;

    const struct mig_card *card = roomiest->partitions;
    int free = mig_free_slices(card),
        needed = mig_card_profile(card, request->mig_profile)->memory_slices;

    buf_printf(message, "Waiting for a %s instance: ", request->mig_profile);
    if (!card->may_configure)
        buf_printf(message, "those on GPU %d of %s are in use.", roomiest->index, node->name);
    else
        buf_printf(message, "it takes %d memory slice%s, and GPU %d of %s has %d free%s.", needed,
                   plural(needed), roomiest->index, node->name, free,
                   free >= needed ? ", but fragmented so that none can start there" : "");
}

static void explain_strangers(const struct node *node, const struct gpu_request *request,
                              struct buf *message)
{
    for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++) {
        if (fit_gpu(gpu, request) == GPU_BUSY && (gpu->foreign_mib || gpu->n_foreign_compute)) {
            buf_printf(message,
                       " Processes that gpuslice did not start hold %" PRId64 " MiB of GPU %d.",
                       gpu->foreign_mib, gpu->index);
            return;
        }
    }
}

static void explain_gpus(const struct node *node, const struct gpu_request *request,
                         struct buf *message)
{
    int64_t able = fit_count(node, request, GPU_BUSY), free = fit_count(node, request, GPU_FITS);
    const struct gpu *roomiest = NULL;

    if (gpu_request_is_whole(request)) {
        buf_printf(message,
                   "Waiting for %" PRId64 " whole %s%s: %s has %" PRId64 " of %" PRId64 " free.",
                   request->count, request->model ? request->model : "GPU", plural(request->count),
                   node->name, free, able);
        return;
    }
    for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++)
        if (fit_gpu(gpu, request) == GPU_BUSY &&
            (!roomiest || fit_free_mib(gpu) > fit_free_mib(roomiest)))
            roomiest = gpu;
    if (!roomiest)
        return;
    buf_printf(message, "Waiting for %" PRId64 " MiB of GPU memory",
               gpu_request_mib(request, roomiest->usable_mib).request);
    if (request->count > 1)
        buf_printf(message, " on each of %" PRId64 " GPUs, and %" PRId64 " ha%s that",
                   request->count, free, free == 1 ? "s" : "ve");
    buf_printf(message,
               ": GPU %d of %s has %" PRId64 " of %" PRId64 " MiB free, with %d workload%s on it.",
               roomiest->index, node->name, fit_free_mib(roomiest), roomiest->usable_mib,
               roomiest->n_bookings, plural(roomiest->n_bookings));
}

/* Says so if the GPUs have enough between them, only not where it is needed. */
static void explain_fragments(const struct cluster *cluster, const struct resources *resources,
                              struct buf *message)
{
    const struct gpu_request *request = &resources->gpu;
    int64_t free_mib = 0, n_gpus = 0, needed_mib = INT64_MAX;

    for (const struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes;
         node++) {
        for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++) {
            if (fit_gpu(gpu, request) < GPU_BUSY || !fit_free_mib(gpu) ||
                !fit_node_allows(node, resources))
                continue;
            n_gpus++;
            free_mib += fit_free_mib(gpu);
            needed_mib = min_i64(needed_mib, gpu_request_mib(request, gpu->usable_mib).request *
                                                 request->count * resources_nodes(resources));
        }
    }
    if (n_gpus > 1 && free_mib >= needed_mib)
        buf_printf(message,
                   " In all, %" PRId64 " MiB are free, but fragmented over %" PRId64 " GPUs.",
                   free_mib, n_gpus);
}

/* Of the nodes whose hardware would do. */
struct census {
    int64_t n_able, n_selected, n_allowed, n_free;
    const struct node *unselected, *tainted, *roomiest; /* one of each; the last has too little */
};

static const char *unmet_selector(const struct node *node, const struct resources *resources)
{
    struct error ignored;

    for (size_t i = 0; i < resources->node_selectors.count; i++)
        if (selector_match(resources->node_selectors.items[i], node->labels, &ignored) <= 0)
            return resources->node_selectors.items[i];
    return NULL;
}

static struct census take_census(const struct cluster *cluster, const struct resources *resources)
{
    struct census census = {0};
    int64_t most_gpus = -1;

    for (const struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes;
         node++) {
        if (!fit_node_ever(node, resources))
            continue;

        bool selected = !unmet_selector(node, resources),
             allowed = fit_node_allows(node, resources);

        census.n_able++;
        census.n_selected += selected;
        census.n_allowed += allowed;
        if (!allowed) {
            *(selected ? &census.tainted : &census.unselected) = node;
        } else if (fit_node_now(node, resources)) {
            census.n_free++;
        } else if (fit_count(node, &resources->gpu, GPU_FITS) > most_gpus) {
            most_gpus = fit_count(node, &resources->gpu, GPU_FITS);
            census.roomiest = node;
        }
    }
    return census;
}

static const char *explain_exclusion(const struct census *census, const struct resources *resources,
                                     struct buf *message)
{
    int64_t wanted = resources_nodes(resources);

    if (census->n_selected < wanted) {
        buf_printf(message,
                   "Waiting for %" PRId64 " node%s that its selectors match: of %" PRId64
                   " that could run it, %" PRId64 " do%s, and %s fails \"%s\".",
                   wanted, plural(wanted), census->n_able, census->n_selected,
                   census->n_selected == 1 ? "es" : "", census->unselected->name,
                   unmet_selector(census->unselected, resources));
        return "WaitingForNode";
    }

    const char *taint = fit_untolerated(census->tainted, resources, TAINT_NO_SCHEDULE);

    buf_printf(message,
               "Waiting for %" PRId64 " node%s whose taints it tolerates: of %" PRId64
               " that could run it, %" PRId64
               " will do, and %s has the taint %s. To run there, add --toleration %s.",
               wanted, plural(wanted), census->n_selected, census->n_allowed, census->tainted->name,
               taint, taint);
    return "WaitingForNode";
}

static const char *explain_node(const struct node *best, const struct resources *resources,
                                struct buf *message)
{
    const struct gpu_request *gpu = &resources->gpu;

    if (fit_count(best, gpu, GPU_FITS) < gpu->count) {
        (gpu->mig_profile ? explain_instance : explain_gpus)(best, gpu, message);
        explain_strangers(best, gpu, message);
        return "WaitingForGPU";
    }
    if (fit_is_crowded(best)) {
        buf_printf(message, "Waiting for a pod to end: %s has the %" PRId64 " that it allows.",
                   best->name, best->max_pods);
        return "WaitingForNode";
    }
    if (fit_lacking_stock(best, resources, false)) {
        buf_printf(message, "Waiting for %s: %s has too few free.",
                   fit_lacking_stock(best, resources, false), best->name);
        return "WaitingForResource";
    }
    if (resources->cpu_millis.request > fit_free_cpu(best)) {
        buf_printf(message, "Waiting for %s CPU: %s has %s of %s free.",
                   quantity_format_cpu(resources->cpu_millis.request).text, best->name,
                   quantity_format_cpu(fit_free_cpu(best)).text,
                   quantity_format_cpu(best->cpu_millis).text);
        return "WaitingForCPU";
    }
    if (resources->memory_bytes.request > fit_free_memory(best)) {
        buf_printf(message, "Waiting for %s of memory: %s has %s of %s free.",
                   quantity_approximate_bytes(resources->memory_bytes.request).text, best->name,
                   quantity_approximate_bytes(fit_free_memory(best)).text,
                   quantity_approximate_bytes(best->memory_bytes).text);
        return "WaitingForMemory";
    }
    buf_printf(message, "Waiting for %s of scratch space: %s has %s of %s free.",
               quantity_approximate_bytes(resources->disk_bytes).text, best->name,
               quantity_approximate_bytes(fit_free_disk(best)).text,
               quantity_approximate_bytes(best->disk_bytes).text);
    return "WaitingForDisk";
}

const char *sched_explain(const struct cluster *cluster, const struct resources *resources,
                          struct buf *message)
{
    struct census census = take_census(cluster, resources);
    int64_t wanted = resources_nodes(resources);

    if (census.n_able < wanted) {
        /* The hardware has changed since it was admitted. It may change back. */
        struct resources copy = *resources;
        struct error err = {0};

        sched_admit(cluster, &copy, &err);
        buf_printf(message, "Waiting for other hardware, since %s", err.message);
        return "Unschedulable";
    }
    if (census.n_allowed < wanted)
        return explain_exclusion(&census, resources, message);
    if (census.n_free >= wanted || !census.roomiest) {
        buf_puts(message, "There is room for it now.");
        return "";
    }
    if (wanted > 1)
        buf_printf(message, "It needs %" PRId64 " nodes at once, and %" PRId64 " ha%s room. ",
                   wanted, census.n_free, census.n_free == 1 ? "s" : "ve");

    const char *reason = explain_node(census.roomiest, resources, message);

    if (text_equal(reason, "WaitingForGPU") && !resources->gpu.mig_profile)
        explain_fragments(cluster, resources, message);
    return reason;
}
