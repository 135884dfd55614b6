/* What every executor keeps, and hears, of an attempt. */
#pragma once

#include "model/outcome.h"

#include <inttypes.h>

/* In the state folder. */
#define JOBS_FOLDER "jobs"

/* That of the attempts that were running, in a backup. None of them is ever launched. */
#define EPOCH_OF_BACKUP "backup"

static inline struct word attempt_folder_name(int64_t id, size_t attempt)
{
    return word_format("%" PRId64 ".%zu", id, attempt);
}

/* The warden's notes as the workload's alerts. One that ends the attempt also sets the verdict. */
json_t *attempt_alerts(const json_t *notes, size_t attempt, struct verdict *verdict);
