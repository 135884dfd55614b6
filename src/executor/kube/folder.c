/* An attempt's folder on the server's machine, with its record and its log.
 *
 * The record has "podN" for each pod that may have run, "namespace", "master", "cause" once the
 * attempt is ending, and "outcome" when it has ended. */
#include "base/file.h"
#include "executor/kube/private.h"
#include "executor/trash.h"
#include "supervisor/supervisor.h"

#include <sys/stat.h>
#include <unistd.h>

static int open_named(const struct kube *kube, int64_t id, size_t attempt)
{
    int fd = openat(kube->jobs_fd, attempt_folder_name(id, attempt).text,
                    O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

int folder_open(struct run *run, bool afresh, struct error *err)
{
    const struct kube *kube = run->kube;
    const struct order *order = &run->order;
    struct word name = attempt_folder_name(order->id, order->number);

    if (afresh && order->number > WORKLOAD_KEPT_LOGS)
        trash_put(kube->home, kube->jobs_fd,
                  attempt_folder_name(order->id, order->number - WORKLOAD_KEPT_LOGS).text);
    /* One that exists is from a database that has since been replaced. */
    if (afresh && faccessat(kube->jobs_fd, name.text, F_OK, 0) == 0)
        trash_put(kube->home, kube->jobs_fd, name.text);
    if ((mkdirat(kube->jobs_fd, name.text, 0700) < 0 && errno != EEXIST) ||
        (run->folder_fd = open_named(kube, order->id, order->number)) < 0)
        return error_sys(err, errno, "Cannot make its folder");
    json_decref(run->record);
    run->record = attempt_record_document(run->folder_fd);
    if (log_writer_open(&run->log, run->folder_fd, kube->settings.log_limit_bytes, false, err) < 0)
        return error_result(err);
    if (!afresh)
        log_writer_resume(&run->log);
    return 0;
}

void folder_close(struct run *run)
{
    if (run->log.first >= 0)
        log_writer_mark_dropped(&run->log);
    log_writer_close(&run->log);
    fd_close(&run->folder_fd);
}

int folder_record(struct run *run, json_t *taken, bool durable)
{
    auto_json json_t *entry = taken;
    auto_free char *text = json_compact(entry);
    /* On a line of its own, even after one that a full disk cut short. */
    auto_free char *line = xasprintf("\n%s\n", text);
    auto_close int fd =
        openat(run->folder_fd, ATTEMPT_RECORD, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int result = fd < 0 ? -errno : file_write_all(fd, line, strlen(line));
    bool is_first = !json_object_size(run->record);

    if (result == 0 && durable &&
        (fdatasync(fd) < 0 ||
         (is_first && (fsync(run->folder_fd) < 0 || fsync(run->kube->jobs_fd) < 0))))
        result = -errno;
    if (result == 0)
        json_object_update(run->record, entry);
    return result;
}

void folder_log(struct run *run, enum frame_kind kind, const char *bytes, size_t length)
{
    const struct executor_events *events = &run->kube->events;
    char frame[FRAME_CHUNK_SIZE];

    for (size_t done = 0, piece; run->log.first >= 0 && done < length; done += piece) {
        piece = length - done < FRAME_CHUNK ? length - done : FRAME_CHUNK;
        frame_put_header(frame, kind, piece);
        memcpy(frame + FRAME_HEADER_SIZE, bytes + done, piece);
        log_writer_add(&run->log, frame, FRAME_HEADER_SIZE + piece);
    }
    if (length && run->output_awaited) {
        run->output_awaited = false;
        events->output(events->context, run->order.id);
    }
}

void folder_note(struct run *run, const char *text)
{
    auto_free char *line =
        xasprintf("gpuslice: %s%s\n", text, run->order.spec.terminal.input ? "\r" : "");
    bool was_awaited = run->output_awaited;

    /* This may be inside a call, from which no event may come. */
    run->output_awaited = false;
    folder_log(run, FRAME_STDERR, line, strlen(line));
    run->output_due |= was_awaited;
    kube_advance_soon(run->kube);
}

void kube_note(struct executor *executor, int64_t id, const char *text)
{
    struct run *run = run_find(kube_of(executor), id);

    if (run)
        folder_note(run, text);
}

int kube_open_output(struct executor *executor, int64_t id, size_t attempt)
{
    return open_named(kube_of(executor), id, attempt);
}

void kube_await_output(struct executor *executor, int64_t id, int64_t size)
{
    struct run *run = run_find(kube_of(executor), id);

    if (run && run->log.end.offset > size) {
        run->output_due = true;
        kube_advance_soon(run->kube);
    } else if (run) {
        run->output_awaited = true;
    }
}

void kube_discard(struct executor *executor, const struct workload *workload)
{
    const struct kube *kube = kube_of(executor);

    for (size_t attempt = 1; attempt <= workload->n_attempts; attempt++)
        trash_put(kube->home, kube->jobs_fd, attempt_folder_name(workload->id, attempt).text);
}
