/* What a workload asks for. */
#pragma once

#include "abi/ledger.h"
#include "base/strv.h"
#include "model/quantity.h"

/* A number that was not stated. */
#define UNSET (-1)

#define MAX_NODES_PER_WORKLOAD 4096
#define MAX_GPUS_PER_MEMBER LEDGER_MAX_GPUS

struct bounds {
    int64_t request, limit;
};

enum gpu_view {
    GPU_VIEW_SLICE,
    GPU_VIEW_CARD
};

/* In a checked spec with GPUs, exactly one of portion, memory_bytes and mig_profile is stated. An
 * unstated limit follows the request. */
struct gpu_request {
    int64_t count;
    char *model, *mig_profile;
    struct bounds portion; /* thousandths of each GPU */
    struct bounds memory_bytes;
    int64_t view;
};

struct resources {
    struct bounds cpu_millis, memory_bytes;
    struct gpu_request gpu;
    int64_t disk_bytes, shm_bytes;
    bool shm_auto; /* a private /dev/shm, as large as the job's memory allows */

    struct strv extended; /* NAME=COUNT, as Kubernetes' device plugins offer them */

    /* All of the above is for each of this many nodes, which must be of this kind. */
    int64_t nodes;
    struct strv node_selectors, tolerations;
};

static inline int64_t resources_nodes(const struct resources *resources)
{
    return max_i64(1, resources->nodes);
}

static inline bool resources_want_shm(const struct resources *resources)
{
    return resources->shm_auto || resources->shm_bytes != UNSET;
}

static inline int64_t bounds_ceiling(struct bounds bounds)
{
    return bounds.limit == UNSET ? bounds.request : bounds.limit;
}

/* The request if it is stated, else the limit, else NULL. */
static inline const int64_t *bounds_stated(const struct bounds *bounds)
{
    return bounds->request != UNSET ? &bounds->request
           : bounds->limit != UNSET ? &bounds->limit
                                    : NULL;
}

static inline bool gpu_request_is_whole(const struct gpu_request *request)
{
    return request->portion.request == PORTION_WHOLE;
}

/* Reads any form of --gpu, and sets only the parts that it names. A part that is already set to
 * something else is an error. */
int gpu_request_parse(struct gpu_request *request, const char *text, struct error *err);

/* "A100:0.25", "2 x 8Gi", "0.25-0.75": a summary for tables. */
struct word gpu_request_summary(const struct gpu_request *request);

/* The flags that ask for this, leaving out limits: "--gpu A100:2". */
struct word gpu_request_flags(const struct gpu_request *request);

/* The MiB that the request and the limit come to on a card. The limit stops at the card's size. */
struct bounds gpu_request_mib(const struct gpu_request *request, int64_t usable_mib);

struct extended {
    char name[128];
    int64_t count;
};

/* "rdma/hca=2", or without a count, one. The count is 0 if that is not what the text says. */
struct extended extended_parse(const char *text);
