#include "base/process_tree.h"

#include "base/clock.h"
#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define TAG_BIT (1LL << 61)
#define MAX_CHILDREN_BYTES (16 << 20)
#define MAX_STATUS_BYTES (1 << 20)

#define FLAG_EXITING 4 /* the kernel's PF_EXITING */

enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_USER_TIME = 14, /* then system time, and the same two of the children it has reaped */
    STAT_THREADS = 20
};

struct process {
    pid_t pid, parent;
};

int64_t process_tag_new(void)
{
    uint64_t random;

    if (getrandom(&random, sizeof(random), GRND_NONBLOCK) != sizeof(random))
        random = (uint64_t)clock_wall_ms() << 22 | (uint64_t)getpid();
    return TAG_BIT | (int64_t)(random & (TAG_BIT - 1));
}

void process_tag_self(int64_t tag)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_LOCKS, &limit) == 0) {
        limit.rlim_cur = tag ? (rlim_t)tag : limit.rlim_max;
        setrlimit(RLIMIT_LOCKS, &limit);
    }
}

static rlim_t shown_lock_limit(pid_t pid)
{
    static const char label[] = "\nMax file locks";
    auto_buf struct buf limits = {0};

    file_read(AT_FDCWD, word_format("/proc/%d/limits", pid).text, 16384, &limits);

    const char *line = strstr(buf_text(&limits), label);

    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

int64_t process_tag_of(pid_t pid)
{
    struct rlimit limit;

    /* Root in a container often lacks CAP_SYS_RESOURCE, which this takes for another's process. */
    if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) < 0)
        limit.rlim_cur = errno == EPERM && geteuid() == 0 ? shown_lock_limit(pid) : 0;
    return limit.rlim_cur >> 61 == 1 ? (int64_t)limit.rlim_cur : 0;
}

static bool carries_tag(pid_t pid, const struct process_tree *tree)
{
    static const char label[] = "\nUid:";
    auto_buf struct buf status = {0};

    if (process_tag_of(pid) != tree->tag)
        return false;
    if (!tree->owner)
        return true;
    file_read(AT_FDCWD, word_format("/proc/%d/status", pid).text, MAX_STATUS_BYTES, &status);

    /* The real one, which a setuid program leaves as it was. */
    const char *line = strstr(buf_text(&status), label);
    unsigned long uid = line ? strtoul(line + strlen(label), NULL, 10) : 0;

    return line && (uid == tree->owner || uid == 0);
}

bool process_exists(pid_t pid)
{
    return pid > 0 && (kill(pid, 0) == 0 || errno != ESRCH);
}

/* Gives field N of /proc/PID/stat as proc(5) numbers them, from the third on, or "". */
static const char *stat_field(const struct buf *stat, int number)
{
    /* The second is the name, which may hold anything. */
    const char *field = strrchr(buf_text(stat), ')');

    for (int i = 2; i < number && field; i++)
        field = strchr(field + 1, ' ');
    return field ? field + 1 : "";
}

static struct buf read_stat(pid_t pid)
{
    struct buf stat = {0};

    file_read(AT_FDCWD, word_format("/proc/%d/stat", pid).text, 4096, &stat);
    return stat;
}

bool process_is_exiting(pid_t pid)
{
    auto_buf struct buf stat = read_stat(pid);

    return !stat.length || (strtoul(stat_field(&stat, STAT_FLAGS), NULL, 10) & FLAG_EXITING);
}

pid_t process_parent_of(pid_t pid)
{
    auto_buf struct buf stat = read_stat(pid);

    /* A process whose first thread has left looks like a zombie while the others run. */
    if (strchr("ZX", *stat_field(&stat, STAT_STATE)) &&
        strtol(stat_field(&stat, STAT_THREADS), NULL, 10) <= 1)
        return -1;
    return (pid_t)strtol(stat_field(&stat, STAT_PARENT), NULL, 10);
}

int64_t process_cpu_ms(pid_t pid)
{
    auto_buf struct buf stat = read_stat(pid);
    int64_t ticks = 0;

    for (int i = 0; i < 4; i++)
        ticks += strtoll(stat_field(&stat, STAT_USER_TIME + i), NULL, 10);
    return ticks * 1000 / sysconf(_SC_CLK_TCK);
}

static int compare_pids(const void *a, const void *b)
{
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

/* Only those in the mount namespace, unless that is 0. */
static struct process *list_processes(int64_t mounts, size_t *ret_count)
{
    DIR *proc = opendir("/proc");
    struct process *all = xcalloc(1, sizeof(*all));
    size_t count = 0;

    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        int64_t pid;
        bool wanted = text_to_count(entry->d_name, &pid) &&
                      (!mounts || process_mounts_of((pid_t)pid) == mounts);
        pid_t parent = wanted ? process_parent_of((pid_t)pid) : -1;

        if (parent < 0)
            continue;
        if (count % 256 == 0)
            all = xreallocarray(all, count + 256, sizeof(*all));
        all[count++] = (struct process){(pid_t)pid, parent};
    }
    if (proc)
        closedir(proc);
    qsort(all, count, sizeof(*all), compare_pids);
    *ret_count = count;
    return all;
}

static bool descends(const struct process *process, pid_t ancestor, const struct process *all,
                     size_t count)
{
    /* Bounded, since a list read over time can hold a cycle. */
    for (size_t steps = 0; process && steps < count; steps++) {
        if (process->parent == ancestor)
            return true;
        process = bsearch(&(struct process){.pid = process->parent}, all, count, sizeof(*all),
                          compare_pids);
    }
    return false;
}

int64_t process_mounts_of(pid_t pid)
{
    struct stat info;

    return stat(word_format("/proc/%d/ns/mnt", pid).text, &info) < 0 ? 0 : (int64_t)info.st_ino;
}

pid_t *process_tree_list(const struct process_tree *tree, size_t *ret_count)
{
    size_t count;
    auto_free struct process *all =
        list_processes(tree->ancestor || tree->tag ? 0 : tree->mounts, &count);
    pid_t *found = xcalloc(count + 1, sizeof(*found));

    *ret_count = 0;
    for (size_t i = 0; i < count; i++)
        if ((tree->ancestor && descends(&all[i], tree->ancestor, all, count)) ||
            (tree->tag && carries_tag(all[i].pid, tree)) ||
            (tree->mounts && process_mounts_of(all[i].pid) == tree->mounts))
            found[(*ret_count)++] = all[i].pid;
    return found;
}

static void add_children(pid_t parent, struct buf *pids)
{
    DIR *threads = opendir(word_format("/proc/%d/task", parent).text);

    if (!threads)
        return;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        auto_buf struct buf text = {0};
        char *rest;

        if (entry->d_name[0] == '.')
            continue;
        file_read(dirfd(threads), word_format("%.20s/children", entry->d_name).text,
                  MAX_CHILDREN_BYTES, &text);
        rest = text.data;
        for (pid_t child; rest && (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
            buf_add(pids, &child, sizeof(child));
    }
    closedir(threads);
}

static int compare_bare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

/* An orphan can be met twice: under its parent, and then under the one that takes it over. */
static size_t drop_repeats(pid_t *pids, size_t count)
{
    size_t kept = 0;

    qsort(pids, count, sizeof(*pids), compare_bare_pids);
    for (size_t i = 0; i < count; i++)
        if (!kept || pids[i] != pids[kept - 1])
            pids[kept++] = pids[i];
    return kept;
}

pid_t *process_tree_sample(const struct process_tree *tree, size_t *ret_count)
{
    struct buf pids = {0};

    if (!tree->ancestor || tree->mounts || access("/proc/thread-self/children", R_OK) < 0)
        return process_tree_list(tree, ret_count);
    add_children(tree->ancestor, &pids);
    for (size_t i = 0; i < pids.length / sizeof(pid_t); i++)
        add_children(((const pid_t *)pids.data)[i], &pids);

    size_t count = pids.length / sizeof(pid_t);
    pid_t *found = (pid_t *)buf_take(&pids);

    *ret_count = drop_repeats(found, count);
    return found;
}

size_t process_tree_signal(const struct process_tree *tree, int signal)
{
    size_t count;
    auto_free pid_t *pids = process_tree_list(tree, &count);

    for (size_t i = 0; i < count; i++)
        kill(pids[i], signal);
    return count;
}
