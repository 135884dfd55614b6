#include "base/copy_list.h"

#include "base/file.h"
#include "base/json.h"

#include <dirent.h>
#include <unistd.h>

#define LIST_NAME ".gpuslice-copied"
#define MAX_LIST_BYTES (256 << 20)

/* Any write changes it, since a copy has its original's older time. A backup keeps it. */
static char *record_of(const char *path, const struct stat *info)
{
    if (S_ISDIR(info->st_mode))
        return xasprintf("folder %s", path);
    return xasprintf("%jd %jd.%09ld %s", (intmax_t)info->st_size, (intmax_t)info->st_mtim.tv_sec,
                     info->st_mtim.tv_nsec, path);
}

static char *parent_of(const char *folder)
{
    const char *slash = strrchr(folder, '/');

    return xstrndup(folder, slash ? (size_t)(slash - folder) : 0);
}

void copy_list_add(struct buf *list, const char *path, const struct stat *info)
{
    auto_free char *record = record_of(path, info);

    buf_add(list, record, strlen(record) + 1);
}

int copy_list_save(const struct buf *list, const char *folder)
{
    auto_free char *parent = parent_of(folder);
    auto_close int fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? -errno : file_replace(fd, LIST_NAME, list->data, list->length);
}

/* `prefix` is the folder's path with its slash, or "". */
static void remove_listed(int parent_fd, const char *name, const char *prefix,
                          const json_t *records)
{
    auto_close int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    bool bytecode = text_equal(name, BYTECODE_FOLDER);

    if (!folder)
        return;
    take_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat info;

        if (fstatat(dirfd(folder), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;

        auto_free char *path = xasprintf("%s%s", prefix, entry->d_name);
        auto_free char *record = record_of(path, &info), *inner = xasprintf("%s/", path);
        bool listed = json_object_get(records, record);

        if (S_ISDIR(info.st_mode) && (listed || text_equal(entry->d_name, BYTECODE_FOLDER)))
            remove_listed(dirfd(folder), entry->d_name, inner, records);
        else if (listed || (bytecode && text_ends_with(entry->d_name, ".pyc")))
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
    unlinkat(parent_fd, name, AT_REMOVEDIR);
}

int copy_list_remove(const char *folder)
{
    auto_free char *parent = parent_of(folder);
    auto_close int fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_json json_t *records = json_object();
    auto_buf struct buf list = {0};
    int result = fd < 0 ? -errno : file_read(fd, LIST_NAME, MAX_LIST_BYTES, &list);

    if (result < 0)
        return result;
    for (size_t at = 0; at < list.length; at += strlen(list.data + at) + 1)
        json_object_set_new_nocheck(records, list.data + at, json_true());
    remove_listed(fd, folder + strlen(parent) + 1, "", records);
    if (unlinkat(fd, LIST_NAME, 0) < 0)
        return -errno;
    rmdir(parent);
    return 0;
}
