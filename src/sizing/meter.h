/* From the readings of one attempt to its totals, its curve and its GPU time. */
#pragma once

#include "model/curve.h"
#include "model/outcome.h"
#include "model/spending.h"

/* Parts of one GPU, of ONE_GPU each, as they stood for a while. */
struct rates {
    int64_t booked, used, busy, unmeasured;
};

struct meter {
    size_t attempt; /* its number */
    struct present_use now;
    struct gpu_reading gpus[MAX_GPUS_PER_MEMBER];
    int64_t gpus_at_ms; /* or UNSET */
    struct curve curve;

    /* Not stored yet. */
    char model[64]; /* of its GPUs, which a task may have given back since */
    struct spending *spending;
    size_t n_spending;
    bool curve_changed;

    /* Towards the next point. */
    int64_t since_ms, cpu_ms;
    int64_t gpu_busy, gpu_measured_ms, gpu_peak_mib;
};

/* For the workload's latest attempt, which all the other calls are about too. */
NEVER_NULL struct meter *meter_new(const struct workload *workload, struct curve taken);
void meter_free(struct meter *meter);

/* Each updates the attempt's usage and peaks. The first adds a point to the curve. */
void meter_take_host(struct meter *meter, struct workload *workload,
                     const struct host_reading *reading, int64_t now_ms);
void meter_take_gpus(struct meter *meter, struct workload *workload,
                     const struct gpu_reading *readings, size_t count, int64_t now_ms);
void meter_take_end(struct meter *meter, struct workload *workload, const struct outcome *outcome);

/* Counts its GPU time up to now, before its bookings change. */
void meter_settle_up(struct meter *meter, struct workload *workload, int64_t now_ms);

/* The one total that is worked out from the curve, and so only when it is wanted. */
int64_t meter_busy_millis(const struct meter *meter);

/* After its spending and its curve have been committed. */
void meter_note_stored(struct meter *meter);

/* The latest figures, less those that have grown stale since samples stopped coming. */
struct present_use meter_present(const struct meter *meter, int64_t interval_ms, int64_t now_ms);

/* The same for one GPU's utilization. */
int64_t meter_utilization(const struct meter *meter, size_t gpu, int64_t now_ms);

/* What it is spending now. Without a meter or fresh figures, all that it has booked is unmeasured.
 */
struct rates meter_rates(const struct meter *meter, const struct workload *workload,
                         int64_t now_ms);
