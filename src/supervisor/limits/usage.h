/* How much memory a job holds. Cached files do not count, since the kernel can drop them. */
#pragma once

#include "base/process_tree.h"

struct cgroup_memory {
    int64_t held_bytes;   /* -1 if the cgroup keeps no count of memory */
    int64_t cached_bytes; /* the files and kernel memory that it is charged for */
};

struct cgroup_memory usage_of_cgroup(const char *cgroup);

struct held_memory {
    int64_t bytes;
    pid_t largest; /* the process that holds most, or 0 */
};

/* A page that processes share counts once. Finding that out is slow, so up to `enough_bytes` the
 * result may be too high. `shm` is the path of the job's own /dev/shm, or NULL. */
struct held_memory usage_of_tree(const struct process_tree *tree, const char *shm,
                                 int64_t enough_bytes);

/* What the files of a mounted file system take. */
int64_t usage_of_mount(const char *path);
