/* Reading what a job uses of CPU and memory, from its cgroups where they count that, and otherwise
 * from its processes. */
#pragma once

#include "base/process_tree.h"
#include "model/usage.h"

struct sampler {
    char *memory_cgroup, *cpu_cgroup; /* or NULL */
    bool in_container;
    int mark_fd;        /* the kernel's high-water mark of the memory cgroup, or -1 */
    int64_t mark_bytes; /* where the last reading left that */
    int64_t highest_mark_bytes;
    int64_t cached_bytes, mapped_bytes; /* files, which the marks include and we do not */
    int64_t moved_bytes;                /* to and from files, when that was last looked at */
    struct host_reading last;
};

struct sampler sampler_new(bool in_container);
void sampler_close(struct sampler *sampler);

/* Either may be NULL. The cgroups must hold the job alone. */
void sampler_use_cgroups(struct sampler *sampler, const char *memory, const char *cpu);

/* The first process of a container, whose cgroups are the engine's. */
void sampler_adopt(struct sampler *sampler, pid_t pid);

/* `job` is NULL once no process is left. `shm` is the job's own /dev/shm, or NULL. The disk's
 * figures are left unknown. */
struct host_reading sampler_read(struct sampler *sampler, const struct process_tree *job,
                                 const char *shm);
