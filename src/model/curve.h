/* An attempt's use over time, in a bounded number of points. The older a point, the longer its
 * span: neighbours are merged, keeping the larger of their memory and the mean of their rates. */
#pragma once

#include "base/buf.h"
#include "model/usage.h"

#define CURVE_MAX_POINTS 300

enum curve_figure {
    CURVE_CPU_MILLIS,
    CURVE_GPU_UTILIZATION, /* in thousandths, so that merging does not round a little use away */
    CURVE_N_RATES,
    CURVE_MEMORY_KIB = CURVE_N_RATES,
    CURVE_DISK_KIB,
    CURVE_GPU_MEMORY_MIB,
    CURVE_N_FIGURES
};

/* The span ends at `at_ms`. Times between two spans were not watched. */
struct point {
    int64_t at_ms, span_ms;
    int64_t of[CURVE_N_FIGURES];
};

/* A zeroed one is empty. */
struct curve {
    struct point *points;
    size_t count;
};

#define auto_curve __attribute__((cleanup(curve_clear)))

/* A point that is not later than the last, as after a change of the clock, is merged into that. */
void curve_add(struct curve *curve, struct point point);
void curve_clear(struct curve *curve);

/* The mean of a rate since that time. UNSET unless nine tenths of that were measured. */
int64_t curve_mean(const struct curve *curve, enum curve_figure rate, int64_t since_ms);

/* The least value that the figure did not pass for that part of the measured time, or UNSET. */
int64_t curve_percentile(const struct curve *curve, enum curve_figure figure, int percent);

/* Some 12 bytes a point. Unpacking gives what comes before any damage. */
void curve_pack(const struct curve *curve, struct buf *out);
struct curve curve_unpack(const void *bytes, size_t length);

/* The points that end after that time. */
json_t *curve_to_json(const struct curve *curve, int64_t since_ms);
