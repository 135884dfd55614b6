/* How much memory the next run will need, from the peaks of those before it. */
#pragma once

#include "sizing/advice/history.h"

struct forecast {
    int64_t bytes;      /* to ask for, or UNSET if nothing is known */
    int64_t peak_bytes; /* the highest that it rests on */
    int64_t n_complete; /* the complete runs that it rests on */
    double spread;      /* the standard deviation of their logarithms: 0.03 is about 3% */
    double growth;      /* from run to run, likewise; 0 unless that is clear */
    bool ran_out;       /* no run has finished since one did, so the peak is only a lower bound */
};

/* Both take at most HISTORY_MAX_RUNS demands, the latest first. */
struct forecast forecast_make(const struct demand *demands, size_t count);

enum following {
    FOLLOWING_UNTESTED, /* its room has not changed enough to tell */
    FOLLOWING_NO,
    FOLLOWING_YES
};

/* Whether the job takes a part of whatever room it is given. */
enum following forecast_following(const struct demand *demands, size_t count);

/* What to try after running out. */
int64_t forecast_after_shortage(struct demand demand);
