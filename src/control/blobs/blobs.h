/* Users' blobs: bytes that are named by their SHA-256 and never interpreted. See docs/blobs.md. */
#pragma once

#include "model/settings.h"
#include "store/blobs.h"

#include <event2/buffer.h>
#include <event2/event.h>

struct blobs;

/* The store, the settings and the state folder must outlive it. Freeing answers nobody. */
struct blobs *blobs_new(struct event_base *loop, struct store *store,
                        const struct settings *settings, int home_fd);
void blobs_free(struct blobs *blobs);

struct blob_receipt {
    enum {
        BLOB_UNFINISHED,
        BLOB_ADDED,
        BLOB_WAS_THERE
    } state;
    const char *digest;
    int64_t received_bytes;
};

struct blob_piece {
    uid_t uid;
    int64_t job_id, run_id; /* or 0 */
    const char *digest;
    int64_t total_bytes, offset;
    struct evbuffer *bytes;

    /* Called once, now or later, with either a receipt or an error. */
    void (*answer)(void *context, const struct blob_receipt *receipt, const struct error *err);
    void *context;
};

/* May move the bytes out of their buffer. */
void blobs_put(struct blobs *blobs, const struct blob_piece *piece);

/* Adds the blob from that offset on. `out` must be bound for a socket, and not be read. */
int blobs_get(struct blobs *blobs, struct blob blob, int64_t offset, struct evbuffer *out,
              struct error *err);

/* Starts to remove what is no longer kept. */
void blobs_sweep(struct blobs *blobs);

/* Counts those who are copying the files. While there are any, nothing is removed. */
void blobs_hold(struct blobs *blobs, int change);

/* What all users' blobs take, and that user's. Null if that cannot be read. */
json_t *blobs_describe(struct blobs *blobs, uid_t uid);
