/* GPU time, for the report. */
#pragma once

#include "model/amounts.h"

/* Of one attempt in one hour, in microseconds of one whole GPU.
 *
 * At each moment a job uses the larger of its parts of the card's memory and of the card's time, up
 * to what it has booked. What is neither used nor unmeasured was wasted. */
struct spending {
    int64_t start_ms;
    int64_t booked_us, used_us, unmeasured_us;
    int64_t busy_us; /* running kernels, which may be more than it booked */
};
