/* The doctor's checks of a cluster's nodes and of the settings. */
#include "executor/kube/cards.h"
#include "executor/kube/private.h"
#include "model/check.h"

#define MOST_NAMED 5

/* The nodes of which something is true. */
struct roll {
    int64_t count;
    struct buf names;
};

#define auto_roll __attribute__((cleanup(roll_clear)))

static void roll_clear(struct roll *roll)
{
    buf_clear(&roll->names);
}

static void roll_add(struct roll *roll, bool is_true, const char *name)
{
    if (is_true && ++roll->count <= MOST_NAMED + 1)
        buf_join(&roll->names, ", ", roll->count > MOST_NAMED ? "..." : name);
}

static void check_nodes(const struct kube *kube, const struct cluster *cluster, json_t *checks)
{
    auto_roll struct roll unready = {0};
    int64_t n_real = 0;

    for (const struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes;
         node++) {
        n_real += !node->autoscaled;
        roll_add(&unready,
                 !node->autoscaled &&
                     !json_flag_at(json_object_get(kube->nodes.objects, node->name), "ready"),
                 node->name);
    }
    if (!cluster->n_nodes)
        check_add(checks, "Nodes", "failed", "none%s",
                  json_object_size(kube->nodes.objects)
                      ? " has the labels of the pod template's nodeSelector"
                      : "");
    else if (unready.count)
        check_add(checks, "Nodes", "warning", "%" PRId64 " of %" PRId64 " not ready: %s",
                  unready.count, n_real, unready.names.data);
    else
        check_add(checks, "Nodes", "ok", "%" PRId64 " ready%s", n_real,
                  kube->options.n_pools ? word_format(", and up to %" PRId64 " in autoscaled pools",
                                                      (int64_t)cluster->n_nodes - n_real)
                                              .text
                                        : "");
}

/* By the labels of NVIDIA's operator, of node feature discovery, or of a cloud. */
static bool should_have_gpus(const struct node *node)
{
    static const char *const keys[] = {
        PRODUCT_LABEL, "nvidia.com/gpu.present", "feature.node.kubernetes.io/pci-10de.present",
        "feature.node.kubernetes.io/pci-0302_10de.present", "cloud.google.com/gke-accelerator"};

    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (json_object_get(node->labels, keys[i]))
            return true;
    return false;
}

static void check_plugin(const struct cluster *cluster, json_t *checks)
{
    auto_roll struct roll lacking = {0};
    int64_t n_gpus = 0, n_nodes = 0;

    for (const struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes;
         node++) {
        size_t n_offered = 0;

        for (size_t i = 0; i < node->n_gpus; i++)
            n_offered += !node->gpus[i].problem[0];
        roll_add(&lacking, n_offered < node->n_gpus || (!n_offered && should_have_gpus(node)),
                 node->name);
        n_gpus += (int64_t)n_offered;
        n_nodes += n_offered > 0;
    }
    if (lacking.count)
        check_add(checks, "Device plugin", "failed",
                  "does not offer all the GPUs of %s as " GPU_RESOURCE
                  ". See whether NVIDIA's device plugin runs there, and what its log says.",
                  lacking.names.data);
    else if (!n_gpus)
        check_add(checks, "Device plugin", "warning",
                  "no node offers " GPU_RESOURCE
                  ", so only CPU jobs run. Install NVIDIA's GPU Operator, or its device plugin.");
    else
        check_add(checks, "Device plugin", "ok", "offers %" PRId64 " %sGPU%s on %" PRId64 " node%s",
                  n_gpus, cluster_is_simulated(cluster) ? "simulated " : "", plural(n_gpus),
                  n_nodes, plural(n_nodes));
}

static void check_labels(const struct kube *kube, const struct cluster *cluster, json_t *checks)
{
    auto_roll struct roll unshared = {0};
    const char *why = NULL;
    bool any_gpus = false;

    for (const struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes;
         node++) {
        const char *obstacle =
            node->n_gpus && !node->autoscaled
                ? cards_obstacle(json_object_get(kube->nodes.objects, node->name))
                : NULL;

        any_gpus |= node->n_gpus > 0;
        why = why ? why : obstacle;
        roll_add(&unshared, obstacle && obstacle == why, node->name);
    }
    if (why)
        check_add(checks, "GPU labels", "warning",
                  "the GPUs of %s are only given whole, since %s. Fractions need GPU Feature "
                  "Discovery's " PRODUCT_LABEL " and " MEMORY_LABEL
                  ", and a plugin that does not share.",
                  unshared.names.data, why);
    else if (any_gpus)
        check_add(checks, "GPU labels", "ok", "say the model and memory of every GPU");
}

static void check_settings(const struct kube *kube, json_t *checks)
{
    const struct kube_options *options = &kube->options;

    if (!options->image)
        check_add(checks, "Fractions", "warning",
                  "GPUs are only given whole, and nothing is measured. For both, start the "
                  "server with --image, and an image of gpuslice that the nodes can pull.");
    else
        check_add(checks, "Fractions", "ok", "reserved and capped with %s", options->image);
    if (kube->warden_problem)
        check_add(checks, "Warden", "warning", "%s", kube->warden_problem);
    if (options->server_url)
        check_add(checks, "Pipelines", "ok", "tasks call the server at %s", options->server_url);
    else
        check_add(checks, "Pipelines", "warning",
                  "pods cannot call the server. Start it with --listen, and set server_url.");
}

void kube_examine(struct executor *executor, const struct cluster *cluster, json_t *checks)
{
    struct kube *kube = kube_of(executor);

    if (kube->client.trouble[0]) {
        check_add(checks, "Cluster", "failed",
                  "%s. Jobs go on, and nothing starts or stops meanwhile.", kube->client.trouble);
    } else {
        check_add(checks, "Cluster", "ok", "Kubernetes %s at %s", kube->version,
                  kube->client.credentials.server);
        rights_examine(kube, checks);
    }
    check_nodes(kube, cluster, checks);
    check_plugin(cluster, checks);
    check_labels(kube, cluster, checks);
    check_settings(kube, checks);
}
