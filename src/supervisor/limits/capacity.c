#include "supervisor/limits/capacity.h"

#include "supervisor/limits/cgroup.h"
#include "supervisor/limits/figures.h"
#include "supervisor/limits/usage.h"

#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* A pool is short when less than a twentieth of it is left, and less than this. */
#define MOST_RESERVE_BYTES GIB

static char *enclosing(const json_t *survey, const char *controller)
{
    return json_to_bytes(json_at(json_at(survey, "within"), controller));
}

static int64_t least_limit(const json_t *survey, const char *controller,
                           int64_t (*limit_of)(const char *), int64_t least)
{
    auto_free char *cgroup = enclosing(survey, controller);

    for (bool more = cgroup; more; more = cgroup_climb(cgroup)) {
        int64_t limit = limit_of(cgroup);

        if (limit != UNSET)
            least = min_i64(least, limit);
    }
    return least;
}

static int64_t usable_cores(void)
{
    unsigned long mask[128];
    long size = syscall(SYS_sched_getaffinity, 0, sizeof(mask), mask);
    int64_t cores = 0;

    for (long i = 0; i < size / (long)sizeof(*mask); i++)
        cores += __builtin_popcountl(mask[i]);
    return cores ? cores : get_nprocs();
}

int64_t capacity_cpu_millis(const json_t *survey)
{
    return least_limit(survey, "cpu", cgroup_cpu_limit_millis, usable_cores() * 1000);
}

int64_t capacity_memory_bytes(const json_t *survey)
{
    return least_limit(survey, "memory", cgroup_memory_limit_bytes,
                       get_phys_pages() * sysconf(_SC_PAGESIZE));
}

static int64_t spare_bytes(int64_t total_bytes, int64_t available_bytes)
{
    return available_bytes - min_i64(total_bytes / 20, MOST_RESERVE_BYTES);
}

/* Its lines are "NAME TYPE VALUE". */
static int64_t zfs_figure(const struct buf *text, const char *line_start)
{
    const char *line = strstr(buf_text(text), line_start);
    char *value;

    if (!line || strtol(line + strlen(line_start), &value, 10) <= 0)
        return 0;
    return strtoll(value, NULL, 10);
}

/* ZFS has a cache of its own, which the kernel does not count as available although it shrinks. */
static int64_t zfs_cache_bytes(void)
{
    auto_buf struct buf text = figures_read("/proc/spl/kstat/zfs", "arcstats");

    return max_i64(0, zfs_figure(&text, "\nsize ") - zfs_figure(&text, "\nc_min "));
}

static struct memory_pool machine_pool(void)
{
    auto_buf struct buf text = figures_read("/proc", "meminfo");
    int64_t total = max_i64(1, figures_at(&text, "MemTotal"));
    int64_t available = figures_at(&text, "MemAvailable");

    return (struct memory_pool){
        NULL, total, available < 0 ? total : spare_bytes(total, available + zfs_cache_bytes())};
}

struct memory_pool capacity_tightest_pool(const json_t *survey)
{
    struct memory_pool tightest = machine_pool();
    auto_free char *cgroup = enclosing(survey, "memory");

    for (bool more = cgroup; more; more = cgroup_climb(cgroup)) {
        int64_t limit = cgroup_memory_limit_bytes(cgroup);
        int64_t spare =
            limit > 0 ? spare_bytes(limit, limit - usage_of_cgroup(cgroup).held_bytes) : INT64_MAX;

        if (spare < tightest.spare_bytes) {
            free(tightest.cgroup);
            tightest = (struct memory_pool){xstrdup(cgroup), limit, spare};
        }
    }
    return tightest;
}
