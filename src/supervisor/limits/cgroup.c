#include "supervisor/limits/cgroup.h"

#include "base/file.h"
#include "supervisor/limits/figures.h"

#include <dirent.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* The fields of a line of mountinfo, and those after its "-". */
enum {
    MOUNT_ROOT = 3,
    MOUNT_POINT = 4,
    MOUNT_TYPE = 0,
    MOUNT_OPTIONS = 2
};

static bool has_word(const char *text, const char *separators, const char *word)
{
    auto_strv struct strv words = strv_split(text, separators);

    for (size_t i = 0; i < words.count; i++)
        if (text_equal(words.items[i], word))
            return true;
    return false;
}

/* Lines are "4:cpu,cpuacct:/path", and "0::/path" for version 2. */
static char *path_in_hierarchy(const char *membership, const char *controller, bool *ret_v2)
{
    auto_strv struct strv lines = strv_split(membership, "\n");
    const char *unified = NULL;

    for (size_t i = 0; i < lines.count; i++) {
        char *controllers = strchr(lines.items[i], ':');
        char *path = controllers ? strchr(++controllers, ':') : NULL;

        if (!path)
            continue;
        *path++ = '\0';
        if (!*controllers)
            unified = path;
        if (has_word(controllers, ",", controller)) {
            *ret_v2 = false;
            return xstrdup(path);
        }
    }
    *ret_v2 = true;
    return xstrdup(unified);
}

/* The kernel writes a space as \040. */
static const char *unescape(char *field)
{
    char *to = field;

    for (const char *from = field; *from; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return field;
}

static bool mounts_controller(const char *line, const char *controller, bool v2)
{
    const char *dash = strstr(line, " - cgroup");
    auto_strv struct strv fields = strv_split(dash ? dash + 3 : "", " ");

    return fields.count > MOUNT_OPTIONS &&
           text_equal(fields.items[MOUNT_TYPE], v2 ? "cgroup2" : "cgroup") &&
           (v2 || has_word(fields.items[MOUNT_OPTIONS], ",", controller));
}

/* A container is often shown only its own part of a hierarchy. */
static char *folder_under_mount(const char *line, const char *path)
{
    auto_strv struct strv fields = strv_split(line, " ");

    if (fields.count <= MOUNT_POINT)
        return NULL;

    const char *root = unescape(fields.items[MOUNT_ROOT]);
    const char *rest = text_equal(root, "/") ? path : text_after(path, root);

    if (!rest || (*rest && *rest != '/') || text_after(rest, "/.."))
        return NULL;
    return xasprintf("%s%s", unescape(fields.items[MOUNT_POINT]),
                     text_equal(rest, "/") ? "" : rest);
}

char *cgroup_locate(const char *membership, const char *mounts, const char *controller)
{
    bool v2;
    auto_free char *path = path_in_hierarchy(membership, controller, &v2);
    auto_strv struct strv lines = strv_split(mounts, "\n");
    char *folder = NULL;

    /* Backwards, since a later mount may hide an earlier one. */
    for (size_t i = lines.count; path && !folder && i-- > 0;)
        if (mounts_controller(lines.items[i], controller, v2))
            folder = folder_under_mount(lines.items[i], path);
    return folder;
}

char *cgroup_of(pid_t pid, const char *controller)
{
    auto_buf struct buf membership = figures_read(word_format("/proc/%d", pid).text, "cgroup");
    auto_buf struct buf mounts = figures_read("/proc/self", "mountinfo");

    return cgroup_locate(buf_text(&membership), buf_text(&mounts), controller);
}

bool cgroup_has(const char *cgroup, const char *file)
{
    auto_free char *path = xasprintf("%s/%s", cgroup, file);

    return access(path, F_OK) == 0;
}

bool cgroup_climb(char *cgroup)
{
    char *slash = strrchr(cgroup, '/');

    if (!slash)
        return false;
    *slash = '\0';
    if (cgroup_has(cgroup, "cgroup.procs"))
        return true;
    *slash = '/';
    return false;
}

bool cgroup_is_v2(const char *cgroup)
{
    return cgroup_has(cgroup, "cgroup.controllers");
}

bool cgroup_lists(const char *cgroup, const char *file, const char *word)
{
    auto_buf struct buf text = figures_read(cgroup, file);

    return has_word(buf_text(&text), " \n", word);
}

int cgroup_make(const char *cgroup)
{
    if (mkdir(cgroup, 0755) < 0)
        return errno == EEXIST ? 0 : -errno;
    /* In spite of our umask, since runtimes size their pools by the limits that they find here. */
    return chmod(cgroup, 0755) < 0 ? -errno : 0;
}

int cgroup_write(const char *cgroup, const char *file, const char *text)
{
    auto_free char *path = xasprintf("%s/%s", cgroup, file);
    auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

int cgroup_write_number(const char *cgroup, const char *file, int64_t number)
{
    return cgroup_write(cgroup, file, word_format("%" PRId64, number).text);
}

int64_t cgroup_memory_limit_bytes(const char *cgroup)
{
    int64_t limit = max_i64(figures_get(cgroup, "memory.max", ""),
                            figures_get(cgroup, "memory.limit_in_bytes", ""));

    return limit > QUANTITY_MAX_BYTES ? UNSET : limit;
}

int64_t cgroup_cpu_limit_millis(const char *cgroup)
{
    auto_buf struct buf both = figures_read(cgroup, "cpu.max");
    const char *space = strchr(buf_text(&both), ' ');
    int64_t quota = space ? figures_at(&both, "") : figures_get(cgroup, "cpu.cfs_quota_us", "");
    int64_t period =
        space ? strtoll(space, NULL, 10) : figures_get(cgroup, "cpu.cfs_period_us", "");

    return quota > 0 && period > 0 ? quota * 1000 / period : UNSET;
}

struct strv cgroup_children(const char *cgroup)
{
    DIR *folder = opendir(cgroup);
    struct strv children = {0};

    if (!folder)
        return children;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_type == DT_DIR && !text_equal(entry->d_name, ".") &&
            !text_equal(entry->d_name, ".."))
            strv_take(&children, xasprintf("%s/%s", cgroup, entry->d_name));
    closedir(folder);
    return children;
}

pid_t *cgroup_processes(const char *cgroup, size_t *ret_count)
{
    auto_buf struct buf members = figures_read(cgroup, "cgroup.procs");
    struct buf pids = {0};

    for (char *rest = members.data, *end; rest; rest = end == rest ? NULL : end) {
        pid_t pid = (pid_t)strtol(rest, &end, 10);

        /* A process of another pid namespace is shown as 0. */
        if (pid > 0)
            buf_add(&pids, &pid, sizeof(pid));
    }
    *ret_count = pids.length / sizeof(pid_t);
    return (pid_t *)buf_take(&pids);
}

bool cgroup_destroy(const char *cgroup)
{
    if (rmdir(cgroup) == 0 || errno != EBUSY)
        return true;

    size_t count;
    auto_free pid_t *pids = cgroup_processes(cgroup, &count);
    auto_strv struct strv children = cgroup_children(cgroup);

    for (size_t i = 0; i < count; i++)
        kill(pids[i], SIGKILL);
    for (size_t i = 0; i < children.count; i++)
        cgroup_destroy(children.items[i]);
    return rmdir(cgroup) == 0 || errno != EBUSY;
}
