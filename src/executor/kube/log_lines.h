/* The lines of a pod's log, before each of which the kubelet puts its time. What a stream that was
 * asked for again repeats is left out. No I/O. */
#pragma once

#include "base/buf.h"

#define NS_PER_MS 1000000

/* The runtime stamps the two streams apart, so times can run backwards by a little. */
#define LOG_DISORDER_MS 2000

/* Starts zeroed, or with a stored cursor. */
struct log_lines {
    /* The latest time of any line, and how much has been taken from the first with that time on. */
    struct cursor {
        int64_t ns, n_bytes;
    } cursor;
    int64_t n_to_skip; /* of that; -1 once the stream is past the cursor */
    int64_t line_ns; /* of the line that is arriving: 0 between lines, -1 for one without a time */
    bool has_gap;    /* a stream has lacked the cursor's line; the caller clears it */
    struct buf held; /* the caller adds what arrives */
};

/* Before each stream, which starts LOG_DISORDER_MS before the cursor, or earlier. */
void log_lines_restart(struct log_lines *self);

/* Moves what is held to `out`, with `prefix` in place of each time. A short piece of a line stays,
 * unless `all` is wanted. Adds one frame's worth at most, and returns whether it stopped for that.
 */
bool log_lines_take(struct log_lines *self, bool all, const char *prefix, struct buf *out);
