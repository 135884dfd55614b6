/* What a project says of the resources of each of its workloads. */
#pragma once

#include "model/amounts.h"
#include "model/spec.h"

/* Numbers are UNSET, and texts NULL, where there is no such rule. */
struct policy {
    bool configs_only;
    char *default_config;
    char *default_gpu; /* as --gpu takes it */
    int64_t default_cpu_millis, default_memory_bytes, default_disk_bytes;

    /* Of a request and of a limit, on all of a workload's nodes together. */
    struct amounts max;
    int64_t max_disk_bytes, max_nodes;
};

struct policy policy_empty(void);

/* Checks the rules against each other. */
int policy_check(const struct policy *policy, struct error *err);

/* For a spec as it was read, before any check: adds the flags of all that it says of resources, and
 * returns the path of the first such field, or NULL. */
const char *policy_list_stated(const struct spec *stated, struct buf *flags);

/* Whether two checked specs agree in all of those fields. */
bool policy_same_resources(const struct spec *a, const struct spec *b);

/* Gives a checked spec the defaults for what it lacks. `stated` is the same spec as it was read. */
int policy_fill_in(const struct policy *policy, const struct spec *stated, struct spec *spec,
                   struct error *err);

/* Without a limit a job could use more than the maximum, so that becomes its limit. */
void policy_set_limits(const struct policy *policy, struct resources *resources);

/* What the maxima are compared with. */
struct extent {
    struct amounts most; /* on each node */
    int64_t disk_bytes, nodes;
};

/* `gpus` is the most that its GPU request can come to on a node. */
struct extent policy_extent(const struct resources *resources, int64_t gpus);

/* Refuses what is above a maximum, unless the workload `had` just that already; it may be NULL. */
int policy_check_maxima(const struct policy *policy, const char *project, struct extent wanted,
                        const struct extent *had, struct error *err);
