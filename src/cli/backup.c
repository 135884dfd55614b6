/* `server backup`. An earlier backup is replaced only by one that is whole and on disk. */
#include "base/file.h"
#include "cli/command.h"

#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define DRAFT_SUFFIX ".partial"

static int receive(struct client *client, int fd, const char *path, int64_t *size,
                   struct error *err)
{
    auto_exchange struct exchange exchange = EXCHANGE_NONE;
    struct buf *body = &exchange.reply.body;

    if (exchange_start(&exchange, client, "POST", "server/backup", NULL, err) < 0)
        return error_result(err);
    for (;;) {
        int result = file_write_all(fd, buf_text(body), body->length);

        if (result < 0)
            return error_sys(err, -result, "cannot write %.800s", path);
        *size += (int64_t)body->length;
        buf_drop(body, body->length);
        if (exchange.reply.phase == HTTP_DONE)
            return 0;
        if (exchange_read(&exchange, err) < 0)
            return error_fail(err, EIO,
                              "the backup was cut short, so it is of no use. If the server still "
                              "runs, its log says why.");
    }
}

static int put_in_place(int fd, const char *draft, const char *path, struct error *err)
{
    auto_free char *copy = xstrdup(path);
    auto_close int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fsync(fd) < 0 || rename(draft, path) < 0)
        return error_sys(err, errno, "cannot write %.800s", path);
    /* Some file systems cannot. */
    fsync(folder);
    return 0;
}

static int save(struct client *client, const char *path, int64_t *size, struct error *err)
{
    struct stat info;

    /* A pipe or a device is written to, and never replaced. */
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode)) {
        auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);

        return fd < 0 ? error_sys(err, errno, "cannot write %.800s", path)
                      : receive(client, fd, path, size, err);
    }

    auto_free char *real = realpath(path, NULL);
    auto_free char *draft = xasprintf("%s.XXXXXX" DRAFT_SUFFIX, real ?: path);
    auto_close int fd = mkostemps(draft, strlen(DRAFT_SUFFIX), O_CLOEXEC);

    if (fd < 0)
        return error_sys(err, errno, "cannot write %.800s", path);

    int result = receive(client, fd, path, size, err) ?: put_in_place(fd, draft, real ?: path, err);

    if (result < 0)
        unlink(draft);
    return result;
}

static char *choose_path(const char *given)
{
    time_t now = time(NULL);
    struct stat info;
    struct tm parts;
    char name[64];

    if (stat(given, &info) < 0 || !S_ISDIR(info.st_mode))
        return xstrdup(given);
    strftime(name, sizeof(name), "gpuslice-%Y%m%dT%H%M%SZ.tar", gmtime_r(&now, &parts));
    return xasprintf("%s%s%s", given, text_ends_with(given, "/") ? "" : "/", name);
}

static bool is_stdout(const char *path)
{
    struct stat file, out;

    return text_equal(path, "-") || (text_after(path, "/dev/") && stat(path, &file) == 0 &&
                                     fstat(STDOUT_FILENO, &out) == 0 && file.st_dev == out.st_dev &&
                                     file.st_ino == out.st_ino);
}

static int check_name(const char *path, struct error *err)
{
    static const char *const packed[] = {".gz", ".tgz", ".zst", ".xz", ".bz2", ".zip"};

    if (is_stdout(path) && isatty(STDOUT_FILENO))
        return error_invalid(err, "a backup is not for a terminal. Name a file, or add a pipe.");
    if (text_equal(basename((char *)path), HOME_DATABASE))
        return error_invalid(err, "a backup is a tar archive, not a database. Try backup.tar.");
    for (size_t i = 0; i < ARRAY_LEN(packed); i++)
        if (text_ends_with(path, packed[i]))
            return error_invalid(err, "a backup is a plain tar archive. To compress it: gpuslice "
                                      "server backup - | gzip > backup.tar.gz");
    return 0;
}

int command_server_backup(struct invocation *call, struct error *err)
{
    auto_free char *path = choose_path(call->words.items[0]);
    int64_t size = 0;

    if (check_name(path, err) < 0)
        return error_result(err);
    signal(SIGXFSZ, SIG_IGN);
    if (is_stdout(call->words.items[0]))
        return receive(&call->client, STDOUT_FILENO, "the backup", &size, err);
    if (save(&call->client, path, &size, err) < 0)
        return error_result(err);

    auto_json json_t *result =
        json_pack("{so sI}", "file", json_text(path), "size_bytes", (json_int_t)size);

    if (!output_data(call->format, result))
        output_line("Backed up to %s (%s).", path, quantity_approximate_bytes(size).text);
    return EXIT_DONE;
}
