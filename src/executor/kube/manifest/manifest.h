/* The objects that we make in a cluster, as JSON. Nothing here does any I/O. */
#pragma once

#include "executor/kube/options.h"
#include "model/workload.h"

#define LABEL_SERVER "gpuslice/server"
#define LABEL_WORKLOAD "gpuslice/workload"
#define ANNOTATION_CARDS "gpuslice/gpus"

/* The names of our containers, in pods of every kind. */
#define MAIN_CONTAINER "main"
#define INIT_CONTAINER "gpuslice"

/* What our own pods ask of a node. */
#define WARDEN_MEMORY_BYTES (64 * MIB)
#define RESERVATION_MEMORY_BYTES (16 * MIB)

/* The cluster, as far as manifests depend on it. */
struct site {
    const struct kube_options *options;
    const char *server_id;
    const json_t *nodes; /* digests by name; may be NULL */
    int64_t loan_wait_ms;
    bool has_wardens; /* none has been refused */
};

/* What one attempt is to run. */
struct order {
    int64_t id, number, array_index, placed_ms;
    char *owner, *token;
    struct spec spec;
    struct attempt attempt; /* only its members, whose node is NULL if it is not placed */
};

/* Without `placed`, an order for whichever nodes it may get. */
struct order order_of(const struct workload *workload, bool placed);
void order_clear(struct order *order);

static inline bool order_shares_gpus(const struct order *order)
{
    const struct gpu_request *gpu = &order->spec.resources.gpu;

    return gpu->count > 0 && !gpu_request_is_whole(gpu) && !gpu->mig_profile;
}

/* Whether the member's GPU memory is counted, by a preload library that an init container brings.
 */
bool order_has_ledger(const struct site *site, const struct order *order, size_t rank);

/* What is known of a pod only once others exist. Each may be NULL. */
struct whereabouts {
    const char *node;   /* of its reservations */
    const char *cards;  /* their UUIDs, joined by commas */
    const char *master; /* the address of rank 0 */
};

struct word manifest_pod_name(const struct site *site, const struct order *order, size_t rank);
json_t *manifest_pod(const struct site *site, const struct order *order, size_t rank,
                     struct whereabouts where);

/* The "requests" and "limits" that can change while it runs. */
json_t *manifest_cpu_and_memory(const struct resources *resources);

struct word manifest_service_name(const struct order *order);
json_t *manifest_service(const struct site *site, const struct order *order);

/* For one of a member's bookings. On a pool's node, `node` is where an earlier one landed, or NULL.
 */
struct word manifest_reservation_name(const struct site *site, const struct booking *booking);
json_t *manifest_reservation(const struct site *site, const struct order *order,
                             const struct member *member, const struct booking *booking,
                             const char *node);

struct word manifest_warden_name(const struct site *site, const char *node);
json_t *manifest_warden(const struct site *site, const char *node);

/* Refuses what no pod can do, or may. */
int manifest_check(const struct kube_options *options, const struct spec *spec, struct error *err);

/* All of them, with the job's token left out. */
json_t *manifest_all(const struct site *site, const struct order *order,
                     const struct whereabouts *of_each_rank);
