/* Whether one GPU or node can take a request. Private to the scheduler. */
#pragma once

#include "model/cluster.h"
#include "model/label.h"

/* Each verdict implies that the tests before it were passed. */
enum gpu_verdict {
    GPU_OTHER_MODEL,
    GPU_UNUSABLE,  /* out of service, or its mode rules this kind of request out */
    GPU_TOO_SMALL, /* or it could never give the MIG profile */
    GPU_BUSY,
    GPU_FITS,
};

enum gpu_verdict fit_gpu(const struct gpu *gpu, const struct gpu_request *request);

bool fit_same_model(const struct gpu *a, const struct gpu *b);

/* What the request would get there. The GPU must be at least GPU_BUSY for it. */
struct booking fit_booking(const struct gpu *gpu, const struct gpu_request *request);

/* The node's GPUs whose verdict is at least `verdict`. */
int64_t fit_count(const struct node *node, const struct gpu_request *request,
                  enum gpu_verdict verdict);

/* Whether the node would take the request if nothing were booked. */
bool fit_node_ever(const struct node *node, const struct resources *resources);

/* Whether it would now. Neither of the two looks at labels or taints. */
bool fit_node_now(const struct node *node, const struct resources *resources);

/* Whether its labels meet the selectors, and no taint keeps the request out. */
bool fit_node_allows(const struct node *node, const struct resources *resources);

/* If it would now, gives a member on the GPUs that the request fills best. */
bool fit_place_on(const struct node *node, const struct resources *resources,
                  struct member *ret_member);

/* The places of those GPUs in the node's list. Returns how much they would leave over or, for MIG,
 * rule out: UNSET if there are too few. */
int64_t fit_tightest(const struct node *node, const struct gpu_request *request,
                     size_t ret_places[MAX_GPUS_PER_MEMBER]);

/* A member on the GPUs at these places in the node's list, which must fit. */
struct member fit_member(const struct node *node, const struct resources *resources,
                         const size_t *places);

/* Graphics, such as a desktop's, never block a whole card. */
static inline bool fit_is_idle(const struct gpu *gpu)
{
    return !gpu->booked_mib && !gpu->n_foreign_compute;
}

static inline int64_t fit_free_mib(const struct gpu *gpu)
{
    return max_i64(0, gpu->usable_mib - gpu->booked_mib - gpu->foreign_mib);
}

static inline int64_t fit_free_cpu(const struct node *node)
{
    return max_i64(0, node->cpu_millis - node->booked_cpu_millis);
}

static inline int64_t fit_free_disk(const struct node *node)
{
    return max_i64(0, node->disk_bytes - node->booked_disk_bytes);
}

static inline int64_t fit_free_memory(const struct node *node)
{
    return max_i64(0, node->memory_bytes - node->booked_memory_bytes);
}

static inline bool fit_is_crowded(const struct node *node)
{
    return node->has_pods && node->n_pods >= node->max_pods;
}

/* The first of the extended resources of which the node has too few, or NULL. */
const char *fit_lacking_stock(const struct node *node, const struct resources *resources,
                              bool when_empty);

/* The first of its taints that is at least that strong and keeps the job off, or NULL. */
const char *fit_untolerated(const struct node *node, const struct resources *resources,
                            enum taint_effect least);
