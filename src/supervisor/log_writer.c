#include "supervisor/log_writer.h"

#include <fcntl.h>
#include <unistd.h>

#define LEAST_SEGMENT_BYTES ((int64_t)LOG_LEAST_FULL_SEGMENT + FRAME_HEADER_SIZE + FRAME_CHUNK_SIZE)

/* The first, one to delete, and the one that is being written. */
#define LEAST_SEGMENTS 3

int log_writer_open(struct log_writer *log, int folder_fd, int64_t limit_bytes,
                    bool expects_bookmark, struct error *err)
{
    int64_t segment_bytes = max_i64(limit_bytes / LOG_MAX_SEGMENTS, LEAST_SEGMENT_BYTES);

    *log = (struct log_writer){
        .folder = folder_fd,
        .n_segments = 1,
        .max_segments =
            max_i64(min_i64(limit_bytes / segment_bytes, LOG_MAX_SEGMENTS), LEAST_SEGMENTS),
        .segment_bytes = segment_bytes,
        .bookmark = expects_bookmark ? 0 : -1};
    log->file = log->first = openat(folder_fd, log_segment_name(log->end).text,
                                    O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return log->file < 0 ? error_sys(err, errno, "Cannot create the job's log") : 0;
}

static void leave_segment(struct log_writer *log)
{
    if (log->file != log->first)
        fd_close(&log->file);
    log->file = -1;
}

void log_writer_close(struct log_writer *log)
{
    leave_segment(log);
    fd_close(&log->first);
}

static void delete_oldest(struct log_writer *log)
{
    unlinkat(log->folder, log_segment_name(log->segments[1]).text, 0);
    log->n_segments--;
    memmove(&log->segments[1], &log->segments[2], (log->n_segments - 1) * sizeof(*log->segments));
    log->give_up_ms = 0;
}

static int64_t position(const struct log_writer *log)
{
    return log->end.offset - log->segments[log->n_segments - 1].offset;
}

void log_writer_resume(struct log_writer *log)
{
    log->n_segments = log_survey(log->folder, log->segments, LOG_MAX_SEGMENTS, &log->end);
    if (log->n_segments > 1)
        log->file = openat(log->folder, log_segment_name(log->segments[log->n_segments - 1]).text,
                           O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    if (ftruncate(log->file, position(log)) < 0)
        leave_segment(log);
    while (log->n_segments > log->max_segments)
        delete_oldest(log);
}

static bool make_room(struct log_writer *log, size_t size)
{
    if (position(log) + (int64_t)size <= log->segment_bytes)
        return true;
    if (log_writer_is_full(log))
        delete_oldest(log);

    int file = openat(log->folder, log_segment_name(log->end).text,
                      O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (file < 0)
        return false;
    leave_segment(log);
    log->file = file;
    log->segments[log->n_segments++] = log->end;
    return true;
}

/* All of the frame or none of it, so that the file stays readable on a full disk. */
static bool append(struct log_writer *log, const char *frame, size_t size)
{
    if (!make_room(log, size))
        return false;
    if (pwrite(log->file, frame, size, position(log)) != (ssize_t)size) {
        if (ftruncate(log->file, position(log)) < 0)
            leave_segment(log);
        return false;
    }
    log->end.offset += (int64_t)size;
    log->end.text_offset += (int64_t)size - FRAME_HEADER_SIZE;
    /* Ahead of need, so that a log that has just become full has an empty segment to spare. */
    if (!log_writer_is_full(log))
        make_room(log, FRAME_CHUNK_SIZE);
    return true;
}

bool log_writer_mark_dropped(struct log_writer *log)
{
    auto_buf struct buf frame = {0};

    if (!log->dropped_bytes)
        return true;
    frame_add_text(&frame, FRAME_CUT,
                   word_format("\n[gpuslice: %" PRId64 " bytes of output could not be stored]\n",
                               log->dropped_bytes)
                       .text);
    if (!append(log, frame.data, frame.length))
        return false;
    log->dropped_bytes = 0;
    return true;
}

void log_writer_add(struct log_writer *log, const char *frame, size_t size)
{
    /* Losing output is better than stalling or ending the job. */
    if (!log_writer_mark_dropped(log) || !append(log, frame, size))
        log->dropped_bytes += (int64_t)size - FRAME_HEADER_SIZE;
}

static bool oldest_is_needed(struct log_writer *log, int64_t now_ms)
{
    /* A bookmark also goes while the server restarts, so the last one counts. */
    int64_t bookmark = max_i64(log_find_bookmark(log->first), log->bookmark);

    if (bookmark != log->bookmark || !log->give_up_ms)
        log->give_up_ms = now_ms + LOG_PATIENCE_MS;
    log->bookmark = bookmark;
    log->gave_up = now_ms >= log->give_up_ms;
    return bookmark >= 0 && bookmark < log->segments[2].offset && !log->gave_up;
}

void log_writer_trim(struct log_writer *log, int64_t now_ms)
{
    if (log_writer_is_full(log) && (log->gave_up || !oldest_is_needed(log, now_ms)))
        delete_oldest(log);
}
