/* From bytes to a request that this cluster and the project's policy allow. */
#pragma once

#include "model/cluster.h"

struct site {
    const struct cluster *cluster;
    bool (*admits)(void *context, const struct spec *spec);
    void *context;
};

/* Each gives the spec the smallest request that has this much or, failing that, the largest that is
 * allowed. It returns what that has, or UNSET if none is allowed, and then changes nothing.
 *
 * The first keeps the count and model, and asks for a portion where the cards are alike, a size
 * where they are not, and a MIG profile if the spec does. */
int64_t request_gpu_bytes(struct spec *spec, int64_t bytes, const struct site *site);
int64_t request_memory_bytes(struct spec *spec, int64_t bytes, const struct site *site);

void request_no_gpu(struct spec *spec);
void request_copy_gpu(struct spec *spec, const struct gpu_request *from);

/* The flags that ask for the GPU, CPU and memory, with their limits. */
char *request_flags(const struct resources *resources);

/* In the workload's own form. */
json_t *request_to_json(const struct spec *spec);
