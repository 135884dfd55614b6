/* What an attempt uses, and has used. Whatever could not be measured is UNSET, never zero. */
#pragma once

#include "base/json.h"
#include "model/resources.h"

/* One look at an attempt's processes. */
struct host_reading {
    int64_t cpu_ms; /* since its start */
    int64_t memory_bytes;
    int64_t spike_bytes;       /* the most since the reading before */
    int64_t memory_peak_bytes; /* the most since its start */
    int64_t disk_bytes, disk_peak_bytes;
};

/* One look at an attempt's part of one GPU. */
struct gpu_reading {
    int64_t used_mib, peak_mib;
    int64_t utilization; /* the percentage of the card's time in which it ran kernels */
};

/* The latest of both. GPU figures are those of the fullest GPU, and the mean over all of them. */
struct present_use {
    int64_t at_ms; /* of the host's figures */
    int64_t cpu_millis, memory_bytes, disk_bytes;
    int64_t gpu_memory_bytes, gpu_utilization;
};

/* Over the whole attempt so far. The peaks of its GPUs' memory are in its bookings. */
struct usage {
    int64_t cpu_ms;
    int64_t cpu_busy_millis; /* the rate that it kept below for nine tenths of the time */
    int64_t memory_peak_bytes, disk_peak_bytes;
    int64_t gpu_busy_ms, gpu_measured_ms;

    int64_t gpu_wanted_bytes;   /* what it held and what it asked for, when it was last refused */
    int64_t memory_limit_bytes; /* as it was last */
    int64_t accounted_ms;       /* the time up to which its GPUs are in the spending */
};

struct host_reading host_reading_unknown(void);
json_t *host_reading_to_json(const struct host_reading *reading);
struct host_reading host_reading_from_json(const json_t *document);

struct present_use present_use_unknown(void);

struct usage usage_unknown(void);
json_t *usage_to_stored(const struct usage *usage);
struct usage usage_from_stored(const json_t *document);

/* A percentage. */
int64_t usage_mean_utilization(const struct usage *usage);
