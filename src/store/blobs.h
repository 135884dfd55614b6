/* Which blobs each user has, and which workloads use them. A small blob's bytes are here too. */
#pragma once

#include "store/store.h"

#define BLOB_DIGEST_LENGTH 64

struct blob {
    uid_t uid;
    const char *digest;
    int64_t size_bytes;
    int64_t file;   /* the number that names its file, or UNSET if its bytes are in the store */
    int64_t run_id; /* for loading: if not 0, only a blob that this run uses is found */
};

struct blob_totals {
    int64_t count, size_bytes;
};

int blob_check_digest(const char *digest, struct error *err);

/* Fills in the rest from the uid and the digest, or gives -ENOENT. `bytes` may be NULL. */
int store_load_blob(struct store *store, struct blob *blob, struct buf *bytes, struct error *err);

/* `bytes` is NULL for a blob with a file. Keeping must follow in the same transaction. */
int store_save_blob(struct store *store, const struct blob *blob, const struct buf *bytes,
                    struct error *err);

/* Makes the task use the blob. With a task of 0, keeps it until that time or its next use. */
int store_keep_blob(struct store *store, const struct blob *blob, int64_t job_id, int64_t until_ms,
                    struct error *err);

/* Of one user, or with UNSET of all. */
int store_sum_blobs(struct store *store, int64_t uid, struct blob_totals *ret_totals,
                    struct error *err);

/* Returns 1 if a blob has that file, and 0 if none has. */
int store_has_blob_file(struct store *store, int64_t file, struct error *err);

/* These two need a transaction, do a short share of the work, and return 1 if more is left.
 *
 * The first ends all uses by the workloads whose runs finished before that time. It looks at those
 * after `*after_id`, which it advances. */
int store_expire_blob_uses(struct store *store, int64_t before_ms, int64_t *after_id,
                           struct error *err);

/* Deletes the blobs that nothing keeps, and adds the names of their files to `files`. */
int store_drop_blobs(struct store *store, int64_t now_ms, struct strv *files, struct error *err);
