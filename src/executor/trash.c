/* Unlinking a large log or a scratch folder can take seconds, so a thread does it. What a server
 * leaves unfinished, the next one finishes. */
#include "executor/trash.h"

#include "base/file.h"
#include "base/process_tree.h"

#include <dirent.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRASH_FOLDER "trash"

static int open_trash(const struct home *home)
{
    return openat(home->fd, TRASH_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void *remove_all(void *context)
{
    DIR *trash = context;

    for (const struct dirent *entry; (entry = readdir(trash));) {
        int result = entry->d_name[0] == '.' ? 0 : file_remove_tree(dirfd(trash), entry->d_name);

        /* Another such thread may have been quicker. */
        if (result < 0 && result != -ENOENT && result != -ENOTEMPTY)
            log_line("cannot remove " TRASH_FOLDER "/%s: %s", entry->d_name, strerror(-result));
    }
    closedir(trash);
    return NULL;
}

void trash_empty(const struct home *home)
{
    int fd = open_trash(home);
    DIR *trash = fd < 0 ? NULL : fdopendir(fd);
    pthread_t thread;

    if (!trash)
        fd_close(&fd);
    else if (pthread_create(&thread, NULL, remove_all, trash) == 0)
        pthread_detach(thread);
    else
        remove_all(trash);
}

void trash_put(const struct home *home, int dir_fd, const char *name)
{
    struct word target = word_format(TRASH_FOLDER "/%" PRIx64, process_tag_new());

    mkdirat(home->fd, TRASH_FOLDER, 0700);
    if (renameat(dir_fd, name, home->fd, target.text) == 0)
        trash_empty(home);
    else
        file_remove_tree(dir_fd, name); /* a full disk has no room even for a new name */
}
