/* An attempt's scratch folder, and its --disk. */
#pragma once

#include "supervisor/limits/breach.h"
#include "supervisor/limits/disk_walk.h"
#include "supervisor/plan.h"

struct scratch {
    int folder_fd; /* the attempt's */
    int fd;
    int64_t limit_bytes;
    bool mounted;
    char *path; /* as the job's processes know it */
    struct disk_walk walk;
    int64_t measure_at_ms; /* or INT64_MAX */
    bool was_over;
    char *note; /* the file for scratch_held_bytes */
    int64_t noted_bytes;
    int64_t breach_bytes;      /* what it held when it was found over its limit, or 0 */
    int64_t bytes, peak_bytes; /* as last measured, or UNSET */
    int64_t rest_until_ms;
};

/* It must be closed even on failure. */
int scratch_open(struct scratch *scratch, const struct plan *plan, int folder_fd,
                 struct error *err);

/* Leaves a plain folder's files to be removed later, once the outcome is recorded. */
void scratch_close(struct scratch *scratch);

/* Brings `bytes` up to date where no limit has that done, as far as that is cheap. */
void scratch_sample(struct scratch *scratch);

/* These are as the enclosure's. */
struct breach scratch_check(struct scratch *scratch, const struct process_tree *job);
void scratch_conclude(struct scratch *scratch, struct outcome *outcome);
void scratch_add_traces(const struct plan *plan, json_t *traces);
void scratch_clear(const json_t *traces, int folder_fd);

/* For the server: about how much of their --disk the running attempts have filled. */
int64_t scratch_held_bytes(const json_t *survey);
