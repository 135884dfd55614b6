#pragma once

#include "cli/output.h"

/* top_job.c. One attempt's use, from a workload that has been given the "history" that the usage
 * route answers with. */
void top_add_job(struct page *page, const json_t *workload);
