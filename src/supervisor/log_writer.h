/* Writing an attempt's log, as base/log_reader.h describes it, within a limit on its size. */
#pragma once

#include "base/error.h"
#include "base/log_reader.h"

#define LOG_MAX_SEGMENTS 32

/* How long a reader with a bookmark may stand still while the job waits for it. */
#define LOG_PATIENCE_MS 5000

struct log_writer {
    int folder; /* borrowed */
    int first, file;
    struct log_segment segments[LOG_MAX_SEGMENTS], end;
    size_t n_segments, max_segments;
    int64_t segment_bytes;
    int64_t dropped_bytes;

    int64_t bookmark;   /* as last seen, or -1 */
    int64_t give_up_ms; /* on the reader that is being waited for, or 0 */
    bool gave_up;
};

/* With `expects_bookmark`, a reader that has yet to arrive is waited for like one that stalls. The
 * writer must be closed even on failure. */
int log_writer_open(struct log_writer *log, int folder_fd, int64_t limit_bytes,
                    bool expects_bookmark, struct error *err);
void log_writer_close(struct log_writer *log);

/* Right after the opening: goes on behind what an earlier writer left. */
void log_writer_resume(struct log_writer *log);

/* Takes one frame of at most FRAME_CHUNK_SIZE. What a full disk refuses is counted, and a later
 * call or log_writer_mark_dropped says so in the log. */
void log_writer_add(struct log_writer *log, const char *frame, size_t size);
bool log_writer_mark_dropped(struct log_writer *log);

/* Deletes the oldest segment if it is time to, unless a reader still needs it. */
void log_writer_trim(struct log_writer *log, int64_t now_ms);

/* Whether output should be held back until a later trim. There is room for two more frames. */
static inline bool log_writer_is_full(const struct log_writer *log)
{
    return log->n_segments == log->max_segments;
}
