/* How far a job says it has got. */
#pragma once

#include "base/json.h"

#define PROGRESS_MAX_METRICS 16
#define PROGRESS_MAX_NAME_LENGTH 64
#define PROGRESS_MAX_MESSAGE_BYTES 500

/* Lays a report over what the job has said so far, an object that starts empty and that is of no
 * use after a failure. `ret_went_back` says that the report's step is before the previous one. */
int progress_apply(json_t *so_far, const json_t *report, bool *ret_went_back, struct error *err);

/* From 0 to 100, or negative if the job has not said how many steps it has. */
double progress_percent(const json_t *progress);
