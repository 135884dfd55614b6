/* The layouts of cgroups that the machine under the tests does not have, and walks of files. */
#include "support.h"

#include "base/process_tree.h"
#include "supervisor/limits/capacity.h"
#include "supervisor/limits/cgroup.h"
#include "supervisor/limits/disk_walk.h"
#include "supervisor/limits/figures.h"
#include "supervisor/limits/usage.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534

#define UNIFIED "30 1 0:26 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
#define HYBRID                                                                 \
    "31 1 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"                    \
    "32 1 0:28 / /cg/cpu,cpuacct rw shared:3 - cgroup cgroup rw,cpu,cpuacct\n" \
    "33 1 0:29 /docker/ab /cg/my\\040memory rw - cgroup cgroup rw,memory\n"    \
    "34 1 0:30 / /cg/unified rw - cgroup2 cgroup2 rw\n"

TEST(a_cgroup_is_found_under_its_mount)
{
    static const struct {
        const char *membership, *mounts, *controller, *folder;
    } cases[] = {
        {"0::/a.slice/b:c.scope\n", UNIFIED, "cpu", "/sys/fs/cgroup/a.slice/b:c.scope"},
        {"0::/\n", UNIFIED, "memory", "/sys/fs/cgroup"},
        {"0::/../outside\n", UNIFIED, "memory", NULL},
        {"3:cpuset:/x\n2:cpu,cpuacct:/y\n0::/z\n", HYBRID, "cpu", "/cg/cpu,cpuacct/y"},
        {"2:cpu,cpuacct:/y\n0::/z\n", HYBRID, "devices", "/cg/unified/z"},
        {"4:memory:/docker/ab\n", HYBRID, "memory", "/cg/my memory"},
        {"4:memory:/docker/ab/inner\n", HYBRID, "memory", "/cg/my memory/inner"},
        {"4:memory:/docker/abc\n", HYBRID, "memory", NULL},
        {"4:memory:/\n0::/\n", UNIFIED, "memory", NULL},
        {"", "", "cpu", NULL},
        {"nonsense\n0::/\n", "1 - cgroup2 a b\n - cgroup\n", "cpu", NULL},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_free char *folder =
            cgroup_locate(cases[i].membership, cases[i].mounts, cases[i].controller);

        expect(cases[i].folder ? text_equal(folder, cases[i].folder) : !folder, "case %zu gave %s",
               i, folder ? folder : "NULL");
    }
}

TEST(a_figure_is_found_by_its_whole_key)
{
    auto_buf struct buf text = {0};

    buf_puts(&text, "oom_kill_disable 7\noom 1\noom_kill 2\nRssAnon:\t   8 kB\nhigh max");
    assert_int_equal(figures_at(&text, "oom"), 1);
    assert_int_equal(figures_at(&text, "oom_kill"), 2);
    assert_int_equal(figures_at(&text, "RssAnon"), 8192);
    assert_true(figures_at(&text, "high") < 0 && figures_at(&text, "kill") < 0);
    assert_true(figures_at(&text, "") < 0);
}

TEST(the_least_limit_above_the_jobs_is_their_capacity)
{
    static const char *const files[][2] = {
        {"memory.max", "1048576"}, /* outside the hierarchy */
        {"top/cgroup.procs", ""},
        {"top/memory.limit_in_bytes", "9223372036854771712\n"},
        {"top/cpu.cfs_quota_us", "150000\n"},
        {"top/cpu.cfs_period_us", "200000\n"},
        {"top/a/cgroup.procs", ""},
        {"top/a/memory.max", "20971520\n"},
        {"top/a/memory.stat", "anon 10485760\nfile 9000000\nshmem 1048576\n"},
        {"top/a/cpu.max", "90000 100000\n"},
        {"top/a/b/cgroup.procs", ""},
        {"top/a/b/memory.max", "max\n"},
        {"top/a/b/cpu.max", "max 100000\n"},
    };
    const struct folder *folder = *state;
    auto_free char *own = xasprintf("%s/top/a/b", folder->path);
    auto_json json_t *survey = json_pack("{s{ss ss}}", "within", "cpu", own, "memory", own);

    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        folder_write(folder, files[i][0], files[i][1]);

    struct memory_pool pool = capacity_tightest_pool(survey);

    assert_int_equal(capacity_cpu_millis(survey), 750);
    assert_int_equal(capacity_memory_bytes(survey), 20 * MIB);
    assert_true(pool.cgroup && text_ends_with(pool.cgroup, "/top/a"));
    assert_int_equal(pool.spare_bytes, 8 * MIB);
    free(pool.cgroup);
}

static int64_t size_of(const struct folder *folder, const char *name)
{
    struct stat info;

    assert_int_equal(fstatat(folder->fd, name, &info, AT_SYMLINK_NOFOLLOW), 0);
    return info.st_blocks * 512;
}

TEST(a_walk_in_single_steps_counts_each_file_once)
{
    const struct folder *folder = *state;
    struct disk_walk walk = {0};
    int n_slices = 1;

    folder_write(folder, "a/b/one", "1");
    folder_write(folder, "two", "2");
    assert_int_equal(linkat(folder->fd, "two", folder->fd, "a/again", 0), 0);
    assert_int_equal(symlinkat("/usr", folder->fd, "away"), 0);
    disk_walk_begin(&walk, folder->fd);
    while (!disk_walk_on(&walk, 0))
        n_slices++;
    assert_true(n_slices > 6);
    assert_int_equal(walk.bytes, size_of(folder, "a") + size_of(folder, "a/b") +
                                     size_of(folder, "a/b/one") + size_of(folder, "two") +
                                     size_of(folder, "away"));
}

/* Makes a line of descendants, each of which writes a byte, and ends when it reads one. */
static void descend(int n_left, int ready, int until)
{
    char byte = 0;

    if (fork() != 0)
        return;
    if (n_left > 1)
        descend(n_left - 1, ready, until);
    _exit(write(ready, &byte, 1) != 1 || read(until, &byte, 1) < 0);
}

TEST(a_sample_of_a_tree_has_its_grandchildren)
{
    const struct process_tree tree = {.ancestor = getpid()};
    int ready[2], until[2];
    size_t n_sampled, n_listed;
    char bytes[3];

    expect(pipe(ready) == 0 && pipe(until) == 0, "no pipes");
    descend(3, ready[1], until[0]);
    for (size_t i = 0; i < sizeof(bytes); i++)
        assert_int_equal(read(ready[0], bytes, 1), 1);

    auto_free pid_t *sampled = process_tree_sample(&tree, &n_sampled);
    auto_free pid_t *listed = process_tree_list(&tree, &n_listed);

    assert_int_equal(write(until[1], bytes, sizeof(bytes)), sizeof(bytes));
    wait(NULL);
    assert_int_equal(n_sampled, 3);
    assert_int_equal(n_listed, 3);
    assert_memory_equal(sampled, listed, 3 * sizeof(pid_t));
}

/* As root, the process is another user's. */
TEST(a_tag_is_read_from_another_process)
{
    int64_t tag = process_tag_new();
    pid_t child = fork();
    int status;

    if (child == 0) {
        process_tag_self(tag);
        _exit((geteuid() == 0 && setuid(NOBODY) < 0) || raise(SIGSTOP));
    }
    assert_int_equal(waitpid(child, &status, WUNTRACED), child);

    int64_t found = process_tag_of(child);

    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_true(WIFSTOPPED(status));
    assert_int_equal(found, tag);
}

TEST(memory_that_is_on_its_way_in_or_out_is_no_cache)
{
    const struct folder *folder = *state;

    folder_write(folder, "v1/memory.stat",
                 "total_cache 3000000\ntotal_rss 25000000\ntotal_shmem 1000000\n");
    folder_write(folder, "v1/memory.usage_in_bytes", "60000000\n");
    folder_write(folder, "v1/memory.kmem.usage_in_bytes", "5000000\n");
    folder_write(folder, "v2/memory.stat",
                 "anon 25000000\nfile 3000000\nkernel 5000000\nshmem 1000000\nslab 4000000\n");
    folder_write(folder, "v2/memory.current", "60000000\n");
    for (int version = 1; version <= 2; version++) {
        auto_free char *cgroup = xasprintf("%s/v%d", folder->path, version);
        struct cgroup_memory memory = usage_of_cgroup(cgroup);

        assert_int_equal(memory.held_bytes, 26000000);
        assert_int_equal(memory.cached_bytes, 7000000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cgroup_is_found_under_its_mount),
        cmocka_unit_test(a_figure_is_found_by_its_whole_key),
        in_folder(the_least_limit_above_the_jobs_is_their_capacity),
        in_folder(a_walk_in_single_steps_counts_each_file_once),
        in_folder(memory_that_is_on_its_way_in_or_out_is_no_cache),
        cmocka_unit_test(a_sample_of_a_tree_has_its_grandchildren),
        cmocka_unit_test(a_tag_is_read_from_another_process),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
