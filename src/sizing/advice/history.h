/* What the runs of one name asked for and used. */
#pragma once

#include "model/workload.h"

#define HISTORY_MAX_RUNS 30

/* Of one kind of memory. GPU memory is that of the run's fullest GPU. */
struct demand {
    int64_t peak_bytes; /* or UNSET. After a refusal, with what was refused */
    int64_t room_bytes; /* the most that it could have had, or UNSET */
    bool complete;      /* it ran for long enough to have shown its peak */
    bool ran_out;
};

/* One submission, with all its attempts and all its array's members. Figures may be UNSET. */
struct run {
    int64_t id;
    struct demand gpu, memory;
    int64_t n_gpus_used;
    int64_t cpu_millis, disk_bytes;
    int64_t gpu_busy_ms, gpu_measured_ms;
    int64_t held_ms, booked_us; /* for how long it held GPUs, and that times its share of them */
    bool seen_to_follow; /* its use had been seen to follow its slice when it was submitted */
};

/* A zeroed one is empty. */
struct history {
    struct run runs[HISTORY_MAX_RUNS]; /* the latest first */
    size_t count;
    struct gpu_request latest_gpu; /* what the latest run had */
    int64_t card_mib;              /* of the latest run that had a GPU, or 0 */
};

#define auto_history __attribute__((cleanup(history_clear)))

/* Takes workloads from the latest back. Returns false once it has no room for more. */
bool history_add(struct history *history, const struct workload *workload, int64_t now_ms);
void history_clear(struct history *history);

/* The reasons with which an attempt ends for want of each. */
bool reason_is_gpu_shortage(const char *reason);
bool reason_is_memory_shortage(const char *reason);
