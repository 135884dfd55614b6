/* From pieces to a committed blob. */
#include "base/clock.h"
#include "base/process_tree.h"
#include "control/blobs/private.h"
#include "model/quantity.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_PIECE_BYTES (4 * MIB)
#define MAX_UPLOADS_PER_USER 1024
#define MAX_IDLE_MS HOUR_MS
#define UNUSED_LIFE_MS DAY_MS
#define MAX_FILE_NUMBER 1000000000000000000LL /* text_to_count reads what is below */

/* Up to this size a blob is one commit and no file. The database is read whole at each start. */
#define MAX_INLINE_BYTES (16 * 1024LL)

static int64_t length_of(const struct blob_piece *piece)
{
    return (int64_t)evbuffer_get_length(piece->bytes);
}

static void answer(const struct blob_piece *piece, int result, struct blob_receipt *receipt,
                   const struct error *err)
{
    receipt->digest = piece->digest;
    piece->answer(piece->context, result < 0 ? NULL : receipt, result < 0 ? err : NULL);
}

static void remove_first_piece(struct upload *upload)
{
    struct waiting_piece *first = STAILQ_FIRST(&upload->pieces);

    STAILQ_REMOVE_HEAD(&upload->pieces, link);
    evbuffer_free(first->piece.bytes);
    free(first);
}

/* Back to where nothing has been received. */
static void discard(struct upload *upload)
{
    struct strv names = {0};

    if (upload->blob.file != UNSET)
        strv_add(&names, blob_file_name(upload->blob.file).text);
    blobs_remove_files(upload->blobs, &names);
    upload->blob.file = UNSET;
    upload->received_bytes = 0;
}

void upload_free(struct upload *upload)
{
    if (upload->writing)
        pthread_join(upload->writer, NULL);
    while (!STAILQ_EMPTY(&upload->pieces))
        remove_first_piece(upload);
    discard(upload);
    TAILQ_REMOVE(&upload->blobs->uploads, upload, link);
    free(upload);
}

void uploads_expire(struct blobs *blobs)
{
    for (struct upload *upload = TAILQ_FIRST(&blobs->uploads), *next; upload; upload = next) {
        next = TAILQ_NEXT(upload, link);
        if (!upload->writing && clock_steady_ms() - upload->active_ms > MAX_IDLE_MS)
            upload_free(upload);
    }
}

/* At the limit, the user's longest idle upload makes way. Its sender is told to start again. */
static struct upload *find_or_add_upload(struct blobs *blobs, const struct blob_piece *piece)
{
    struct upload *upload, *idle = NULL;
    size_t count = 0;

    TAILQ_FOREACH(upload, &blobs->uploads, link) {
        if (upload->blob.uid != piece->uid)
            continue;
        if (upload->blob.size_bytes == piece->total_bytes &&
            text_equal(upload->digest, piece->digest))
            return upload;
        if (!idle && !upload->writing)
            idle = upload;
        count++;
    }
    if (count >= MAX_UPLOADS_PER_USER && idle && length_of(piece))
        upload_free(idle);
    upload = xcalloc(1, sizeof(*upload));
    upload->blobs = blobs;
    upload->blob = (struct blob){piece->uid, upload->digest, piece->total_bytes, UNSET};
    snprintf(upload->digest, sizeof(upload->digest), "%s", piece->digest);
    STAILQ_INIT(&upload->pieces);
    TAILQ_INSERT_TAIL(&blobs->uploads, upload, link);
    return upload;
}

/* Other uploads count with what has come of them, so that an abandoned one reserves nothing. Every
 * piece is checked, so that together they still cannot exceed a limit. */
static int check_room(const struct upload *upload, struct error *err)
{
    const struct blobs *blobs = upload->blobs;
    const struct settings *settings = blobs->settings;
    int64_t size_bytes = upload->blob.size_bytes;
    const struct upload *other;
    struct blob_totals totals;

    if (size_bytes > settings->blob_size_limit_bytes)
        return error_refuse(err, EFBIG,
                            "a blob of %s is larger than the server's blob-size-limit of %s. Pass "
                            "a path on shared storage, or have an admin raise the limit with "
                            "`gpuslice server set`.",
                            quantity_approximate_bytes(size_bytes).text,
                            quantity_format_bytes(settings->blob_size_limit_bytes).text);
    if (store_sum_blobs(blobs->store, upload->blob.uid, &totals, err) < 0)
        return error_result(err);
    TAILQ_FOREACH(other, &blobs->uploads, link)
        if (other != upload && other->blob.uid == upload->blob.uid)
            totals.size_bytes += other->received_bytes;
    if (totals.size_bytes + size_bytes > settings->blob_limit_bytes)
        return error_refuse(err, EFBIG,
                            "your blobs take %s, and %s more would exceed the server's blob-limit "
                            "of %s. Remove finished runs with `gpuslice delete`, or have an admin "
                            "raise the limit with `gpuslice server set`.",
                            quantity_approximate_bytes(totals.size_bytes).text,
                            quantity_approximate_bytes(size_bytes).text,
                            quantity_format_bytes(settings->blob_limit_bytes).text);
    return blobs_check_disk(blobs, size_bytes - upload->received_bytes, err);
}

/* `added` is NULL for a blob that is there already. */
static int commit(struct store *store, const struct blob_piece *piece, const struct blob *added,
                  const struct buf *bytes, struct error *err)
{
    int result = store_begin(store, err);

    if (result == 0 && added)
        result = store_save_blob(store, added, bytes, err);
    if (result == 0)
        result = store_keep_blob(store, &(struct blob){piece->uid, piece->digest}, piece->job_id,
                                 clock_wall_ms() + UNUSED_LIFE_MS, err);
    return store_end(store, result, err);
}

static int add_inline(const struct upload *upload, const struct blob_piece *piece,
                      struct error *err)
{
    auto_buf struct buf bytes = {0};
    struct sha256_ctx hash;

    if (length_of(piece))
        buf_add(&bytes, evbuffer_pullup(piece->bytes, -1), length_of(piece));
    sha256_init(&hash);
    sha256_update(&hash, bytes.length, (const uint8_t *)buf_text(&bytes));
    if (blob_verify(&hash, piece->digest, err) < 0)
        return error_result(err);
    return commit(upload->blobs->store, piece, &upload->blob, &bytes, err);
}

static void on_written(evutil_socket_t fd, short what, void *context);

static int start_writer(struct upload *upload, const struct blob_piece *piece, struct error *err)
{
    struct blobs *blobs = upload->blobs;

    if (blobs_open_folder(blobs, true, err) < 0)
        return error_result(err);
    if (!blobs->done_event) {
        if (pipe2(blobs->done_pipe, O_CLOEXEC) < 0)
            return error_sys(err, errno, "cannot store a blob");
        blobs->done_event =
            event_new(blobs->loop, blobs->done_pipe[0], EV_READ | EV_PERSIST, on_written, NULL);
        event_add(blobs->done_event, NULL);
    }
    if (!upload->received_bytes) {
        /* Never reused, so that removing a blob's old file cannot hit its new one. */
        upload->blob.file = process_tag_new() % MAX_FILE_NUMBER;
        sha256_init(&upload->hash);
    }
    upload->received_bytes += length_of(piece);
    upload->written = piece;

    int code = pthread_create(&upload->writer, NULL, upload_write, upload);

    upload->writing = code == 0;
    return code ? error_sys(err, code, "cannot start a thread to store a blob") : 0;
}

/* Returns 1 if so. A blob whose file somebody removed can be sent again. */
static int is_stored(struct blobs *blobs, struct blob *blob, struct error *err)
{
    int result = store_load_blob(blobs->store, blob, NULL, err);

    if (result < 0)
        return result == -ENOENT ? 0 : result;
    return blob->file == UNSET ||
           (blobs_open_folder(blobs, false, err) == 0 &&
            faccessat(blobs->folder, blob_file_name(blob->file).text, F_OK, 0) == 0);
}

/* The receipt is void if that leaves the upload writing. */
static int take_piece(struct upload *upload, const struct blob_piece *piece,
                      struct blob_receipt *ret_receipt, struct error *err)
{
    struct blob stored = {piece->uid, piece->digest, .run_id = piece->run_id};
    int result = is_stored(upload->blobs, &stored, err);

    if (result > 0) {
        discard(upload);
        *ret_receipt = (struct blob_receipt){BLOB_WAS_THERE, .received_bytes = stored.size_bytes};
        return commit(upload->blobs->store, piece, NULL, NULL, err);
    }
    if (result < 0 || check_room(upload, err) < 0)
        return error_result(err);
    if (length_of(piece) == piece->total_bytes && piece->total_bytes <= MAX_INLINE_BYTES) {
        discard(upload);
        *ret_receipt = (struct blob_receipt){BLOB_ADDED, .received_bytes = piece->total_bytes};
        return add_inline(upload, piece, err);
    }
    *ret_receipt = (struct blob_receipt){BLOB_UNFINISHED, .received_bytes = upload->received_bytes};
    if (piece->offset != upload->received_bytes || !length_of(piece))
        return 0;
    return start_writer(upload, piece, err);
}

static void conclude_first_piece(struct upload *upload, int result, struct blob_receipt *receipt,
                                 const struct error *err)
{
    if (result < 0)
        discard(upload);
    answer(&STAILQ_FIRST(&upload->pieces)->piece, result, receipt, err);
    remove_first_piece(upload);
}

/* May free the upload. */
static void take_waiting_pieces(struct upload *upload)
{
    while (!upload->writing && !STAILQ_EMPTY(&upload->pieces)) {
        struct blob_receipt receipt = {0};
        struct error err;
        int result = take_piece(upload, &STAILQ_FIRST(&upload->pieces)->piece, &receipt, &err);

        if (!upload->writing)
            conclude_first_piece(upload, result, &receipt, &err);
    }
    upload->active_ms = clock_steady_ms();
    TAILQ_REMOVE(&upload->blobs->uploads, upload, link);
    TAILQ_INSERT_TAIL(&upload->blobs->uploads, upload, link);
    if (!upload->received_bytes)
        upload_free(upload);
}

static void on_written(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    if (read(fd, &context, sizeof(context)) != sizeof(context))
        return;

    struct upload *upload = context;
    struct blob_receipt receipt = {BLOB_UNFINISHED, .received_bytes = upload->received_bytes};

    pthread_join(upload->writer, NULL);
    upload->writing = false;

    int result = upload->result;

    if (result == 0 && upload->received_bytes == upload->blob.size_bytes) {
        receipt.state = BLOB_ADDED;

        /* A job has to send one that its run does not use, to show that it has it. */
        bool is_new =
            is_stored(upload->blobs, &(struct blob){upload->blob.uid, upload->blob.digest},
                      &upload->err) <= 0;

        result = commit(upload->blobs->store, upload->written, is_new ? &upload->blob : NULL, NULL,
                        &upload->err);
        if (result == 0 && is_new)
            upload->blob.file = UNSET; /* it is the store's now */
        discard(upload);
    }
    conclude_first_piece(upload, result, &receipt, &upload->err);
    take_waiting_pieces(upload);
}

static int check_piece(const struct blob_piece *piece, struct error *err)
{
    if (blob_check_digest(piece->digest, err) < 0)
        return error_result(err);
    if (length_of(piece) > MAX_PIECE_BYTES)
        return error_refuse(err, EFBIG,
                            "a piece of a blob has at most %s. Send more in several, each with "
                            "?size=TOTAL&offset=N.",
                            quantity_format_bytes(MAX_PIECE_BYTES).text);
    if (piece->offset > piece->total_bytes - length_of(piece))
        return error_invalid(err,
                             "%" PRId64 " bytes at offset=%" PRId64 " end beyond size=%" PRId64
                             ", which must be that of the whole blob.",
                             length_of(piece), piece->offset, piece->total_bytes);
    return 0;
}

void blobs_put(struct blobs *blobs, const struct blob_piece *piece)
{
    struct error err;

    if (check_piece(piece, &err) < 0) {
        piece->answer(piece->context, NULL, &err);
        return;
    }

    struct upload *upload = find_or_add_upload(blobs, piece);
    struct waiting_piece *waiting = xcalloc(1, sizeof(*waiting));

    waiting->piece = *piece;
    waiting->piece.digest = upload->digest;
    waiting->piece.bytes = evbuffer_new();
    evbuffer_add_buffer(waiting->piece.bytes, piece->bytes);
    STAILQ_INSERT_TAIL(&upload->pieces, waiting, link);
    take_waiting_pieces(upload);
}
