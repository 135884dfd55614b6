/* How an attempt ended, as the executor saw it, and what that means for its workload. */
#pragma once

#include "model/workload.h"

/* Between an attempt that failed and the next. */
#define OUTCOME_LONGEST_PAUSE_MS 300000

enum outcome_kind {
    OUTCOME_EXITED,      /* `detail` names an image's default command, if that ended at once */
    OUTCOME_NOT_STARTED, /* `detail` says why */
    OUTCOME_LOST,        /* likewise */
};

/* From the job's ledger, so good for messages and nothing else. */
struct gpu_outcome {
    int64_t peak_bytes, refusals, refused_bytes, held_at_refusal_bytes;
};

/* Why the warden or the supervisor ended an attempt. */
#define VERDICT_RECLAIMED "Reclaimed"
#define VERDICT_LIMIT_EXCEEDED "GPULimitExceeded"
#define VERDICT_OOM_KILLED "OOMKilled"
#define VERDICT_DISK_EXCEEDED "DiskLimitExceeded"
#define VERDICT_TIMEOUT "Timeout"

struct verdict {
    char reason[32]; /* "" if it did not */
    char message[512];
    int64_t peak_mib;
    bool requeues; /* it runs again without using up a retry */
};

struct outcome {
    enum outcome_kind kind;
    bool stopped;                   /* we told it to stop before it ended */
    bool input_used, input_cut_off; /* of what was piped to it */
    int64_t exit_code, signal;      /* 128 + signal for a signal; either may be UNSET */
    int64_t ended_ms;
    char detail[1024];
    struct verdict verdict;
    struct host_reading host; /* the last */
    size_t n_gpus;
    struct gpu_outcome gpus[MAX_GPUS_PER_MEMBER];
};

struct outcome outcome_abnormal(enum outcome_kind kind, const char *detail, int64_t now_ms);
json_t *outcome_to_json(const struct outcome *outcome);
struct outcome outcome_from_json(const json_t *document);

/* The reason that the attempt itself gives, or NULL for a plain success. */
const char *outcome_reason(const struct outcome *outcome, const struct workload *workload);

/* Ends the latest attempt, and sets the workload's state, reason and message. A workload that
 * was reclaimed, restarted or has retries left goes back to Pending. */
void outcome_apply(const struct outcome *outcome, struct workload *workload);
