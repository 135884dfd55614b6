#include "supervisor/limits/sampler.h"

#include "supervisor/limits/cgroup.h"
#include "supervisor/limits/figures.h"
#include "supervisor/limits/usage.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

/* Summed over processes, a page that they share counts for each. Up to this much more than the
 * last figure, that is not worth the slow reading that tells. */
#define ROUGH_ENOUGH_BYTES (16 * MIB)

#define BLOCK_BYTES 512

struct sampler sampler_new(bool in_container)
{
    return (struct sampler){
        .in_container = in_container, .mark_fd = -1, .last = host_reading_unknown()};
}

void sampler_close(struct sampler *sampler)
{
    free(take_ptr(&sampler->memory_cgroup));
    free(take_ptr(&sampler->cpu_cgroup));
    fd_close(&sampler->mark_fd);
}

void sampler_use_cgroups(struct sampler *sampler, const char *memory, const char *cpu)
{
    sampler->memory_cgroup = xstrdup(memory);
    sampler->cpu_cgroup = xstrdup(cpu);
}

/* An engine that can make no cgroups leaves the container in ours, among others' processes. */
static char *cgroup_of_its_own(pid_t pid, const char *controller)
{
    auto_free char *theirs = cgroup_of(pid, controller), *ours = cgroup_of(getpid(), controller);

    return text_equal(theirs, ours) ? NULL : take_ptr(&theirs);
}

void sampler_adopt(struct sampler *sampler, pid_t pid)
{
    sampler_close(sampler);
    sampler->memory_cgroup = cgroup_of_its_own(pid, "memory");
    sampler->cpu_cgroup = cgroup_of_its_own(pid, "cpuacct");
}

static int open_mark(const char *cgroup)
{
    static const char *const names[] = {"memory.peak", "memory.max_usage_in_bytes"};
    int fd = -1;

    for (size_t i = 0; i < ARRAY_LEN(names) && fd < 0; i++) {
        auto_free char *path = xasprintf("%s/%s", cgroup, names[i]);

        fd = open(path, O_RDWR | O_CLOEXEC);
        if (fd < 0 && errno != ENOENT)
            fd = open(path, O_RDONLY | O_CLOEXEC);
    }
    return fd;
}

/* The most that was charged since the last reading, or UNSET if the kernel cannot tell. Version 1,
 * and version 2 from Linux 6.12, start the mark anew when it is written to. */
static int64_t read_mark(struct sampler *sampler)
{
    char text[32] = "";

    if (sampler->mark_fd < 0)
        sampler->mark_fd = open_mark(sampler->memory_cgroup);
    if (pread(sampler->mark_fd, text, sizeof(text) - 1, 0) <= 0)
        return UNSET;

    int64_t mark_bytes = strtoll(text, NULL, 10), before_bytes = sampler->mark_bytes;

    sampler->highest_mark_bytes = max_i64(sampler->highest_mark_bytes, mark_bytes);
    sampler->mark_bytes = pwrite(sampler->mark_fd, "0", 1, 0) == 1 ? 0 : mark_bytes;
    return mark_bytes > before_bytes ? mark_bytes : UNSET;
}

/* A mark includes cached files, and we know their size only before and after it. The larger of the
 * two is taken off, unless the job reached its limit, where its own memory pushes them out.
 * Returns whether files may have hidden a spike, or made one. */
static bool read_cgroup_memory(struct sampler *sampler, struct host_reading *reading)
{
    int64_t mark_bytes = read_mark(sampler);
    struct cgroup_memory now = usage_of_cgroup(sampler->memory_cgroup);

    if (now.held_bytes == UNSET)
        return false;

    bool cache_grew = now.cached_bytes > sampler->cached_bytes + ROUGH_ENOUGH_BYTES;
    int64_t cached_bytes = max_i64(now.cached_bytes, sampler->cached_bytes);

    if (now.cached_bytes < sampler->cached_bytes) {
        int64_t limit_bytes = cgroup_memory_limit_bytes(sampler->memory_cgroup);

        if (limit_bytes != UNSET && mark_bytes >= limit_bytes - MIB)
            cached_bytes = now.cached_bytes;
    }
    sampler->cached_bytes = now.cached_bytes;
    reading->memory_bytes = now.held_bytes;
    reading->spike_bytes = max_i64(now.held_bytes, mark_bytes - cached_bytes);
    return cache_grew || reading->spike_bytes > now.held_bytes + ROUGH_ENOUGH_BYTES;
}

static int64_t ms_of(struct timeval time)
{
    return time.tv_sec * 1000 + time.tv_usec / 1000;
}

/* The supervisor reaps a job's first process and its orphans, but none of a container's. */
static struct rusage of_the_ended(const struct sampler *sampler)
{
    struct rusage ended = {0};

    if (!sampler->in_container)
        getrusage(RUSAGE_CHILDREN, &ended);
    return ended;
}

/* Files that were cached and gone again between two readings look like a spike. So a spike is
 * believed only as far as it exceeds what the job has read and written. */
static void discount_files(struct sampler *sampler, const pid_t *pids, size_t count,
                           struct host_reading *reading)
{
    struct rusage ended = of_the_ended(sampler);
    int64_t moved_bytes = (ended.ru_inblock + ended.ru_oublock) * BLOCK_BYTES;

    for (size_t i = 0; i < count; i++) {
        auto_buf struct buf io = figures_read(word_format("/proc/%d", pids[i]).text, "io");

        moved_bytes += max_i64(0, figures_at(&io, "read_bytes") + figures_at(&io, "write_bytes"));
    }
    reading->spike_bytes =
        max_i64(reading->memory_bytes,
                reading->spike_bytes - max_i64(0, moved_bytes - sampler->moved_bytes));
    sampler->moved_bytes = moved_bytes;
}

/* Where the cgroup's mark is missing or in doubt, each process's own is the best there is. */
static void read_process_marks(struct sampler *sampler, const pid_t *pids, size_t count,
                               struct host_reading *reading)
{
    int64_t most_bytes = 0;

    for (size_t i = 0; i < count; i++) {
        auto_buf struct buf status = figures_read(word_format("/proc/%d", pids[i]).text, "status");
        int64_t mapped_bytes = max_i64(0, figures_at(&status, "RssFile"));

        most_bytes = max_i64(most_bytes, figures_at(&status, "VmHWM") - mapped_bytes);
        sampler->mapped_bytes = max_i64(sampler->mapped_bytes, mapped_bytes);
    }
    most_bytes = max_i64(
        most_bytes, min_i64(of_the_ended(sampler).ru_maxrss * 1024 - sampler->mapped_bytes,
                            sampler->highest_mark_bytes ? sampler->highest_mark_bytes : INT64_MAX));
    reading->spike_bytes = max_i64(reading->spike_bytes, reading->memory_bytes);
    if (most_bytes > max_i64(0, sampler->last.memory_peak_bytes))
        reading->spike_bytes = max_i64(reading->spike_bytes, most_bytes);
}

static int64_t cpu_of_cgroup(struct sampler *sampler)
{
    if (!sampler->cpu_cgroup)
        return UNSET;

    int64_t us = figures_get(sampler->cpu_cgroup, "cpu.stat", "usage_usec");
    int64_t ns = us >= 0 ? us * 1000 : figures_get(sampler->cpu_cgroup, "cpuacct.usage", "");

    /* On version 1 the controller that counts may be mounted apart from the one that limits. */
    if (ns < 0)
        free(take_ptr(&sampler->cpu_cgroup));
    return ns < 0 ? UNSET : ns / 1000000;
}

static int64_t cpu_of_processes(const struct sampler *sampler, const pid_t *pids, size_t count)
{
    struct rusage ended = of_the_ended(sampler);
    int64_t ms = ms_of(ended.ru_utime) + ms_of(ended.ru_stime);

    for (size_t i = 0; i < count; i++)
        ms += process_cpu_ms(pids[i]);
    return sampler->in_container && !count ? UNSET : ms;
}

static pid_t *list_processes(const struct sampler *sampler, const struct process_tree *job,
                             size_t *ret_count)
{
    *ret_count = 0;
    if (!job)
        return NULL;
    return sampler->memory_cgroup ? cgroup_processes(sampler->memory_cgroup, ret_count)
                                  : process_tree_sample(job, ret_count);
}

struct host_reading sampler_read(struct sampler *sampler, const struct process_tree *job,
                                 const char *shm)
{
    struct host_reading reading = host_reading_unknown();

    reading.cpu_ms = cpu_of_cgroup(sampler);

    bool mark_in_doubt =
        (sampler->memory_cgroup && read_cgroup_memory(sampler, &reading)) || sampler->mark_fd < 0;

    if (reading.memory_bytes == UNSET && job)
        reading.memory_bytes =
            usage_of_tree(job, shm, sampler->last.memory_bytes + ROUGH_ENOUGH_BYTES).bytes;
    if (reading.cpu_ms == UNSET || mark_in_doubt) {
        size_t count;
        auto_free pid_t *pids = list_processes(sampler, job, &count);

        if (reading.cpu_ms == UNSET)
            reading.cpu_ms = cpu_of_processes(sampler, pids, count);
        if (mark_in_doubt && sampler->mark_fd >= 0)
            discount_files(sampler, pids, count, &reading);
        if (mark_in_doubt)
            read_process_marks(sampler, pids, count, &reading);
    }
    reading.cpu_ms = max_i64(reading.cpu_ms, sampler->last.cpu_ms);
    reading.memory_peak_bytes = max_i64(reading.spike_bytes, sampler->last.memory_peak_bytes);
    return sampler->last = reading;
}
