/* Writes a POSIX tar archive as a stream. All entries belong to the calling account. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <sys/stat.h>

#define TAR_PIECE_BYTES (64 * 1024)

struct tar {
    /* Takes at most TAR_PIECE_BYTES. Returns zero or a negative errno. */
    int (*put)(const void *bytes, size_t length);
    struct buf unsent;
};

/* A folder, an empty file, or with `target` a link. Of `info`, the mode and the time are kept. */
int tar_add_entry(struct tar *tar, const char *path, const struct stat *info, const char *target,
                  struct error *err);

/* Exactly as many bytes as `info` says, even if the file has grown or shrunk since. */
int tar_add_file(struct tar *tar, const char *path, const struct stat *info, int fd,
                 struct error *err);

int tar_end(struct tar *tar, struct error *err);
