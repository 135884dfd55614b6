#include "executor/kube/client/websocket.h"

#include "model/quantity.h"

#include <sys/random.h>

#define MAX_FRAME_BYTES (16 * MIB)
#define MAX_CONTROL_BYTES 125

enum {
    BIT_FINAL = 0x80,
    BIT_MASKED = 0x80,
    LENGTH_16 = 126,
    LENGTH_64 = 127
};

static size_t extra_length_bytes(uint8_t short_length)
{
    return short_length == LENGTH_16 ? 2 : short_length == LENGTH_64 ? 8 : 0;
}

void websocket_add(struct buf *out, struct websocket_frame frame)
{
    bool has_channel = frame.channel != WEBSOCKET_NO_CHANNEL;
    size_t total = frame.length + has_channel;
    uint8_t short_length = total < LENGTH_16 ? total : total <= UINT16_MAX ? LENGTH_16 : LENGTH_64;
    size_t n_extra = extra_length_bytes(short_length);
    uint8_t head[14] = {BIT_FINAL | frame.operation, BIT_MASKED | short_length};
    uint8_t *mask = head + 2 + n_extra;

    for (size_t i = 0; i < n_extra; i++)
        head[2 + i] = total >> 8 * (n_extra - 1 - i);
    if (getrandom(mask, 4, 0) != 4)
        abort();
    buf_add(out, head, 6 + n_extra);
    buf_add(out, &(uint8_t){frame.channel}, has_channel);
    buf_add(out, frame.data, frame.length);

    uint8_t *payload = (uint8_t *)out->data + out->length - total;

    for (size_t i = 0; i < total; i++)
        payload[i] ^= mask[i % 4];
}

static void find_channel(struct websocket_frame *frame, int *channel)
{
    if (frame->operation != WEBSOCKET_CONTINUE)
        *channel = WEBSOCKET_NO_CHANNEL;
    if (*channel == WEBSOCKET_NO_CHANNEL && frame->length) {
        *channel = (uint8_t)*frame->data++;
        frame->length--;
    }
    frame->channel = *channel;
}

int websocket_read(const char *bytes, size_t available, int *channel,
                   struct websocket_frame *ret_frame)
{
    const uint8_t *head = (const uint8_t *)bytes;

    if (available < 2 || available - 2 < extra_length_bytes(head[1]))
        return 0;

    size_t head_size = 2 + extra_length_bytes(head[1]);
    uint64_t length = head_size > 2 ? 0 : head[1];
    enum websocket_operation operation = head[0] & 0xf;
    bool is_control = operation >= WEBSOCKET_CLOSE;

    for (size_t i = 2; i < head_size; i++)
        length = length << 8 | head[i];
    if ((head[1] & BIT_MASKED) || length > (is_control ? MAX_CONTROL_BYTES : MAX_FRAME_BYTES))
        return -EPROTO;
    if (available - head_size < length)
        return 0;
    *ret_frame =
        (struct websocket_frame){operation, WEBSOCKET_NO_CHANNEL, bytes + head_size, length};
    if (!is_control)
        find_channel(ret_frame, channel);
    return (int)(head_size + length);
}
