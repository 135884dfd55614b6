/* Reading the log of an attempt, which its supervisor may still be writing and cutting.
 *
 * A log is a run of frames, and an offset counts their bytes from its very start. It lies in
 * segment files, each named for where it starts. The first stays for good, and the oldest of the
 * others are deleted. A job may be able to write to these files, so nothing in them is taken on
 * trust. */
#pragma once

#include "base/frame.h"

struct log_segment {
    int64_t offset;
    int64_t text_offset; /* the same without the frames' headers, to say how much a cut took */
};

/* A segment that has a successor is at least this large. */
#define LOG_LEAST_FULL_SEGMENT FRAME_CHUNK

struct word log_segment_name(struct log_segment segment);

struct log_reader {
    int folder, file; /* -1 until it is open */
    int bookmark;     /* the first segment, once there is a lock on it */
    struct log_segment segment;
    int64_t offset;
    int64_t seen; /* the end of the segment when it was last read */
};

#define LOG_READER_AT(start) \
    ((struct log_reader){.folder = -1, .file = -1, .bookmark = -1, .offset = (start)})

/* Takes the folder. Returns false, and can be tried again, while there is no log in it. */
bool log_reader_open(struct log_reader *reader, int taken_folder);
void log_reader_close(struct log_reader *reader);

/* The offset of the log's end, as it is now. */
int64_t log_reader_find_end(const struct log_reader *reader);

/* Adds the next frames, or nothing at the end. Each FRAME_CUT has a FRAME_OFFSET after it. */
void log_reader_read(struct log_reader *reader, struct buf *out);

/* A search for the start of the last lines. All but the first member start zeroed. */
struct log_tail {
    int64_t n_lines, n_found;
    int64_t end; /* of those lines, or 0 in an empty log */
    bool begun;
};

/* Searches one more segment, so that the caller can do other work in between. Returns true once the
 * reader is there. If that is inside a frame, it adds the rest of the frame. */
bool log_reader_step_to_tail(struct log_reader *reader, struct log_tail *tail, struct buf *out);

/* Asks the writer to keep what lies from the reader's offset on, by a lock that starts there. */
void log_reader_place_bookmark(struct log_reader *reader);

/* For the writer, who has the first segment open. Returns -1 if there is none. */
int64_t log_find_bookmark(int first_segment);

/* For a writer that takes a log up again: its latest segments, in order, and the end of its last
 * whole frame. Returns their count. */
size_t log_survey(int folder, struct log_segment *ret_segments, size_t most,
                  struct log_segment *ret_end);
