/* By its first byte: an HTTP reply, a WebSocket's frames, a pod's log, or an attempt's stored log.
 */
#include "fuzz.h"

#include "base/file.h"
#include "base/frame.h"
#include "base/http_reply.h"
#include "base/log_reader.h"
#include "executor/kube/client/websocket.h"
#include "executor/kube/log_lines.h"

#include <unistd.h>

/* Reads a stream, in pieces or at once, and adds all that came of it. */
typedef void stream_reader(const struct buf *input, bool in_pieces, struct buf *out);

static size_t next_piece(const struct buf *input, size_t at, bool in_pieces)
{
    return in_pieces ? fuzz_piece(input, input->length - at) : input->length - at;
}

static bool are_same(const struct buf *a, const struct buf *b)
{
    return a->length == b->length && memcmp(buf_text(a), buf_text(b), a->length) == 0;
}

static void require_cuts_not_to_matter(stream_reader *read, const struct buf *input)
{
    auto_buf struct buf at_once = {0}, in_pieces = {0};

    read(input, false, &at_once);
    read(input, true, &in_pieces);
    require(are_same(&at_once, &in_pieces));
}

static void read_http(const struct buf *input, bool in_pieces, struct buf *out)
{
    struct http_reply reply = {0};
    struct error err;
    bool good = true;

    for (size_t at = 0, length; good && at < input->length; at += length) {
        length = next_piece(input, at, in_pieces);
        good = accepts(http_reply_feed(&reply, input->data + at, length, &err));
    }
    require(reply.status >= 0 && reply.status <= 999 && reply.body.length <= input->length);
    buf_printf(out, "%d %d %d %s", good, reply.phase, reply.status, buf_text(&reply.head));
    buf_add(out, buf_text(&reply.body), reply.body.length);
    http_reply_clear(&reply);
}

/* Our own frame, as a server would send it, reads back. */
static void echo(struct websocket_frame frame)
{
    auto_buf struct buf wire = {0};
    struct websocket_frame again;
    int channel = WEBSOCKET_NO_CHANNEL;

    websocket_add(&wire, frame);

    size_t length = frame.length + (frame.channel != WEBSOCKET_NO_CHANNEL);
    char *payload = wire.data + wire.length - length, mask[4];

    memcpy(mask, payload - sizeof(mask), sizeof(mask));
    for (size_t i = 0; i < length; i++)
        payload[i - sizeof(mask)] = (char)(payload[i] ^ mask[i % sizeof(mask)]);
    wire.data[1] &= 0x7f;
    require(websocket_read(wire.data, wire.length, &channel, &again) ==
            (int)(wire.length - sizeof(mask)));
    require(again.operation == frame.operation && again.channel == frame.channel);
    require(again.length == frame.length && memcmp(again.data, frame.data, frame.length) == 0);
}

static void read_websocket(const struct buf *input, bool in_pieces, struct buf *out)
{
    struct websocket_frame frame;
    int channel = WEBSOCKET_NO_CHANNEL, size = 0;

    for (size_t used = 0, arrived = 0; size >= 0 && arrived < input->length;) {
        arrived += next_piece(input, arrived, in_pieces);
        while ((size = websocket_read(input->data + used, arrived - used, &channel, &frame)) > 0) {
            used += size;
            require(used <= arrived && frame.data + frame.length == input->data + used);
            buf_printf(out, "%d %d %zu;", frame.operation, frame.channel, frame.length);
            if (!in_pieces)
                echo(frame);
        }
    }
    buf_printf(out, "%d", size);
}

static void read_pod_log(const struct buf *input, bool in_pieces, struct buf *out)
{
    struct log_lines lines = {0};

    log_lines_restart(&lines);
    for (size_t at = 0, length; at < input->length; at += length) {
        length = next_piece(input, at, in_pieces);
        buf_add(&lines.held, input->data + at, length);
        while (log_lines_take(&lines, at + length == input->length, "> ", out))
            continue;
    }
    require(!lines.held.length && out->length <= input->length);
    buf_clear(&lines.held);
}

/* The stream breaks off, and is sent again from its start. Unless times go back, nothing shows. */
static void resume_pod_log(const struct buf *input)
{
    auto_buf struct buf unbroken = {0}, resumed = {0};
    struct log_lines lines = {0}, probe = {0};
    bool in_order = true;

    log_lines_restart(&probe);
    for (size_t at = 0; at < input->length; at++) {
        int64_t before_ns = probe.cursor.ns;

        buf_add(&probe.held, input->data + at, 1);
        if (input->data[at] == '\n' || at + 1 == input->length)
            while (log_lines_take(&probe, true, "> ", &unbroken))
                continue;
        in_order &= probe.cursor.ns >= before_ns;
    }
    for (int pass = 0; pass < 2; pass++) {
        log_lines_restart(&lines);
        buf_add(&lines.held, input->data, pass ? input->length : fuzz_piece(input, input->length));
        while (log_lines_take(&lines, pass, "> ", &resumed))
            continue;
        buf_clear(&lines.held);
    }
    require(!in_order || are_same(&unbroken, &resumed));
    buf_clear(&probe.held);
}

/* Form feeds part the segments. Each starts with a byte that says how far it lies from the one
 * before, and whether it is full. */
static void write_segments(int folder, const struct buf *input)
{
    static const char filling[FRAME_CHUNK];
    const char *at = input->data, *end = at + input->length;
    struct log_segment segment = {0};

    for (int count = 0; count < 4 && at < end; count++) {
        const char *stop = memchr(at + 1, '\f', end - at - 1) ?: end;
        auto_buf struct buf bytes = {0};
        int shape = (unsigned char)*at++;

        if (shape & 1)
            frame_add(&bytes, FRAME_STDOUT, filling, sizeof(filling));
        buf_add(&bytes, at, stop - at);
        require(file_replace(folder, log_segment_name(segment).text, bytes.data, bytes.length) ==
                0);
        segment.offset += max_i64(1, (int64_t)bytes.length + (shape >> 2) - 16);
        segment.text_offset = shape & 2 ? segment.offset : segment.text_offset;
        at = stop + 1;
    }
}

/* Whatever the files hold, a client gets whole frames of the kinds that it expects, and an end. */
static void read_stored_log(int folder, int64_t start, int64_t n_lines)
{
    struct log_reader reader = LOG_READER_AT(start);
    struct log_tail tail = {n_lines};
    auto_buf struct buf out = {0};
    struct frame frame;

    require(log_reader_open(&reader, dup(folder)));
    while (n_lines >= 0 && !log_reader_step_to_tail(&reader, &tail, &out))
        continue;
    for (size_t before = SIZE_MAX; before != out.length;) {
        int64_t offset = reader.offset;

        before = out.length;
        log_reader_read(&reader, &out);
        require(before == out.length || reader.offset > offset);
    }
    for (size_t at = 0, size; at < out.length; at += size) {
        require((size = frame_read(out.data + at, out.length - at, &frame)));
        require(frame_is_output(&frame) || frame.kind == FRAME_CUT || frame.kind == FRAME_OFFSET);
    }
    log_reader_close(&reader);
}

static void as_stored_log(const struct buf *input)
{
    auto_close int folder = fuzz_scratch();
    struct log_segment segments[2], end;

    write_segments(folder, input);
    read_stored_log(folder, 0, -1);
    read_stored_log(folder, (int64_t)fuzz_piece(input, input->length), -1);
    read_stored_log(folder, 0, (int64_t)input->length % 5);
    require(log_survey(folder, segments, ARRAY_LEN(segments), &end) > 0);
    require(end.text_offset <= end.offset);
}

void fuzz_one(const struct buf *input)
{
    if (input->length < 2)
        return;

    const struct buf rest = {input->data + 1, input->length - 1};

    switch (input->data[0]) {
    case 'H':
        require_cuts_not_to_matter(read_http, &rest);
        break;
    case 'W':
        require_cuts_not_to_matter(read_websocket, &rest);
        break;
    case 'P':
        require_cuts_not_to_matter(read_pod_log, &rest);
        resume_pod_log(&rest);
        break;
    case 'L':
        as_stored_log(&rest);
        break;
    }
}
