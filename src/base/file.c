#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_REMOVAL_DEPTH 64

int file_read_fd(int fd, size_t max_bytes, struct buf *out)
{
    char chunk[16384];

    for (size_t total = 0; total <= max_bytes;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));

        if (got <= 0)
            return got < 0 ? -errno : 0;
        buf_add(out, chunk, got);
        total += got;
    }
    return -EFBIG;
}

int file_read(int dir_fd, const char *path, size_t max_bytes, struct buf *out)
{
    /* A job could have put a pipe in the place of a file. */
    auto_close int fd = openat(dir_fd, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    return fd < 0 ? -errno : file_read_fd(fd, max_bytes, out);
}

int file_write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t wrote = write(fd, (const char *)bytes + done, length - done);

        if (wrote >= 0)
            done += wrote;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

int file_replace(int dir_fd, const char *name, const void *bytes, size_t length)
{
    auto_free char *draft = xasprintf("%s.new", name);
    auto_close int fd = openat(
        dir_fd, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    int result = fd < 0 ? -errno : file_write_all(fd, bytes, length);

    if (result == 0 && renameat(dir_fd, draft, dir_fd, name) < 0)
        return -errno;
    return result;
}

int file_make_folders(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;

    const char *slash = strrchr(path, '/');

    if (errno != ENOENT || !slash || slash == path)
        return -errno;

    auto_free char *parent = xstrndup(path, slash - path);
    int result = file_make_folders(parent, mode);

    if (result == 0 && mkdir(path, mode) < 0 && errno != EEXIST)
        return -errno;
    return result;
}

/* A job's tree can be deeper than any stack or limit on descriptors. So what lies too deep is moved
 * up into the top folder, and removed from there. */
struct removal {
    int top_fd;
    bool moved;
};

static int remove_at(int dir_fd, const char *name, int depth, struct removal *removal);

static int remove_entries(DIR *folder, int depth, struct removal *removal)
{
    int result = 0;

    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        int removed = remove_at(dirfd(folder), entry->d_name, depth + 1, removal);
        result = result ? result : removed;
    }
    return result;
}

static int remove_from_top(DIR *top)
{
    struct removal removal = {dirfd(top)};
    int result;

    do {
        removal.moved = false;
        rewinddir(top);
        result = remove_entries(top, 0, &removal);
    } while (removal.moved);
    return result;
}

static int move_to_top(int dir_fd, const char *name, struct removal *removal)
{
    uint64_t random = 0;

    if (getrandom(&random, sizeof(random), 0) < 0 ||
        renameat(dir_fd, name, removal->top_fd, word_format("deep-%" PRIx64, random).text) < 0)
        return -errno;
    removal->moved = true;
    return 0;
}

static int remove_folder(int dir_fd, const char *name, int depth, struct removal *removal)
{
    struct stat outer, inner;

    if (fstat(dir_fd, &outer) < 0 || fstatat(dir_fd, name, &inner, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (inner.st_dev != outer.st_dev)
        return -EXDEV;
    /* Package caches make their folders read-only. */
    if (S_ISDIR(inner.st_mode) && (inner.st_mode & S_IRWXU) != S_IRWXU)
        fchmodat(dir_fd, name, S_IRWXU, AT_SYMLINK_NOFOLLOW);
    if (depth == MAX_REMOVAL_DEPTH)
        return move_to_top(dir_fd, name, removal);

    auto_close int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    if (!folder)
        return -errno;
    take_fd(&fd);

    int result = depth ? remove_entries(folder, depth, removal) : remove_from_top(folder);

    closedir(folder);
    if (result == 0 && unlinkat(dir_fd, name, AT_REMOVEDIR) < 0)
        return -errno;
    return result;
}

static int remove_at(int dir_fd, const char *name, int depth, struct removal *removal)
{
    if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -errno;
    /* This gives EBUSY for a mount point, even one of the same file system. */
    if (unlinkat(dir_fd, name, AT_REMOVEDIR) == 0)
        return 0;
    return errno == EBUSY ? -EXDEV : remove_folder(dir_fd, name, depth, removal);
}

int file_remove_tree(int dir_fd, const char *name)
{
    return remove_at(dir_fd, name, 0, NULL);
}

struct word file_short_path(int dir_fd, const char *name)
{
    return word_format("/proc/self/fd/%d/%s", dir_fd, name);
}

void file_close_from(int first)
{
    /* Unlike close_range, this also works on kernels before 5.9. */
    closefrom(first);
}
