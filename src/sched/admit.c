/* What can never run, and the nearest thing that could. */
#include "model/simulation.h"
#include "sched/fit.h"
#include "sched/mig.h"
#include "sched/sched.h"

#include <inttypes.h>

#define CPU_JOB_MILLIS 1000
#define CPU_JOB_BYTES (256 * MIB)

/* The node that comes closest to having the GPUs. */
static const struct node *closest_node(const struct cluster *cluster,
                                       const struct gpu_request *request)
{
    const struct node *best = &cluster->nodes[0];

    for (const struct node *node = best + 1; node < cluster->nodes + cluster->n_nodes; node++) {
        int64_t lead = 0;

        for (int verdict = GPU_BUSY; verdict >= GPU_OTHER_MODEL && !lead; verdict--)
            lead = fit_count(node, request, verdict) - fit_count(best, request, verdict);
        if (lead > 0)
            best = node;
    }
    return best;
}

/* The largest of the GPUs with this verdict. There must be one. */
static const struct gpu *example_of(const struct node *node, const struct gpu_request *request,
                                    enum gpu_verdict verdict)
{
    const struct gpu *best = node->gpus;

    for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++)
        if (fit_gpu(gpu, request) == verdict &&
            (fit_gpu(best, request) != verdict || gpu->usable_mib > best->usable_mib))
            best = gpu;
    return best;
}

static void explain_no_gpu(const struct node *node, struct buf *why)
{
    buf_printf(why, "%s has no GPU", node->name);
    if (node->gpu_problem)
        buf_printf(why, " (%s)", node->gpu_problem);
    buf_puts(why, node->has_pods
                      ? ". See: gpuslice doctor"
                      : ". To try gpuslice on simulated ones, run: gpuslice server stop; "
                        "export " SIMULATE_ENV "=A100:2");
}

static void explain_other_model(const struct node *node, const struct gpu_request *request,
                                struct buf *why)
{
    auto_buf struct buf models = {0};

    for (size_t i = 0; i < node->n_gpus; i++) {
        bool repeated = false;

        for (size_t j = 0; j < i; j++)
            repeated |= text_equal(node->gpus[i].model, node->gpus[j].model);
        if (!repeated)
            buf_join(&models, " and ", node->gpus[i].model);
    }
    buf_printf(why, "%s has no %s, only %s.", node->name, request->model, buf_text(&models));
}

static void explain_profiles(const struct node *node, const struct gpu *gpu, struct buf *why)
{
    const struct mig_card *card = gpu->partitions;
    auto_buf struct buf possible = {0};

    if (card)
        mig_list_possible(card, &possible);
    buf_printf(why, "GPU %d of %s (%s) is in MIG mode, and offers %s.", gpu->index, node->name,
               gpu->model, possible.length ? possible.data : "no instance");
    if (card && !card->may_configure && !node->has_pods)
        buf_puts(why, " Only root can make other instances.");
}

static void explain_unusable(const struct node *node, const struct gpu_request *request,
                             struct buf *why)
{
    const struct gpu *gpu = example_of(node, request, GPU_UNUSABLE);

    if (request->mig_profile && !gpu->mig)
        buf_printf(why, "no %s of %s is in MIG mode.", request->model ? request->model : "GPU",
                   node->name);
    else if (gpu->excluded)
        buf_printf(why, "GPU %d of %s is excluded (see: gpuslice node include --help).", gpu->index,
                   node->name);
    else if (gpu->problem[0])
        buf_printf(why, "GPU %d of %s takes no work: %s.", gpu->index, node->name, gpu->problem);
    else if (gpu->mig)
        explain_profiles(node, gpu, why);
    else if (node->has_pods)
        buf_printf(why, "the GPUs of %s can only be had whole. For why, see: gpuslice doctor",
                   node->name);
    else
        buf_printf(why, "GPU %d of %s is in exclusive compute mode, so it cannot be shared.",
                   gpu->index, node->name);
}

static void explain_gpus(const struct node *node, const struct gpu_request *request,
                         struct buf *why)
{
    int64_t able = fit_count(node, request, GPU_BUSY);

    buf_printf(why, "%s can never run here: ", gpu_request_flags(request).text);
    if (node->n_gpus == 0) {
        explain_no_gpu(node, why);
    } else if (able > MAX_GPUS_PER_MEMBER) {
        buf_printf(why, "a job has at most %d GPUs on one node.", MAX_GPUS_PER_MEMBER);
    } else if (able) {
        buf_printf(why, "%s has %" PRId64 " %s%s%s.", node->name, able,
                   request->model ? request->model : "GPU", plural(able),
                   able < fit_count(node, request, GPU_UNUSABLE) ? " that could take it" : "");
    } else if (fit_count(node, request, GPU_TOO_SMALL) && request->mig_profile) {
        explain_profiles(node, example_of(node, request, GPU_TOO_SMALL), why);
    } else if (fit_count(node, request, GPU_TOO_SMALL)) {
        const struct gpu *gpu = example_of(node, request, GPU_TOO_SMALL);

        buf_printf(why, "the largest card of %s (%s) has %" PRId64 " MiB to give.", node->name,
                   gpu->model, gpu->usable_mib);
    } else if (fit_count(node, request, GPU_UNUSABLE)) {
        explain_unusable(node, request, why);
    } else {
        explain_other_model(node, request, why);
    }
}

static void explain_host(const struct node *node, const struct resources *resources,
                         struct buf *why)
{
    if (resources->cpu_millis.request > node->cpu_millis)
        buf_printf(why, "--cpu %s can never run here: %s has %s core%s.",
                   quantity_format_cpu(resources->cpu_millis.request).text, node->name,
                   quantity_format_thousandths(node->cpu_millis).text,
                   node->cpu_millis == 1000 ? "" : "s");
    else if (resources->memory_bytes.request <= node->memory_bytes)
        buf_printf(why, "--disk %s can never run here: %s has %s of scratch space.",
                   quantity_format_bytes(resources->disk_bytes).text, node->name,
                   quantity_approximate_bytes(node->disk_bytes).text);
    else
        buf_printf(why, "--memory %s can never run here: %s has %s.",
                   quantity_format_bytes(resources->memory_bytes.request).text, node->name,
                   quantity_approximate_bytes(node->memory_bytes).text);
}

/* Of the nodes that have the GPUs, the one that lacks the least CPU, and then memory. Or NULL. */
static const struct node *roomiest_node(const struct cluster *cluster,
                                        const struct resources *resources)
{
    const struct resources gpus_alone = {.gpu = resources->gpu, .extended = resources->extended};
    int64_t millis = resources->cpu_millis.request;
    const struct node *best = NULL;

    for (const struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes;
         node++) {
        int64_t lead =
            best ? min_i64(node->cpu_millis, millis) - min_i64(best->cpu_millis, millis) : 1;

        if (fit_node_ever(node, &gpus_alone) &&
            (lead > 0 || (lead == 0 && node->memory_bytes > best->memory_bytes)))
            best = node;
    }
    return best;
}

/* Lowers the count to what one node can give, unless that is none. */
static bool lower_count(const struct cluster *cluster, struct gpu_request *request)
{
    int64_t able = fit_count(closest_node(cluster, request), request, GPU_BUSY);

    if (able)
        request->count = min_i64(request->count, min_i64(able, MAX_GPUS_PER_MEMBER));
    return able;
}

/* Asks for fewer cards, or failing that for whole ones. */
static bool change_amount(const struct cluster *cluster, struct gpu_request *request)
{
    struct gpu_request whole = *request;

    whole.portion.request = PORTION_WHOLE;
    if (lower_count(cluster, request))
        return true;
    if (!lower_count(cluster, &whole))
        return false;
    *request = whole;
    return true;
}

/* "3g.40gb" gives 40G. Returns UNSET for a name without a size. */
static int64_t size_in_name(const char *profile)
{
    const char *dot = strchr(profile, '.');
    struct word size =
        word_format("%.*s", dot ? (int)strcspn(dot + 1, "+-") : 0, dot ? dot + 1 : "");
    struct error ignored;
    int64_t bytes;

    return quantity_parse_bytes(size.text, &bytes, &ignored) < 0 || !bytes ? UNSET : bytes;
}

/* Asks for the profile on offer that is nearest in size, if there is any. */
static bool change_to_profile(const struct cluster *cluster, struct gpu_request *request)
{
    struct gpu_request trial = {1, request->model, .portion = {UNSET, UNSET},
                                .memory_bytes = {UNSET, UNSET}};
    int64_t best = INT64_MAX;
    char *name = NULL;

    for (const struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes;
         node++) {
        for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++) {
            int64_t wanted = request->mig_profile
                                 ? size_in_name(request->mig_profile)
                                 : gpu_request_mib(request, gpu->usable_mib).request * MIB;

            for (size_t i = 0; gpu->partitions && i < gpu->partitions->n_profiles; i++) {
                struct mig_profile *profile = &gpu->partitions->profiles[i];
                int64_t distance =
                    llabs(profile->memory_mib * MIB - wanted) + (int64_t)strlen(profile->name);

                trial.mig_profile = profile->name;
                if (distance < best && fit_gpu(gpu, &trial) >= GPU_BUSY) {
                    best = distance;
                    name = profile->name;
                }
            }
        }
    }
    trial.mig_profile = name;
    if (name)
        *request = trial;
    return name;
}

/* Makes a shallow copy of a request into the nearest one that could run. The model goes last. */
static bool change_gpus(const struct cluster *cluster, struct gpu_request *request)
{
    if (request->mig_profile) {
        if (change_to_profile(cluster, request))
            return true;
        request->memory_bytes.request = size_in_name(take_ptr(&request->mig_profile));
        if (request->memory_bytes.request == UNSET)
            request->portion.request = PORTION_WHOLE;
    }
    if (change_amount(cluster, request) || change_to_profile(cluster, request))
        return true;
    request->model = NULL;
    if (!change_amount(cluster, request))
        return change_to_profile(cluster, request);

    const struct node *node = closest_node(cluster, request);
    enum gpu_verdict verdict = fit_count(node, request, GPU_FITS) ? GPU_FITS : GPU_BUSY;

    request->model = (char *)example_of(node, request, verdict)->model;
    return lower_count(cluster, request);
}

/* One of the extended resources, unless some node has all of them. */
static const char *stock_that_lacks(const struct cluster *cluster,
                                    const struct resources *resources)
{
    const char *lacking = NULL;

    for (size_t i = 0; i < cluster->n_nodes; i++)
        if (!(lacking = fit_lacking_stock(&cluster->nodes[i], resources, true)))
            break;
    return lacking;
}

/* Names the first thing that is lacking, and suggests every change that admission needs. */
static int refuse(const struct cluster *cluster, struct resources resources, struct error *err)
{
    const struct node *node = roomiest_node(cluster, &resources);
    auto_buf struct buf why = {0}, changes = {0};

    if (cluster->n_nodes == 0)
        return error_refuse(err, ERANGE, "nothing can run here: there are no nodes.");
    if (stock_that_lacks(cluster, &resources))
        return error_refuse(err, ERANGE,
                            "--resource %s can never run here: no node offers that many.",
                            stock_that_lacks(cluster, &resources));
    if (node) {
        explain_host(node, &resources, &why);
    } else {
        explain_gpus(closest_node(cluster, &resources.gpu), &resources.gpu, &why);
        if (!change_gpus(cluster, &resources.gpu) || !(node = roomiest_node(cluster, &resources)))
            return error_refuse(err, ERANGE, "%s", buf_text(&why));
        buf_printf(&changes, " %s", gpu_request_flags(&resources.gpu).text);
    }
    if (resources.cpu_millis.request > node->cpu_millis)
        buf_printf(&changes, " --cpu %s", quantity_format_cpu(node->cpu_millis).text);
    if (resources.memory_bytes.request > node->memory_bytes)
        buf_printf(&changes, " --memory %s", quantity_approximate_bytes(node->memory_bytes).text);
    if (resources.disk_bytes > node->disk_bytes)
        buf_printf(&changes, " --disk %s", quantity_approximate_bytes(node->disk_bytes).text);
    return error_refuse(err, ERANGE, "%s Try%s.", buf_text(&why), buf_text(&changes));
}

/* The request's share of all the node's GPUs, in millionths. */
static int64_t gpu_share(const struct node *node, const struct gpu_request *request)
{
    int64_t each = 1000000;

    for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++) {
        if (fit_gpu(gpu, request) < GPU_BUSY)
            continue;
        each =
            min_i64(each, request->portion.request != UNSET
                              ? request->portion.request * 1000
                              : fit_booking(gpu, request).request_mib * 1000000 / gpu->usable_mib);
    }
    return each * request->count / max_i64(1, (int64_t)node->n_gpus);
}

static void default_request(struct bounds *bounds, int64_t value, int64_t capacity)
{
    if (bounds->request == UNSET)
        bounds->request =
            min_i64(min_i64(value, capacity), bounds->limit == UNSET ? INT64_MAX : bounds->limit);
}

int sched_admit(const struct cluster *cluster, struct resources *resources, struct error *err)
{
    const struct node *smallest = NULL;
    int64_t n_able = 0;

    for (const struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes;
         node++) {
        if (!fit_node_ever(node, resources))
            continue;
        if (!n_able++ || node->cpu_millis < smallest->cpu_millis)
            smallest = node;
    }
    if (!smallest)
        return refuse(cluster, *resources, err);
    if (n_able < resources_nodes(resources))
        return error_refuse(err, ERANGE,
                            "--nodes %" PRId64 " can never run here: only %" PRId64
                            " node%s could take its part. Try --nodes %" PRId64 ".",
                            resources->nodes, n_able, plural(n_able), n_able);

    int64_t millis = CPU_JOB_MILLIS, bytes = CPU_JOB_BYTES;

    /* Half its share, which leaves room for jobs that state more and for those without a GPU. */
    if (resources->gpu.count) {
        int64_t share = gpu_share(smallest, &resources->gpu);

        millis = max_i64(1, smallest->cpu_millis * share / 2000000);
        bytes = max_i64(1, smallest->memory_bytes / MIB * share / 2000000) * MIB;
    }
    default_request(&resources->cpu_millis, millis, smallest->cpu_millis);
    default_request(&resources->memory_bytes, bytes, smallest->memory_bytes);
    return 0;
}
