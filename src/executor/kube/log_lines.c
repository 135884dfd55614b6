#include "executor/kube/log_lines.h"

#include "base/frame.h"
#include "base/text.h"
#include "executor/kube/client/values.h"

/* Less of a line than this is held back, so that those of different ranks do not mix. */
#define LONGEST_HELD_BYTES 8192
#define LONGEST_PIECE_BYTES (FRAME_CHUNK / 4)

/* Returns the length of the time and the space after it, or 0. */
static size_t read_time(const char *line, size_t length, int64_t *ret_ns)
{
    const char *space = memchr(line, ' ', length < 48 ? length : 48);
    struct word text = word_format("%.*s", space ? (int)(space - line) : 0, line);
    const char *fraction = strchr(text.text, '.');
    int64_t ms = kube_time_ms(text.text);

    if (ms <= 0 || ms > INT64_MAX / NS_PER_MS - 1)
        return 0;
    *ret_ns = ms * NS_PER_MS;
    if (fraction && strspn(fraction + 1, "0123456789") == 9)
        *ret_ns += strtoll(fraction + 4, NULL, 10);
    return space + 1 - line;
}

/* Of a piece of the present line, how much was stored before. */
static size_t count_repeated(struct log_lines *self, size_t length)
{
    bool before_cursor = self->n_to_skip == self->cursor.n_bytes;

    if (self->n_to_skip < 0)
        return 0;
    if (before_cursor && self->line_ns < self->cursor.ns)
        return length;
    self->has_gap |= before_cursor && self->n_to_skip && self->line_ns > self->cursor.ns;

    int64_t repeated =
        self->line_ns <= self->cursor.ns ? min_i64(self->n_to_skip, (int64_t)length) : 0;

    self->n_to_skip -= repeated ? repeated : self->n_to_skip;
    if (!self->n_to_skip)
        self->n_to_skip = -1;
    return repeated;
}

static void take_piece(struct log_lines *self, const char *piece, size_t length, const char *prefix,
                       struct buf *out)
{
    bool starts_line = !self->line_ns;
    size_t head = starts_line ? read_time(piece, length, &self->line_ns) : 0;

    /* Without a time it is the kubelet's own complaint. */
    if (starts_line && !head)
        self->line_ns = -1;

    size_t repeated = self->line_ns < 0 || length == head ? length - head
                                                          : count_repeated(self, length - head),
           n_new = length - head - repeated;

    if (n_new) {
        if (starts_line && !repeated)
            buf_puts(out, prefix);
        buf_add(out, piece + head + repeated, n_new);
        /* Further back than that, the node's clock has been set. */
        if (self->line_ns > self->cursor.ns ||
            self->line_ns < self->cursor.ns - (int64_t)LOG_DISORDER_MS * NS_PER_MS)
            self->cursor = (struct cursor){self->line_ns};
        self->cursor.n_bytes += (int64_t)n_new;
    }
    if (piece[length - 1] == '\n')
        self->line_ns = 0;
}

void log_lines_restart(struct log_lines *self)
{
    self->n_to_skip = self->cursor.ns ? self->cursor.n_bytes : -1;
    self->line_ns = 0;
}

bool log_lines_take(struct log_lines *self, bool all, const char *prefix, struct buf *out)
{
    struct buf *held = &self->held;
    size_t used = 0, full = out->length + FRAME_CHUNK / 2;

    while (used < held->length && out->length < full) {
        size_t most = min_i64((int64_t)(held->length - used), LONGEST_PIECE_BYTES);
        const char *start = held->data + used, *newline = memchr(start, '\n', most);
        size_t length = newline ? (size_t)(newline + 1 - start) : most;

        if (!newline && !all && length < LONGEST_HELD_BYTES)
            break;
        take_piece(self, start, length, prefix, out);
        used += length;
    }
    buf_drop(held, used);
    return out->length >= full;
}
