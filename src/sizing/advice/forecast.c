/* Peaks are taken to be log-normal around a level that may grow. The forecast is the top of a
 * prediction interval, so a steady job gets little margin and an erratic one much. */
#include "sizing/advice/forecast.h"

#include <math.h>

/* The normal quantile that one run in 200 passes. */
#define QUANTILE 2.58

/* Whatever the statistics say, the margin over the highest peak lies between these. The least
 * is higher while there are few runs. */
#define LEAST_MARGIN 0.03
#define FIRST_RUN_MARGIN 0.10
#define MOST_MARGIN 0.30
#define LEAST_MARGIN_BYTES (32 * MIB)

/* A peak that none of so many later runs came near belongs to a job that has since changed. */
#define RECENT_RUNS 8
#define OUTDATED_RATIO 1.5

/* A run that is this far below the highest, such as a smoke test, says nothing of the next peak. */
#define IRRELEVANT_RATIO 0.55

/* A slope counts from this many runs, when it is this many standard errors above zero. */
#define RUNS_FOR_GROWTH 4
#define GROWTH_CERTAINTY 2.5

/* Changes of room that tell a cause from an effect: we raise it ourselves, by less than this, for a
 * job that grows. */
#define TELLING_FALL 0.05
#define TELLING_RISE 0.25
#define LEAST_ELASTICITY 0.3
#define MOST_ELASTICITY 1.3
#define LEAST_EXPLAINED 0.8

struct sample {
    double ages[HISTORY_MAX_RUNS], logs[HISTORY_MAX_RUNS];
    size_t count;
};

int64_t forecast_after_shortage(struct demand demand)
{
    int64_t had_bytes = demand.room_bytes == UNSET ? demand.peak_bytes : demand.room_bytes;

    return min_i64(max_i64(2 * had_bytes, demand.peak_bytes / 4 * 5), QUANTITY_MAX_BYTES);
}

static bool is_complete(struct demand demand)
{
    return demand.complete && demand.peak_bytes != UNSET;
}

/* How many of the demands still describe the job. */
static size_t count_current(const struct demand *demands, size_t count)
{
    int64_t recent_bytes = 0, n_recent = 0;

    for (size_t i = 0; i < count; i++) {
        if (n_recent >= RECENT_RUNS &&
            (double)demands[i].peak_bytes > (double)recent_bytes * OUTDATED_RATIO)
            return i;
        /* A run that finished since has shown what the job needs now. */
        if (!(demands[i].ran_out && n_recent))
            recent_bytes = max_i64(recent_bytes, demands[i].peak_bytes);
        n_recent += is_complete(demands[i]);
    }
    return count;
}

/* Student's quantile for the same tail, by the first terms of its expansion. */
static double widened_quantile(double freedom)
{
    const double z = QUANTILE;

    return z + (pow(z, 3) + z) / (4 * freedom) +
           (5 * pow(z, 5) + 16 * pow(z, 3) + 3 * z) / (96 * freedom * freedom);
}

/* Returns the top of the interval, and the level that is expected. */
static double predict(const struct sample *sample, struct forecast *forecast, double *ret_level)
{
    double n = (double)sample->count, mean_age = 0, mean = 0, of_ages = 0, of_both = 0, of_logs = 0;

    for (size_t i = 0; i < sample->count; i++) {
        mean_age += sample->ages[i] / n;
        mean += sample->logs[i] / n;
    }
    for (size_t i = 0; i < sample->count; i++) {
        of_ages += pow(sample->ages[i] - mean_age, 2);
        of_both += (sample->ages[i] - mean_age) * (sample->logs[i] - mean);
        of_logs += pow(sample->logs[i] - mean, 2);
    }

    double growth = -of_both / of_ages, unexplained = fmax(0, of_logs + growth * of_both);
    bool grows = sample->count >= RUNS_FOR_GROWTH && growth > 0.001 &&
                 growth > GROWTH_CERTAINTY * sqrt(unexplained / (n - 2) / of_ages);
    double freedom = n - 1 - grows, doubt = 1 + 1 / n + (grows ? mean_age * mean_age / of_ages : 0);

    forecast->growth = grows ? growth : 0;
    forecast->spread = sqrt((grows ? unexplained : of_logs) / freedom);
    *ret_level = exp(mean + forecast->growth * mean_age);
    return *ret_level * exp(widened_quantile(freedom) * forecast->spread * sqrt(doubt));
}

static void add_margin(struct forecast *forecast, const struct sample *sample, int64_t room_bytes)
{
    double peak = (double)forecast->peak_bytes, level = 0;
    double top = sample->count > 1 ? predict(sample, forecast, &level) : peak;
    double least = fmax(fmax(peak, level) *
                            (1 + LEAST_MARGIN + FIRST_RUN_MARGIN / fmax(1, (double)sample->count)),
                        peak + LEAST_MARGIN_BYTES);

    /* Caution alone is no reason to raise what has always been enough. */
    if (room_bytes >= forecast->peak_bytes && forecast->growth == 0)
        least = fmin(least, (double)room_bytes);
    forecast->bytes = (int64_t)fmin(fmax(least, fmin(top, fmax(peak, level) * (1 + MOST_MARGIN))),
                                    (double)QUANTITY_MAX_BYTES);
}

struct forecast forecast_make(const struct demand *demands, size_t count)
{
    struct forecast forecast = {.bytes = UNSET, .peak_bytes = UNSET};
    struct sample sample = {0};
    int64_t retry_bytes = UNSET, room_bytes = UNSET;
    bool any_complete = false;

    count = count_current(demands, count);
    for (size_t i = 0; i < count; i++) {
        if (demands[i].ran_out && any_complete)
            continue;
        if (demands[i].ran_out)
            retry_bytes = max_i64(retry_bytes, forecast_after_shortage(demands[i]));
        if (is_complete(demands[i]) && !any_complete)
            room_bytes = demands[i].room_bytes;
        any_complete |= is_complete(demands[i]);
        forecast.peak_bytes = max_i64(forecast.peak_bytes, demands[i].peak_bytes);
    }
    for (size_t i = 0; i < count; i++) {
        if (!is_complete(demands[i]) ||
            (double)demands[i].peak_bytes < (double)forecast.peak_bytes * IRRELEVANT_RATIO)
            continue;
        sample.ages[sample.count] = (double)i + 1;
        sample.logs[sample.count++] = log((double)max_i64(1, demands[i].peak_bytes));
    }
    forecast.n_complete = (int64_t)sample.count;
    forecast.ran_out = retry_bytes > 0;
    if (forecast.peak_bytes != UNSET)
        add_margin(&forecast, &sample, room_bytes);
    forecast.bytes = max_i64(forecast.bytes, retry_bytes > 0 ? retry_bytes : UNSET);
    return forecast;
}

/* A regression of the changes of the peak on those of the room, from each run to the next. */
enum following forecast_following(const struct demand *demands, size_t count)
{
    double of_rooms = 0, of_both = 0, of_peaks = 0;
    const struct demand *later = NULL;
    bool telling = false;

    for (const struct demand *demand = demands; demand < demands + count; demand++) {
        if (!demand->complete || demand->peak_bytes <= 0 || demand->room_bytes <= 0)
            continue;
        if (later) {
            double room = log((double)later->room_bytes / (double)demand->room_bytes);
            double peak = log((double)later->peak_bytes / (double)demand->peak_bytes);

            /* A peak that would not have fitted before is why the room was raised. */
            telling |= room <= -TELLING_FALL ||
                       (room >= TELLING_RISE && later->peak_bytes <= demand->room_bytes);
            of_rooms += room * room;
            of_both += room * peak;
            of_peaks += peak * peak;
        }
        later = demand;
    }
    if (!telling)
        return FOLLOWING_UNTESTED;

    double elasticity = of_both / of_rooms;

    return elasticity >= LEAST_ELASTICITY && elasticity <= MOST_ELASTICITY &&
                   elasticity * of_both >= LEAST_EXPLAINED * of_peaks
               ? FOLLOWING_YES
               : FOLLOWING_NO;
}
