#pragma once

#include "base/text.h"

#include <stdint.h>

int64_t clock_wall_ms(void);
int64_t clock_steady_ms(void);

/* When the machine started, by the wall clock. It changes only when that clock is set. */
int64_t clock_wall_at_boot_ms(void);

/* RFC 3339 in UTC, with milliseconds. */
struct word clock_format(int64_t wall_ms);

/* Reads what clock_format writes. Anything else gives 0. */
int64_t clock_parse(const char *text);
