/* The database is copied first, and says which logs and blobs belong with it. */
#include "control/backup/backup.h"

#include "base/file.h"
#include "base/home.h"
#include "base/log_reader.h"
#include "base/process.h"
#include "base/strv.h"
#include "control/blobs/private.h"
#include "executor/attempt.h"
#include "store/copy.h"
#include "supervisor/supervisor.h"

#include <dirent.h>
#include <limits.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define SERVER_FD PROCESS_FIRST_FD
#define COPY_NAME "backup.db"
#define COPY_LOCK "backup.lock"
#define MAX_DEPTH 256

struct backup {
    struct home home;
    struct tar tar;
};

static int send_packet(enum backup_packet kind, const void *bytes, size_t length)
{
    char first = (char)kind;
    struct iovec parts[] = {{&first, 1}, {(void *)bytes, length}};

    return sendmsg(SERVER_FD, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL) < 0
               ? -errno
               : 0;
}

static int send_piece(const void *bytes, size_t length)
{
    return send_packet(BACKUP_PIECE, bytes, length);
}

/* Jobs can write to some of these folders, so a name may be anything, and may go at any time. */
static bool is_passed_over(int code)
{
    return code == ENOENT || code == ELOOP || code == ENXIO || code == ENOTDIR || code == EACCES ||
           code == EWOULDBLOCK;
}

/* Gives -1, with `info` zeroed, for what is passed over. */
static int open_entry(int dir_fd, const char *path, const char *name, int *ret_fd,
                      struct stat *info, struct error *err)
{
    *info = (struct stat){0};
    *ret_fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (*ret_fd >= 0 && fstat(*ret_fd, info) == 0)
        return 0;
    if (!is_passed_over(errno))
        return error_sys(err, errno, "cannot read %.800s", path);
    if (errno != ENOENT)
        log_line("the backup leaves out %.800s: %s", path, strerror(errno));
    return 0;
}

/* A file of the server's, or a folder without its content. `ret_folder` may be NULL. */
static int add_own(struct backup *self, const char *path, int *ret_folder, struct error *err)
{
    auto_close int fd = -1;
    struct stat info;

    if (open_entry(self->home.fd, path, path, &fd, &info, err) < 0)
        return error_result(err);
    info.st_mtim.tv_nsec = 0; /* they would cost a header */
    if (S_ISREG(info.st_mode))
        return tar_add_file(&self->tar, path, &info, fd, err);
    if (!S_ISDIR(info.st_mode))
        return 0;
    if (ret_folder)
        *ret_folder = take_fd(&fd);
    return tar_add_entry(&self->tar, path, &info, NULL, err);
}

static struct strv list_folder(int fd)
{
    DIR *folder = fd < 0 ? NULL : fdopendir(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    struct strv names = {0};

    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            strv_add(&names, entry->d_name);
    if (folder)
        closedir(folder);
    return names;
}

/* A local attempt's record stays out: it names processes, which a restored server would end. A
 * pod's is needed, and so is how far its log has been copied. */
static int add_attempt(void *context, int64_t id, size_t attempt, struct error *err)
{
    struct backup *self = context;
    struct word folder = word_format(JOBS_FOLDER "/%s", attempt_folder_name(id, attempt).text);
    struct word log = log_segment_name((struct log_segment){0});
    auto_close int fd = -1;
    int result = add_own(self, folder.text, &fd, err);
    auto_strv struct strv names = list_folder(fd);

    for (size_t i = 0; i < names.count && result == 0; i++) {
        auto_free char *path = xasprintf("%s/%s", folder.text, names.items[i]);

        if (text_after(names.items[i], log.text) || self->home.on_cluster)
            result = add_own(self, path, NULL, err);
    }
    return result;
}

static int add_blob(void *context, int64_t file, struct error *err)
{
    return add_own(context, word_format(BLOBS_FOLDER "/%s", blob_file_name(file).text).text, NULL,
                   err);
}

static int add_tree(struct backup *self, int dir_fd, const char *path, int depth, struct error *err)
{
    const char *name = basename(path);
    auto_free char *target = xcalloc(PATH_MAX, 1);
    auto_close int fd = -1;
    struct stat info;

    if (readlinkat(dir_fd, name, target, PATH_MAX - 1) > 0 &&
        fstatat(dir_fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        return tar_add_entry(&self->tar, path, &info, target, err);
    if (open_entry(dir_fd, path, name, &fd, &info, err) < 0)
        return error_result(err);
    if (S_ISREG(info.st_mode))
        return tar_add_file(&self->tar, path, &info, fd, err);
    if (!S_ISDIR(info.st_mode) || depth > MAX_DEPTH)
        return 0;

    auto_strv struct strv names = list_folder(fd);
    int result = tar_add_entry(&self->tar, path, &info, NULL, err);

    for (size_t i = 0; i < names.count && result == 0; i++) {
        auto_free char *inner = xasprintf("%s/%s", path, names.items[i]);

        result = add_tree(self, fd, inner, depth + 1, err);
    }
    return result;
}

/* The copy has a name only while it is being made. One that a kill leaves goes with the next. */
static int copy_database(const struct home *home, struct store **ret_copy, struct error *err)
{
    auto_close int lock = openat(home->fd, COPY_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return error_sys(err, errno, "cannot lock %.800s/" COPY_LOCK, home->path);
    unlinkat(home->fd, COPY_NAME, 0);
    unlinkat(home->fd, COPY_NAME "-journal", 0);

    auto_close int fd = openat(home->fd, COPY_NAME, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int result = fd < 0 ? error_sys(err, errno, "cannot make %.800s/" COPY_NAME, home->path)
                        : store_copy(home->fd, home->path, HOME_DATABASE, COPY_NAME,
                                     EPOCH_OF_BACKUP, ret_copy, err);

    unlinkat(home->fd, COPY_NAME, 0);
    if (result == -ENOSPC)
        return error_fail(err, ENOSPC, "the disk of %.800s has no room for a copy of the database.",
                          home->path);
    return result < 0 ? result : take_fd(&fd);
}

static int add_database(struct backup *self, int fd, struct error *err)
{
    struct stat info;

    if (fstat(fd, &info) < 0)
        return error_sys(err, errno, "cannot read the copy of the database");
    info.st_mtim.tv_nsec = 0;
    /* Unpacked over another database, this keeps that one's log from being applied to ours. */
    if (tar_add_entry(&self->tar, HOME_DATABASE "-wal", &info, NULL, err) < 0)
        return error_result(err);
    return tar_add_file(&self->tar, HOME_DATABASE, &info, fd, err);
}

static int add_files(struct backup *self, struct store *copy, struct error *err)
{
    if (add_own(self, HOME_SHARED_MARK, NULL, err) < 0 ||
        add_own(self, HOME_CLUSTER_MARK, NULL, err) < 0 ||
        add_own(self, BLOBS_FOLDER, NULL, err) < 0 ||
        store_visit_blob_files(copy, add_blob, self, err) < 0 ||
        add_own(self, JOBS_FOLDER, NULL, err) < 0 ||
        store_visit_attempts(copy, add_attempt, self, err) < 0 ||
        add_own(self, HOME_USUAL_PROJECT, NULL, err) < 0)
        return error_result(err);
    return add_tree(self, self->home.fd, HOME_SNAPSHOTS, 0, err);
}

static int write_archive(struct backup *self, struct error *err)
{
    struct store *copy = NULL;
    auto_close int database = copy_database(&self->home, &copy, err);
    int result = database < 0 ? database : add_files(self, copy, err);

    store_close(copy);
    /* Last, so that an archive which was cut short cannot pass for a whole one. */
    if (result < 0 || add_database(self, database, err) < 0)
        return error_result(err);
    return tar_end(&self->tar, err);
}

int backup_main(void)
{
    struct backup self = {.tar.put = send_piece};
    struct error err;

    prctl(PR_SET_NAME, "gpuslice-backup");
    signal(SIGXFSZ, SIG_IGN);

    int result = home_open(&self.home, false, &err) ?: write_archive(&self, &err);

    if (result < 0)
        send_packet(BACKUP_FAILURE, err.message, strlen(err.message));
    else
        send_packet(BACKUP_END, NULL, 0);
    buf_clear(&self.tar.unsent);
    home_close(&self.home);
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int backup_start(const char *home_path, struct error *err)
{
    auto_strv struct strv env = {0};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, errno, "cannot start the backup");

    auto_close int ours = ends[0], theirs = ends[1];

    for (char **item = environ; *item; item++)
        strv_add(&env, *item);
    strv_setenv(&env, "GPUSLICE_HOME", home_path);

    pid_t pid =
        process_spawn_self((char *[]){"gpuslice", BACKUP_ROLE, NULL}, env.items, &theirs, 1);

    if (pid < 0 || fcntl(ours, F_SETFL, O_NONBLOCK) < 0)
        return error_sys(err, pid < 0 ? -pid : errno, "cannot start the backup");
    return take_fd(&ours);
}
