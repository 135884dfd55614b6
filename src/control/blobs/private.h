#pragma once

#include "control/blobs/blobs.h"

#include <nettle/sha2.h>
#include <pthread.h>
#include <sys/queue.h>

#define BLOBS_FOLDER "blobs"

/* A piece that waits for its turn. It owns its bytes. */
struct waiting_piece {
    struct blob_piece piece;
    STAILQ_ENTRY(waiting_piece) link;
};

/* A blob on its way into a file, which all who send it share. The file has its final name from the
 * start: only the commit at the end makes it a blob. */
struct upload {
    TAILQ_ENTRY(upload) link;
    struct blobs *blobs;
    struct blob blob;
    char digest[BLOB_DIGEST_LENGTH + 1];
    int64_t received_bytes; /* with the piece that is being written */
    int64_t active_ms;
    STAILQ_HEAD(, waiting_piece) pieces;

    /* While `writing`, the thread has the first piece and what follows here. */
    bool writing;
    pthread_t writer;
    const struct blob_piece *written;
    struct sha256_ctx hash;
    int result;
    struct error err;
};

struct blobs {
    struct event_base *loop;
    struct store *store;
    const struct settings *settings;
    int home_fd;
    int folder; /* or -1 until it is needed */

    TAILQ_HEAD(, upload) uploads; /* the longest idle first */
    int done_pipe[2];             /* a writer that is done sends its upload's address */
    struct event *done_event;

    struct event *sweep_event;
    int n_holds;
    int64_t swept_id; /* how far the present sweep has come among the workloads */
};

/* files.c */
struct word blob_file_name(int64_t file);
int blobs_open_folder(struct blobs *blobs, bool create, struct error *err);

/* In the background. Leaves the list empty. */
void blobs_remove_files(struct blobs *blobs, struct strv *names);

/* Adds that much of the file to a buffer that is bound for a socket, without reading it. */
bool blob_send_file(struct evbuffer *out, int taken_fd, int64_t offset, int64_t length);

/* Refuses what would leave too little of the disk to the jobs' logs and the database. */
int blobs_check_disk(const struct blobs *blobs, int64_t more_bytes, struct error *err);

/* Refuses bytes that the digest does not name. */
int blob_verify(struct sha256_ctx *hash, const char *digest, struct error *err);

/* A writer's whole life. After the last piece, the file is verified and durable. */
void *upload_write(void *upload);

/* upload.c */
void upload_free(struct upload *upload);
void uploads_expire(struct blobs *blobs);
