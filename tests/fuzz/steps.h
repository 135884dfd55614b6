/* For targets whose input is a series of steps, since what they read changes while they run. */
#pragma once

#include "base/buf.h"

#include <string.h>

struct step {
    uint8_t kind, who;
    uint16_t where;
    uint32_t small;
    uint64_t large;
};

/* Returns false at the end. */
static inline bool step_read(const struct buf *input, size_t index, struct step *ret_step)
{
    if (index >= input->length / sizeof(*ret_step))
        return false;
    memcpy(ret_step, input->data + index * sizeof(*ret_step), sizeof(*ret_step));
    return true;
}
