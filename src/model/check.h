/* One line of `gpuslice doctor`. */
#pragma once

#include "base/json.h"

/* `status` is "ok", "warning" or "failed". */
void check_add(json_t *checks, const char *name, const char *status, const char *format, ...)
    PRINTF_LIKE(4, 5);
