/* Fine-tuning jobs. Each is an ordinary workload, named by the job's id, whose job_file has all
 * that was asked and all that the catalog said at the time. */
#pragma once

#include "model/catalog/catalog.h"
#include "model/workload.h"

/* Checks the body that creates a job. The result has no nulls, and its "config" is a name. */
int tuning_read(const json_t *document, json_t **ret_request, json_t *warnings, struct error *err);

/* The trainer's file. `config` is as config_show gives it. */
int tuning_make_file(const json_t *request, const json_t *config, json_t **ret_file,
                     struct error *err);

/* The little by which a list filters and sorts, but for the status, which changes. */
json_t *tuning_summarize(const struct workload *workload);
const char *tuning_status_name(enum workload_state state, bool cancelling);

/* These take a workload as the API shows it. `history` is that of its metrics, or NULL. */
json_t *tuning_show(const json_t *workload, const json_t *history, int64_t now_ms);
json_t *tuning_show_logs(const json_t *workload, const char *output);

void tuning_warn(json_t *warnings, json_t *taken_message);
