#include "supervisor/limits/base_cgroup.h"

#include "base/process_tree.h"
#include "supervisor/limits/cgroup.h"
#include "supervisor/limits/figures.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define BASE_PREFIX "gpuslice-"
#define CHILD_PREFIX "job-"
#define SHARES_OF_A_PROCESS 1024

static struct word base_name(const char *home)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */

    for (; *home; home++)
        hash = (hash ^ (unsigned char)*home) * 0x100000001b3;
    return word_format(BASE_PREFIX "%016" PRIx64, hash);
}

static bool is_base(const char *cgroup)
{
    const char *hash = text_after(basename(cgroup), BASE_PREFIX);

    return hash && strlen(hash) == 16 && strspn(hash, "0123456789abcdef") == 16;
}

/* Stands before a pid, which means nothing to a server in another namespace. */
static struct word namespace_mark(void)
{
    struct stat info = {0};

    stat("/proc/self/ns/pid", &info);
    return word_format("-%jx-", (uintmax_t)info.st_ino);
}

struct word base_cgroup_child_name(int64_t id, int64_t attempt)
{
    return word_format(CHILD_PREFIX "%" PRId64 ".%" PRId64 "%s%d", id, attempt,
                       namespace_mark().text, getpid());
}

/* Version 2 lets a cgroup have processes or pass controllers on, but only its root do both. */
static bool may_pass_on(const char *cgroup)
{
    auto_free char *members = xasprintf("%s/cgroup.procs", cgroup);
    bool is_root = !cgroup_has(cgroup, "cgroup.type");

    /* Moving a process takes the right to write this file in the nearest common ancestor. */
    return access(cgroup, W_OK) == 0 && access(members, W_OK) == 0 &&
           (is_root || (cgroup_lists(cgroup, "cgroup.type", "domain") &&
                        figures_get(cgroup, "cgroup.procs", "") < 0));
}

static bool pass_on(const char *cgroup, const char *controller)
{
    auto_free char *parent = xstrdup(cgroup);

    if (cgroup_lists(cgroup, "cgroup.subtree_control", controller))
        return true;
    return may_pass_on(cgroup) &&
           (cgroup_lists(cgroup, "cgroup.controllers", controller) ||
            (cgroup_climb(parent) && pass_on(parent, controller))) &&
           cgroup_write(cgroup, "cgroup.subtree_control", word_format("+%s", controller).text) == 0;
}

static void pass_on_controllers(const char *cgroup)
{
    pass_on(cgroup, "cpu");
    pass_on(cgroup, "memory");
}

int base_cgroup_make(const char *base)
{
    int result = cgroup_make(base);

    if (result < 0)
        return result;
    if (cgroup_is_v2(base)) {
        pass_on_controllers(base);
    } else {
        /* Its rivals are single processes, and all the jobs together must not weigh as one. */
        cgroup_write_number(base, "cpu.shares", (int64_t)SHARES_OF_A_PROCESS * get_nprocs());
    }
    return 0;
}

void base_cgroup_sweep(const char *base)
{
    auto_strv struct strv children = cgroup_children(base);
    struct word mark = namespace_mark();

    for (size_t i = 0; i < children.count; i++) {
        const char *name = basename(children.items[i]);
        int64_t supervisor;

        if (text_after(name, CHILD_PREFIX) && strstr(name, mark.text) &&
            text_to_count(strrchr(name, '-') + 1, &supervisor) &&
            !process_exists((pid_t)supervisor))
            rmdir(children.items[i]);
    }
    rmdir(base);
}

/* A server that was killed, and whose home was removed, cannot do this for itself. */
static void sweep_all_bases(const char *parent)
{
    auto_strv struct strv children = cgroup_children(parent);

    for (size_t i = 0; i < children.count; i++)
        if (is_base(children.items[i]))
            base_cgroup_sweep(children.items[i]);
}

/* It climbs out of no limit, since whoever set one meant it for our jobs too. */
static bool climb_to_parent_of_base(char *cgroup)
{
    while (!may_pass_on(cgroup))
        if (cgroup_memory_limit_bytes(cgroup) != UNSET ||
            cgroup_cpu_limit_millis(cgroup) != UNSET || !cgroup_climb(cgroup))
            return false;
    return true;
}

char *base_cgroup_found(const char *own, const char *home)
{
    auto_free char *parent = xstrdup(own);

    if (cgroup_is_v2(parent)) {
        if (!climb_to_parent_of_base(parent))
            return NULL;
        pass_on_controllers(parent);
    }

    auto_free char *base = xasprintf("%s/%s", parent, base_name(home).text);

    sweep_all_bases(parent);

    int result = base_cgroup_make(base);

    /* The second means that it was made, and swept at once by another server. */
    return result == 0 || (result == -ENOENT && cgroup_has(parent, ".")) ? take_ptr(&base) : NULL;
}
