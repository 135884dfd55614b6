/* A job's pod, as the agent sees it from its node. */
#pragma once

#include "model/outcome.h"
#include "supervisor/limits/disk_walk.h"
#include "supervisor/limits/sampler.h"

#include <sys/queue.h>

struct ward {
    LIST_ENTRY(ward) link;
    int64_t pod, attempt;
    json_t *told; /* the server's latest "watch" */
    bool named;   /* since the relay started */
    pid_t pid;    /* of the job's first process; 0 until it is found, and once it has ended */
    bool has_run;
    int64_t mounts;
    int kit_fd;
    int64_t due_ms, gap_ms;
    struct sampler sampler;
    struct disk_walk walk;
    int64_t disk_bytes, disk_peak_bytes;
    int64_t n_notes; /* that the server has been told of */
};

NEVER_NULL struct ward *ward_new(int64_t pod, int64_t attempt);
void ward_free(struct ward *ward);

/* Looks for the containers that the server has named. Returns whether it has found more. */
bool ward_find(struct ward *ward);

/* Gives a running job what the server now says it has. */
void ward_regrant(const struct ward *ward);

/* Returns false if nothing runs. */
bool ward_read(struct ward *ward, struct host_reading *ret_reading);

json_t *ward_notes(const struct ward *ward);

/* Only "host" and "gpus" mean anything. */
json_t *ward_outcome(const struct ward *ward);
