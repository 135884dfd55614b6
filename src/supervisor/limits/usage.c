#include "supervisor/limits/usage.h"

#include "supervisor/limits/figures.h"

#include <linux/kcmp.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Not worth reading another file for. */
#define SMALL_GAP_BYTES (1 << 20)

struct holding {
    int64_t private_bytes, shared_bytes; /* the second is tmpfs and its like */
};

static int64_t bytes_at(const struct buf *text, const char *key)
{
    return max_i64(0, figures_at(text, key));
}

/* While a job's memory grows or is being freed, the charge is ahead of memory.stat. That gap is no
 * cache, and taken for one it would be cut off the job's peak. */
static int64_t cache_within(int64_t rest_bytes, const char *cgroup, const struct buf *stat, bool v1)
{
    int64_t files = max_i64(0, bytes_at(stat, v1 ? "total_cache" : "file") -
                                   bytes_at(stat, v1 ? "total_shmem" : "shmem"));

    if (rest_bytes <= files + SMALL_GAP_BYTES)
        return rest_bytes;

    /* Linux has "kernel" from 5.18. */
    int64_t kernel = v1 ? figures_get(cgroup, "memory.kmem.usage_in_bytes", "")
                        : max_i64(bytes_at(stat, "kernel"), bytes_at(stat, "slab"));

    return min_i64(rest_bytes, files + max_i64(0, kernel));
}

struct cgroup_memory usage_of_cgroup(const char *cgroup)
{
    auto_buf struct buf stat = figures_read(cgroup, "memory.stat");

    if (!stat.length)
        return (struct cgroup_memory){.held_bytes = -1};

    bool v1 = figures_at(&stat, "total_rss") >= 0;
    int64_t held =
        bytes_at(&stat, v1 ? "total_rss" : "anon") + bytes_at(&stat, v1 ? "total_shmem" : "shmem");
    int64_t charged = figures_get(cgroup, v1 ? "memory.usage_in_bytes" : "memory.current", "");

    /* memory.stat can lag, and still count a job that has just gone. The charge does not. */
    return (struct cgroup_memory){charged < 0 ? held : min_i64(held, charged),
                                  cache_within(max_i64(0, charged - held), cgroup, &stat, v1)};
}

int64_t usage_of_mount(const char *path)
{
    struct statvfs files;

    if (statvfs(path, &files) < 0)
        return 0;
    return (int64_t)((files.f_blocks - files.f_bfree) * files.f_frsize);
}

static struct holding holding_of(pid_t pid, bool exact)
{
    struct word folder = word_format("/proc/%d", pid);
    auto_buf struct buf status = figures_read(folder.text, "status");
    struct holding resident = {bytes_at(&status, "RssAnon") + bytes_at(&status, "VmSwap"),
                               bytes_at(&status, "RssShmem")};

    if (!exact)
        return resident;
    /* Between vfork and exec, its memory is its parent's. */
    if (syscall(SYS_kcmp, pid, (pid_t)figures_at(&status, "PPid"), KCMP_VM, 0L, 0L) == 0)
        return (struct holding){0};

    auto_buf struct buf parts = figures_read(folder.text, "smaps_rollup");

    if (figures_at(&parts, "Pss_Anon") >= 0)
        return (struct holding){bytes_at(&parts, "Pss_Anon") + bytes_at(&parts, "SwapPss"),
                                bytes_at(&parts, "Pss_Shmem")};
    /* Before Linux 5.3 there is only a sum, which includes mapped files. */
    if (parts.length)
        return (struct holding){
            min_i64(bytes_at(&parts, "Pss"), resident.private_bytes + resident.shared_bytes)};
    return process_is_exiting(pid) ? (struct holding){0} : resident;
}

static struct held_memory add_up(const pid_t *pids, size_t count, int64_t shm_bytes, bool exact)
{
    struct holding total = {0};
    struct held_memory usage = {0};
    int64_t most_bytes = 0;

    for (size_t i = 0; i < count; i++) {
        struct holding one = holding_of(pids[i], exact);

        total.private_bytes += one.private_bytes;
        total.shared_bytes += one.shared_bytes;
        if (one.private_bytes + one.shared_bytes > most_bytes) {
            most_bytes = one.private_bytes + one.shared_bytes;
            usage.largest = pids[i];
        }
    }
    /* A file in /dev/shm that is also mapped would be in both. */
    usage.bytes = total.private_bytes + max_i64(total.shared_bytes, shm_bytes);
    return usage;
}

struct held_memory usage_of_tree(const struct process_tree *tree, const char *shm,
                                 int64_t enough_bytes)
{
    size_t count;
    auto_free pid_t *pids = process_tree_sample(tree, &count);
    int64_t shm_bytes = shm ? usage_of_mount(shm) : 0;
    struct held_memory rough = add_up(pids, count, shm_bytes, false);

    return rough.bytes <= enough_bytes ? rough : add_up(pids, count, shm_bytes, true);
}
