/* The nodes, as the scheduler is to see them: what they offer, less what other people's pods hold.
 */
#include "executor/kube/cards.h"
#include "executor/kube/private.h"
#include "model/label.h"

/* A report rebuilds the scheduler's view, so on a large and busy cluster they are spaced out to
 * take no more than this part of the time. */
#define PAUSE_FACTOR 20

#define NOT_READY_TAINT "node.kubernetes.io/not-ready:NoSchedule"
#define CORDON_TAINT "node.kubernetes.io/unschedulable:NoSchedule"

bool inventory_includes(const struct kube *kube, const json_t *node)
{
    return kube_labels_match(json_at(node, "labels"),
                             json_at(kube->options.pod_template, "spec.nodeSelector"));
}

const struct pool *inventory_pool_of(const struct kube *kube, const json_t *node)
{
    for (size_t i = 0; i < kube->options.n_pools; i++)
        if (kube_labels_match(json_at(node, "labels"), kube->options.pools[i].labels))
            return &kube->options.pools[i];
    return NULL;
}

/* Those that every pod has, by the admin's template. */
static struct strv common_tolerations(const struct kube *kube)
{
    struct strv list = {0};
    const json_t *each;
    size_t i;

    json_array_foreach(json_at(kube->options.pod_template, "spec.tolerations"), i, each) {
        bool any_value = text_equal(json_text_at(each, "operator"), "Exists");

        strv_take(&list, xasprintf("%s%s%s:%s",
                                   *json_text_at(each, "key") ? json_text_at(each, "key") : "*",
                                   any_value ? "" : "=", json_text_at(each, "value"),
                                   json_text_at(each, "effect")));
    }
    return list;
}

static void add_taints(struct node *node, const json_t *digest, const struct strv *tolerated)
{
    const json_t *taint;
    size_t i;

    json_array_foreach(json_at(digest, "taints"), i, taint)
        if (taint_untolerated(&(struct strv){(char *[]){(char *)json_string_value(taint)}, 1},
                              tolerated, TAINT_PREFER_NO_SCHEDULE))
            strv_add(&node->taints, json_string_value(taint));
    /* A controller adds these too, but only a while later. */
    if (!json_flag_at(digest, "ready") && !strv_contains(&node->taints, NOT_READY_TAINT))
        strv_add(&node->taints, NOT_READY_TAINT);
    if (json_flag_at(digest, "cordoned") && !strv_contains(&node->taints, CORDON_TAINT))
        strv_add(&node->taints, CORDON_TAINT);
}

static void add_stocks(struct node *node, const json_t *offers)
{
    const char *name;
    json_t *count;

    json_object_foreach((json_t *)offers, name, count) {
        if (!strchr(name, '/') || text_equal(name, GPU_RESOURCE) ||
            text_after(name, MIG_RESOURCE_PREFIX) || !extended_parse(name).count)
            continue;
        node->stocks = xreallocarray(node->stocks, node->n_stocks + 1, sizeof(*node->stocks));
        node->stocks[node->n_stocks] = (struct stock){extended_parse(name)};
        node->stocks[node->n_stocks++].has.count = json_integer_value(count);
    }
}

static struct node node_of(const struct kube *kube, char *taken_name, const json_t *digest,
                           const struct strv *tolerated)
{
    const json_t *offers = json_at(digest, "offers");
    struct node node = {.name = taken_name,
                        .has_pods = true,
                        .labels = json_incref(json_at(digest, "labels")),
                        .cpu_millis = max_i64(0, json_int_at(offers, "cpu")),
                        .memory_bytes = max_i64(0, json_int_at(offers, "memory")),
                        .disk_bytes = max_i64(0, json_int_at(offers, "ephemeral-storage")),
                        .max_pods = max_i64(0, json_int_at(offers, "pods"))};

    add_taints(&node, digest, tolerated);
    add_stocks(&node, offers);
    cards_of_node(&node, digest, kube->options.image);
    /* Room for our own pods. */
    if (kube->options.image) {
        node.memory_bytes = max_i64(0, node.memory_bytes - WARDEN_MEMORY_BYTES -
                                           (int64_t)node.n_gpus * RESERVATION_MEMORY_BYTES);
        node.n_pods = 1 + (int64_t)node.n_gpus;
    }
    return node;
}

/* `aliases` gets the pool's node that each of its real ones counts as: from the last, since
 * placement begins with the first. */
static struct cluster list_nodes(const struct kube *kube, json_t *aliases)
{
    auto_strv struct strv tolerated = common_tolerations(kube);
    auto_free int64_t *n_real = xcalloc(kube->options.n_pools + 1, sizeof(*n_real));
    size_t most = json_object_size(kube->nodes.objects);
    const char *name;
    json_t *digest;

    for (size_t i = 0; i < kube->options.n_pools; i++)
        most += kube->options.pools[i].max_nodes;

    struct cluster cluster = {xcalloc(most + 1, sizeof(*cluster.nodes))};

    json_object_foreach(kube->nodes.objects, name, digest) {
        const struct pool *pool = inventory_pool_of(kube, digest);
        auto_free char *alias =
            pool ? pool_node_name(pool, pool->max_nodes - n_real[pool - kube->options.pools]++)
                 : NULL;

        if (alias)
            json_object_set_new(aliases, name, json_string(alias));
        else if (inventory_includes(kube, digest))
            cluster.nodes[cluster.n_nodes++] = node_of(kube, xstrdup(name), digest, &tolerated);
    }
    for (const struct pool *pool = kube->options.pools;
         pool < kube->options.pools + kube->options.n_pools; pool++) {
        for (int64_t number = 1; number <= pool->max_nodes; number++) {
            cluster.nodes[cluster.n_nodes] =
                node_of(kube, pool_node_name(pool, number), pool->node, &tolerated);
            cluster.nodes[cluster.n_nodes++].autoscaled = true;
        }
    }
    return cluster;
}

static int compare_nodes(const void *a, const void *b)
{
    const struct node *first = a, *second = b;

    /* What is there already is used before more is made. */
    return first->autoscaled != second->autoscaled ? first->autoscaled - second->autoscaled
                                                   : strverscmp(first->name, second->name);
}

/* What a DaemonSet holds never comes free, so a job that needs it is refused rather than left
 * waiting. */
static void count_amount(int64_t *total, int64_t *booked, int64_t amount, bool is_daemon)
{
    if (is_daemon)
        *total = max_i64(0, *total - max_i64(0, amount));
    else
        *booked = min_i64(QUANTITY_MAX_BYTES, *booked + max_i64(0, amount));
}

static void count_foreign_pod(struct node *node, const json_t *node_digest, const char *key,
                              const json_t *pod)
{
    json_t *requests = json_at(pod, "requests"), *amount;
    bool is_daemon = json_flag_at(pod, "daemon");
    const char *resource;

    /* A pool's size is stated without them. */
    if (is_daemon && node->autoscaled)
        return;
    node->n_pods++;
    count_amount(&node->cpu_millis, &node->booked_cpu_millis, json_int_at(requests, "cpu"),
                 is_daemon);
    count_amount(&node->memory_bytes, &node->booked_memory_bytes, json_int_at(requests, "memory"),
                 is_daemon);
    count_amount(&node->disk_bytes, &node->booked_disk_bytes,
                 json_int_at(requests, "ephemeral-storage"), is_daemon);
    json_object_foreach(requests, resource, amount) {
        struct stock *stock = node_stock(node, resource);

        if (stock)
            stock->booked += json_integer_value(amount);
        cards_give_away(node, node_digest, resource, json_integer_value(amount), key);
    }
}

static void count_foreign_pods(const struct kube *kube, struct cluster *cluster,
                               const json_t *aliases)
{
    const char *key;
    json_t *pod;

    json_object_foreach(kube->pods.objects, key, pod) {
        const char *name = json_text_at(pod, "node"),
                   *alias = json_string_value(json_object_get(aliases, name));
        struct node *node =
            json_at(pod, "requests") ? cluster_node(cluster, alias ? alias : name) : NULL;

        if (node)
            count_foreign_pod(node, json_object_get(kube->nodes.objects, name), key, pod);
    }
    for (struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes; node++)
        cards_withhold_unhealthy(node, json_object_get(kube->nodes.objects, node->name));
}

/* A card's figures are the sum of its jobs', and unknown if any of those is. */
static void add_figures(struct cluster *cluster, const struct pod *pod)
{
    const struct member *member = pod_member(pod);
    const struct node *node = cluster_node(cluster, member->node);

    for (size_t i = 0; node && i < member->n_gpus; i++) {
        struct gpu *gpu = node_gpu(node, member->gpus[i].uuid);
        const struct gpu_reading *reading = i < pod->n_readings ? &pod->readings[i] : NULL;

        if (!gpu || !container_is(pod->seen, "main", "running"))
            continue;
        gpu->used_mib = !reading || reading->used_mib == UNSET || gpu->used_mib == UNSET
                            ? UNSET
                            : gpu->used_mib + reading->used_mib;
        if (reading && reading->utilization != UNSET)
            gpu->utilization = min_i64(100, max_i64(0, gpu->utilization) + reading->utilization);
        if (reading && !member->gpus[i].whole)
            gpu->lent_mib += max_i64(0, reading->used_mib - member->gpus[i].request_mib);
    }
}

void inventory_report(struct kube *kube)
{
    int64_t began_ms = clock_steady_ms();
    auto_json json_t *aliases = json_object();
    struct cluster cluster = list_nodes(kube, aliases);
    const struct run *run;

    qsort(cluster.nodes, cluster.n_nodes, sizeof(*cluster.nodes), compare_nodes);
    cluster_touch(&cluster);
    /* For a moment, so that other pods are given the places that we have not taken. */
    LIST_FOREACH(run, &kube->runs, link)
        cluster_book(&cluster, &run->order.attempt);
    count_foreign_pods(kube, &cluster, aliases);
    LIST_FOREACH(run, &kube->runs, link) {
        cluster_release(&cluster, &run->order.attempt);
        RUN_FOR_EACH(pod, run)
            add_figures(&cluster, pod);
    }
    event_del(kube->inventory_event);
    kube->figures_changed = false;
    kube->events.nodes(kube->events.context, cluster);
    kube->inventory_ms = clock_steady_ms();
    kube->inventory_pause_ms = (kube->inventory_ms - began_ms) * PAUSE_FACTOR;
}

void inventory_report_soon(struct kube *kube)
{
    if (kube->is_filled && !evtimer_pending(kube->inventory_event, NULL))
        timer_set_ms(kube->inventory_event,
                     kube->inventory_ms + kube->inventory_pause_ms - clock_steady_ms());
}
