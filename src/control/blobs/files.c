/* The files of large blobs. Whatever may wait for the disk is done by a thread. */
#include "base/file.h"
#include "control/blobs/private.h"
#include "control/digest.h"
#include "model/quantity.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define SPARE_DISK_BYTES (2 * GIB)
#define SPARE_DISK_DIVISOR 20 /* for a small disk */
#define WRITE_BYTES (64 * 1024)

struct removal {
    int fd; /* closed at the end; the names are in this folder */
    struct strv names;
};

struct word blob_file_name(int64_t file)
{
    return word_format("%" PRId64, file);
}

static int disk_error(struct error *err, int code)
{
    return error_sys(err, code == EDQUOT ? ENOSPC : code,
                     "cannot store a blob in the server's state folder");
}

int blobs_open_folder(struct blobs *blobs, bool create, struct error *err)
{
    if (blobs->folder >= 0)
        return 0;
    if (create && mkdirat(blobs->home_fd, BLOBS_FOLDER, 0700) < 0 && errno != EEXIST)
        return disk_error(err, errno);
    blobs->folder = openat(blobs->home_fd, BLOBS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (blobs->folder < 0)
        return error_sys(err, errno, "cannot open " BLOBS_FOLDER " in the server's state folder");
    return 0;
}

static void *remove_files(void *context)
{
    struct removal *removal = context;

    for (size_t i = 0; i < removal->names.count; i++)
        if (unlinkat(removal->fd, removal->names.items[i], 0) < 0 && errno != ENOENT)
            log_line("cannot remove " BLOBS_FOLDER "/%s: %s", removal->names.items[i],
                     strerror(errno));
    fd_close(&removal->fd);
    strv_clear(&removal->names);
    free(removal);
    return NULL;
}

static void start_removal(struct removal taken)
{
    struct removal *removal = xcalloc(1, sizeof(*removal));
    pthread_t thread;

    *removal = taken;
    if (pthread_create(&thread, NULL, remove_files, removal) == 0)
        pthread_detach(thread);
    else
        remove_files(removal);
}

void blobs_remove_files(struct blobs *blobs, struct strv *names)
{
    struct error err;

    if (names->count && blobs_open_folder(blobs, false, &err) == 0)
        start_removal((struct removal){fcntl(blobs->folder, F_DUPFD_CLOEXEC, 0), strv_copy(names)});
    strv_clear(names);
}

/* Closing a file that was removed while it was being read is what frees its blocks. */
static void close_sent_file(const struct evbuffer_file_segment *segment, int flags, void *context)
{
    auto_free int *fd = context;
    struct stat info;

    (void)segment, (void)flags;
    if (fstat(*fd, &info) == 0 && info.st_nlink == 0)
        start_removal((struct removal){*fd});
    else
        fd_close(fd);
}

bool blob_send_file(struct evbuffer *out, int taken_fd, int64_t offset, int64_t length)
{
    struct evbuffer_file_segment *segment = evbuffer_file_segment_new(taken_fd, offset, length, 0);

    if (!segment) {
        fd_close(&taken_fd);
        return false;
    }

    int *fd = xcalloc(1, sizeof(*fd));

    *fd = taken_fd;
    evbuffer_file_segment_add_cleanup_cb(segment, close_sent_file, fd);
    /* With this flag libevent uses sendfile. Without it, it would map the file. */
    evbuffer_set_flags(out, EVBUFFER_FLAG_DRAINS_TO_FD);
    /* A failure drops our reference too. */
    if (evbuffer_add_file_segment(out, segment, 0, length) < 0)
        return false;
    evbuffer_file_segment_free(segment);
    return true;
}

int blobs_check_disk(const struct blobs *blobs, int64_t more_bytes, struct error *err)
{
    struct statvfs disk;

    /* Some file systems do not say. */
    if (fstatvfs(blobs->folder >= 0 ? blobs->folder : blobs->home_fd, &disk) < 0 || !disk.f_blocks)
        return 0;

    int64_t free_bytes = (int64_t)(disk.f_bavail * disk.f_frsize);
    int64_t spare_bytes =
        min_i64(SPARE_DISK_BYTES, (int64_t)(disk.f_blocks * disk.f_frsize / SPARE_DISK_DIVISOR));

    if (more_bytes <= free_bytes - spare_bytes)
        return 0;
    return error_fail(err, ENOSPC,
                      "the server's disk has no room for %s more of blobs: %s is free, and %s is "
                      "left to logs and the database. Make room, or `gpuslice delete` old runs.",
                      quantity_approximate_bytes(more_bytes).text,
                      quantity_approximate_bytes(free_bytes).text,
                      quantity_approximate_bytes(spare_bytes).text);
}

int blob_verify(struct sha256_ctx *hash, const char *digest, struct error *err)
{
    struct word found = digest_finish(hash);

    if (text_equal(found.text, digest))
        return 0;
    return error_invalid(err,
                         "the bytes that were sent as the blob %s have the SHA-256 %s. Did a file "
                         "change while it was read? Send it again from the start.",
                         digest, found.text);
}

static int write_piece(struct upload *upload, const struct blob_piece *piece, struct error *err)
{
    const struct blobs *blobs = upload->blobs;
    int64_t length = (int64_t)evbuffer_get_length(piece->bytes);
    auto_close int fd = openat(blobs->folder, blob_file_name(upload->blob.file).text,
                               O_WRONLY | O_CLOEXEC | (piece->offset ? 0 : O_CREAT | O_EXCL), 0600);
    uint8_t bytes[WRITE_BYTES];

    if (fd < 0 || lseek(fd, piece->offset, SEEK_SET) < 0)
        return disk_error(err, errno);
    for (int count; (count = evbuffer_remove(piece->bytes, bytes, sizeof(bytes))) > 0;) {
        int result = file_write_all(fd, bytes, count);

        if (result < 0)
            return disk_error(err, -result);
        sha256_update(&upload->hash, count, bytes);
    }
    if (piece->offset + length < piece->total_bytes) {
        /* Gigabytes left to the last sync would hold up the database's syncs behind them. */
        sync_file_range(fd, piece->offset, length, SYNC_FILE_RANGE_WRITE);
        return 0;
    }
    if (blob_verify(&upload->hash, upload->digest, err) < 0)
        return error_result(err);
    if (fdatasync(fd) < 0 || fsync(blobs->folder) < 0 || fsync(blobs->home_fd) < 0)
        return disk_error(err, errno);
    return 0;
}

void *upload_write(void *context)
{
    struct upload *upload = context;

    upload->result = write_piece(upload, upload->written, &upload->err);
    file_write_all(upload->blobs->done_pipe[1], &context, sizeof(context));
    return NULL;
}
