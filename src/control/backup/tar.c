#include "control/backup/tar.h"

#include "base/text.h"

#include <stdio.h>
#include <unistd.h>

#define BLOCK_BYTES 512
#define NAME_BYTES 100
#define LARGEST_SIZE 077777777777LL
#define LARGEST_ID 07777777

/* ustar */
struct header {
    char name[NAME_BYTES], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8];
    char type;
    char target[NAME_BYTES], magic[6], version[2];
    char unused[247];
};

_Static_assert(sizeof(struct header) == BLOCK_BYTES, "a header is one block");

static const char zeros[2 * BLOCK_BYTES];

static int send_pieces(struct tar *tar, size_t least, struct error *err)
{
    while (tar->unsent.length >= least) {
        size_t length = min_i64(tar->unsent.length, TAR_PIECE_BYTES);
        int result = tar->put(tar->unsent.data, length);

        if (result < 0)
            return error_sys(err, -result, "cannot pass the archive on");
        buf_drop(&tar->unsent, length);
    }
    return 0;
}

static void pad(struct tar *tar, int64_t size)
{
    buf_add(&tar->unsent, zeros, (BLOCK_BYTES - size % BLOCK_BYTES) % BLOCK_BYTES);
}

/* What does not fit is left at zero, and stands in a record. */
static void put_octal(char *field, size_t size, uint64_t number)
{
    bool fits = number >> 3 * (size - 1) == 0;

    for (size_t i = size - 1; i-- > 0; number >>= 3)
        field[i] = (char)('0' + (fits ? number & 7 : 0));
}

static void add_header(struct tar *tar, char type, const char *path, const struct stat *info,
                       int64_t size, const char *target)
{
    struct header header = {.type = type, .magic = "ustar", .version = {'0', '0'}};
    unsigned sum = 0;

    memcpy(header.name, path, strnlen(path, sizeof(header.name)));
    memcpy(header.target, target, strnlen(target, sizeof(header.target)));
    put_octal(header.mode, sizeof(header.mode), info->st_mode & 0777);
    put_octal(header.uid, sizeof(header.uid), geteuid());
    put_octal(header.gid, sizeof(header.gid), getegid());
    put_octal(header.size, sizeof(header.size), size);
    put_octal(header.mtime, sizeof(header.mtime), info->st_mtime);
    memset(header.checksum, ' ', sizeof(header.checksum));
    for (size_t i = 0; i < sizeof(header); i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof(header.checksum), "%06o", sum & 0777777);
    buf_add(&tar->unsent, &header, sizeof(header));
}

/* A record starts with its length, which counts its own digits. */
static void add_record(struct buf *records, const char *key, const char *value)
{
    size_t rest = strlen(" =\n") + strlen(key) + strlen(value), length = rest;

    while (length != rest + snprintf(NULL, 0, "%zu", length))
        length++;
    buf_printf(records, "%zu %s=%s\n", length, key, value);
}

/* What ustar has no room for goes into a pax header before it. */
static void add_headers(struct tar *tar, const char *path, const struct stat *info, int64_t size,
                        const char *target)
{
    auto_buf struct buf records = {0};

    if (strlen(path) > NAME_BYTES)
        add_record(&records, "path", path);
    if (target && strlen(target) > NAME_BYTES)
        add_record(&records, "linkpath", target);
    if (size > LARGEST_SIZE)
        add_record(&records, "size", word_format("%jd", (intmax_t)size).text);
    if (geteuid() > LARGEST_ID)
        add_record(&records, "uid", word_format("%u", geteuid()).text);
    if (getegid() > LARGEST_ID)
        add_record(&records, "gid", word_format("%u", getegid()).text);
    if (info->st_mtim.tv_nsec)
        add_record(&records, "mtime",
                   word_format("%jd.%09ld", (intmax_t)info->st_mtime, info->st_mtim.tv_nsec).text);
    if (records.length) {
        add_header(tar, 'x', "PaxHeader", info, (int64_t)records.length, "");
        buf_add(&tar->unsent, records.data, records.length);
        pad(tar, (int64_t)records.length);
    }
    add_header(tar,
               target                   ? '2'
               : S_ISDIR(info->st_mode) ? '5'
                                        : '0',
               path, info, size, target ?: "");
}

int tar_add_entry(struct tar *tar, const char *path, const struct stat *info, const char *target,
                  struct error *err)
{
    add_headers(tar, path, info, 0, target);
    return send_pieces(tar, TAR_PIECE_BYTES, err);
}

int tar_add_file(struct tar *tar, const char *path, const struct stat *info, int fd,
                 struct error *err)
{
    char bytes[TAR_PIECE_BYTES];

    add_headers(tar, path, info, info->st_size, NULL);
    for (int64_t done = 0, length; done < info->st_size; done += length) {
        int64_t wanted = min_i64(sizeof(bytes), info->st_size - done);

        if ((length = pread(fd, bytes, wanted, done)) < 0)
            return error_sys(err, errno, "cannot read %.800s", path);
        if (length == 0)
            memset(bytes, 0, length = wanted);
        buf_add(&tar->unsent, bytes, length);
        if (send_pieces(tar, TAR_PIECE_BYTES, err) < 0)
            return error_result(err);
    }
    pad(tar, info->st_size);
    return send_pieces(tar, TAR_PIECE_BYTES, err);
}

int tar_end(struct tar *tar, struct error *err)
{
    buf_add(&tar->unsent, zeros, sizeof(zeros));
    return send_pieces(tar, 1, err);
}
