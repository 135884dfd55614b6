/* Conditions of a running attempt that its owner asked to hear of. Each fires once when it has
 * lasted, and resolves once when it has been over for as long. What is unknown changes nothing. */
#pragma once

#include "sizing/meter.h"

/* Each is UNSET where there is no such rule. */
struct alert_rules {
    int64_t utilization_low, memory_high; /* percentages */
    int64_t idle_timeout_ms;
    int64_t delay_ms;
};

/* A zeroed one is for an attempt that has just started, or has not been watched for a while. */
struct alert_watch {
    /* Since when the figure has called for its alert to change, or 0. */
    int64_t gpu_memory_since_ms, host_memory_since_ms;
    int64_t idle_since_ms, idle_gpu_bytes;
};

struct alert_check {
    struct workload *workload;
    const struct meter *meter;
    struct present_use now;
    struct alert_rules rules;
    int64_t now_ms;
    json_t *news; /* gets each alert that has changed */
};

/* Updates the workload's alerts. Returns whether it is to be suspended as idle. */
bool alerts_check(struct alert_watch *watch, const struct alert_check *check);

/* At the end of an attempt. */
void alerts_resolve_all(struct workload *workload, int64_t now_ms, json_t *news);
