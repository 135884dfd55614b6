/* Reading blobs, and removing those that are no longer kept. */
#include "base/clock.h"
#include "control/blobs/private.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

static int add_file(struct blobs *blobs, const struct blob *blob, int64_t offset,
                    struct evbuffer *out, struct error *err)
{
    auto_close int fd =
        blobs_open_folder(blobs, false, err) < 0
            ? -1
            : openat(blobs->folder, blob_file_name(blob->file).text, O_RDONLY | O_CLOEXEC);
    struct stat info;

    if (fd < 0 || fstat(fd, &info) < 0)
        return error_sys(err, errno, "cannot open the server's file of the blob %s", blob->digest);
    if (info.st_size != blob->size_bytes)
        return error_fail(err, EBADMSG,
                          "the blob %s is damaged. Remove " BLOBS_FOLDER
                          "/%s from the server's state folder, and send it again.",
                          blob->digest, blob_file_name(blob->file).text);
    if (offset == blob->size_bytes)
        return 0;
    if (!blob_send_file(out, take_fd(&fd), offset, blob->size_bytes - offset))
        return error_fail(err, EIO, "cannot send the blob %s.", blob->digest);
    return 0;
}

int blobs_get(struct blobs *blobs, struct blob blob, int64_t offset, struct evbuffer *out,
              struct error *err)
{
    auto_buf struct buf bytes = {0};

    if (store_load_blob(blobs->store, &blob, &bytes, err) < 0)
        return error_result(err);
    if (offset > blob.size_bytes)
        return error_invalid(err, "offset=%" PRId64 " is beyond the blob's %" PRId64 " bytes.",
                             offset, blob.size_bytes);
    if (blob.file != UNSET)
        return add_file(blobs, &blob, offset, out, err);
    buf_drop(&bytes, offset);
    evbuffer_add(out, buf_text(&bytes), bytes.length);
    return 0;
}

json_t *blobs_describe(struct blobs *blobs, uid_t uid)
{
    struct blob_totals all, own;
    struct error err;

    if (store_sum_blobs(blobs->store, UNSET, &all, &err) < 0 ||
        store_sum_blobs(blobs->store, uid, &own, &err) < 0)
        return json_null();
    return json_pack("{sI sI sI sI}", "count", (json_int_t)all.count, "size_bytes",
                     (json_int_t)all.size_bytes, "own_size_bytes", (json_int_t)own.size_bytes,
                     "own_limit_bytes", (json_int_t)blobs->settings->blob_limit_bytes);
}

/* What an earlier server was still receiving or removing. */
static void remove_strays(struct blobs *blobs)
{
    int fd = openat(blobs->home_fd, BLOBS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    struct strv strays = {0};
    struct error err;
    int64_t file;

    if (!folder) {
        fd_close(&fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (text_to_count(entry->d_name, &file) &&
            store_has_blob_file(blobs->store, file, &err) == 0)
            strv_add(&strays, entry->d_name);
    closedir(folder);
    blobs_remove_files(blobs, &strays);
}

/* Returns 1 if more is left. */
static int sweep_some(struct blobs *blobs, struct error *err)
{
    int64_t now_ms = clock_wall_ms();
    auto_strv struct strv files = {0};
    int result = store_begin(blobs->store, err);

    if (result == 0)
        result = store_expire_blob_uses(blobs->store, now_ms - blobs->settings->blob_retention_ms,
                                        &blobs->swept_id, err);
    if (result == 0)
        result = store_drop_blobs(blobs->store, now_ms, &files, err);
    if (store_end(blobs->store, result < 0 ? result : 0, err) < 0)
        return error_result(err);
    blobs_remove_files(blobs, &files);
    return result;
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
    struct blobs *blobs = context;
    struct error err;
    int result = blobs->n_holds ? 0 : sweep_some(blobs, &err);

    (void)fd, (void)what;
    if (result < 0)
        log_line("cannot drop old blobs: %s", err.message);
    if (result > 0)
        evtimer_add(blobs->sweep_event, &(struct timeval){0});
    else
        blobs->swept_id = 0;
}

void blobs_sweep(struct blobs *blobs)
{
    uploads_expire(blobs);
    evtimer_add(blobs->sweep_event, &(struct timeval){0});
}

void blobs_hold(struct blobs *blobs, int change)
{
    blobs->n_holds += change;
    if (!blobs->n_holds)
        blobs_sweep(blobs);
}

struct blobs *blobs_new(struct event_base *loop, struct store *store,
                        const struct settings *settings, int home_fd)
{
    struct blobs *blobs = xcalloc(1, sizeof(*blobs));

    *blobs = (struct blobs){.loop = loop,
                            .store = store,
                            .settings = settings,
                            .home_fd = home_fd,
                            .folder = -1,
                            .done_pipe = {-1, -1},
                            .sweep_event = evtimer_new(loop, on_sweep, blobs)};
    TAILQ_INIT(&blobs->uploads);
    remove_strays(blobs);
    return blobs;
}

void blobs_free(struct blobs *blobs)
{
    if (!blobs)
        return;
    for (struct upload *upload = TAILQ_FIRST(&blobs->uploads), *next; upload; upload = next) {
        next = TAILQ_NEXT(upload, link);
        upload_free(upload);
    }
    if (blobs->done_event)
        event_free(blobs->done_event);
    event_free(blobs->sweep_event);
    fd_close(&blobs->done_pipe[0]);
    fd_close(&blobs->done_pipe[1]);
    fd_close(&blobs->folder);
    free(blobs);
}
