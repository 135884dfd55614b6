#include "sizing/meter.h"

/* GPUs are read every second. A reading stands for no more time than this. */
#define GPU_READING_LASTS_MS 5000

#define FIRST_READING_MS 2000

/* The kernel counts CPU time in ticks, so a rate over less than this means little. */
#define SHORTEST_RATE_MS 50

/* A clock that leaps years ahead must not make a row for each hour between. */
#define LONGEST_GAP_MS (90 * DAY_MS)

#define BUSY_PERCENTILE 90

struct meter *meter_new(const struct workload *workload, struct curve taken)
{
    const struct attempt *attempt = workload_attempt(workload);
    struct meter *meter = xcalloc(1, sizeof(*meter));

    *meter = (struct meter){.attempt = workload->n_attempts,
                            .now = present_use_unknown(),
                            .gpus_at_ms = UNSET,
                            .curve = taken,
                            .since_ms = taken.count ? taken.points[taken.count - 1].at_ms : UNSET,
                            .cpu_ms = max_i64(0, attempt->usage.cpu_ms),
                            .gpu_peak_mib = UNSET};
    return meter;
}

void meter_free(struct meter *meter)
{
    if (!meter)
        return;
    curve_clear(&meter->curve);
    free(meter->spending);
    free(meter);
}

static struct rates rates_of(const struct workload *workload, const struct gpu_reading *readings)
{
    const struct attempt *attempt = workload_attempt(workload);
    const struct member *member = attempt->members;
    int64_t n_members = (int64_t)attempt->n_members;
    struct rates rates = {0};

    for (size_t i = 0; i < member->n_gpus; i++) {
        const struct booking *gpu = &member->gpus[i];
        int64_t booked = booking_share(gpu, &workload->spec.resources.gpu) * n_members;

        rates.booked += booked;
        if (!readings || readings[i].used_mib == UNSET) {
            rates.unmeasured += booked;
            continue;
        }

        int64_t held =
            booked * min_i64(readings[i].used_mib, gpu->request_mib) / max_i64(1, gpu->request_mib);
        int64_t busy = max_i64(0, readings[i].utilization) * (ONE_GPU / 100) * n_members;

        rates.used += min_i64(booked, max_i64(held, busy));
        rates.busy += busy;
    }
    return rates;
}

static struct spending *spending_at(struct meter *meter, int64_t start_ms)
{
    if (!meter->n_spending || meter->spending[meter->n_spending - 1].start_ms != start_ms) {
        meter->spending =
            xreallocarray(meter->spending, meter->n_spending + 1, sizeof(*meter->spending));
        meter->spending[meter->n_spending++] = (struct spending){start_ms};
    }
    return &meter->spending[meter->n_spending - 1];
}

static void spend(struct meter *meter, int64_t from_ms, int64_t to_ms, struct rates rates)
{
    for (int64_t until_ms; from_ms < to_ms; from_ms = until_ms) {
        struct spending *hour = spending_at(meter, from_ms / HOUR_MS * HOUR_MS);

        until_ms = min_i64(to_ms, hour->start_ms + HOUR_MS);
        hour->booked_us += rates.booked * (until_ms - from_ms) / 1000;
        hour->used_us += rates.used * (until_ms - from_ms) / 1000;
        hour->busy_us += rates.busy * (until_ms - from_ms) / 1000;
        hour->unmeasured_us += rates.unmeasured * (until_ms - from_ms) / 1000;
    }
}

/* Returns for how long the readings stand, which may be NULL. Any time before is unmeasured. */
static int64_t account(struct meter *meter, struct workload *workload,
                       const struct gpu_reading *readings, int64_t now_ms)
{
    struct attempt *attempt = workload_attempt(workload);
    int64_t from_ms =
        max_i64(max_i64(attempt->usage.accounted_ms, attempt->placed_ms), now_ms - LONGEST_GAP_MS);
    int64_t seen_ms = max_i64(from_ms, now_ms - GPU_READING_LASTS_MS);

    if (!attempt->members->n_gpus)
        return 0;
    memcpy(meter->model, attempt->members->gpus->model, sizeof(meter->model));
    spend(meter, from_ms, seen_ms, rates_of(workload, NULL));
    spend(meter, seen_ms, now_ms, rates_of(workload, readings));
    attempt->usage.accounted_ms = now_ms;
    return max_i64(0, now_ms - seen_ms);
}

void meter_take_gpus(struct meter *meter, struct workload *workload,
                     const struct gpu_reading *readings, size_t count, int64_t now_ms)
{
    struct attempt *attempt = workload_attempt(workload);
    int64_t fullest_mib = UNSET, utilization = 0;

    if (!count || count != attempt->members->n_gpus)
        return;

    int64_t span_ms = account(meter, workload, readings, now_ms);

    for (size_t i = 0; i < count; i++) {
        struct booking *gpu = &attempt->members->gpus[i];

        /* A peak that has risen was reached since the reading before. */
        if (readings[i].peak_mib > gpu->peak_mib)
            meter->gpu_peak_mib =
                max_i64(meter->gpu_peak_mib, gpu->peak_mib = readings[i].peak_mib);
        meter->gpus[i] = readings[i];
        fullest_mib = max_i64(fullest_mib, readings[i].used_mib);
        utilization = utilization == UNSET || readings[i].utilization == UNSET
                          ? UNSET
                          : utilization + readings[i].utilization;
    }
    meter->gpus_at_ms = now_ms;
    meter->gpu_peak_mib = max_i64(meter->gpu_peak_mib, fullest_mib);
    meter->now.gpu_memory_bytes = fullest_mib == UNSET ? UNSET : fullest_mib * MIB;
    /* Rounded up, so that one busy GPU of many is not taken for none. */
    meter->now.gpu_utilization =
        utilization == UNSET ? UNSET : (utilization + (int64_t)count - 1) / (int64_t)count;
    if (utilization == UNSET)
        return;
    meter->gpu_busy += utilization * 10 * span_ms / (int64_t)count;
    meter->gpu_measured_ms += span_ms;
    attempt->usage.gpu_busy_ms =
        max_i64(0, attempt->usage.gpu_busy_ms) + utilization * span_ms / 100 / (int64_t)count;
    attempt->usage.gpu_measured_ms = max_i64(0, attempt->usage.gpu_measured_ms) + span_ms;
}

static int64_t kib_above(int64_t bytes)
{
    return bytes == UNSET ? UNSET : (bytes + 1023) / 1024;
}

static bool gpus_are_fresh(const struct meter *meter, int64_t now_ms)
{
    return meter->gpus_at_ms != UNSET && now_ms - meter->gpus_at_ms <= GPU_READING_LASTS_MS;
}

static void add_point(struct meter *meter, const struct host_reading *reading, int64_t now_ms)
{
    struct present_use now = meter_present(meter, 0, now_ms);
    struct point point = {now_ms, now_ms - meter->since_ms};

    point.of[CURVE_CPU_MILLIS] = reading->cpu_ms == UNSET ? UNSET : meter->now.cpu_millis;
    point.of[CURVE_MEMORY_KIB] = kib_above(max_i64(reading->memory_bytes, reading->spike_bytes));
    point.of[CURVE_DISK_KIB] = kib_above(reading->disk_bytes);
    point.of[CURVE_GPU_MEMORY_MIB] = max_i64(
        meter->gpu_peak_mib, now.gpu_memory_bytes == UNSET ? UNSET : now.gpu_memory_bytes / MIB);
    point.of[CURVE_GPU_UTILIZATION] = meter->gpu_measured_ms
                                          ? meter->gpu_busy / meter->gpu_measured_ms
                                      : now.gpu_utilization == UNSET ? UNSET
                                                                     : now.gpu_utilization * 10;
    /* After a time without a server, the GPUs' figures are of the last moments only. */
    if (meter->gpu_measured_ms && point.span_ms > meter->gpu_measured_ms + GPU_READING_LASTS_MS)
        point.span_ms = meter->gpu_measured_ms;
    curve_add(&meter->curve, point);
    meter->curve_changed = true;
    meter->since_ms = now_ms;
    meter->gpu_busy = meter->gpu_measured_ms = 0;
    meter->gpu_peak_mib = UNSET;
}

static void take_totals(struct workload *workload, const struct host_reading *reading)
{
    struct usage *usage = &workload_attempt(workload)->usage;

    usage->cpu_ms = max_i64(usage->cpu_ms, reading->cpu_ms);
    usage->memory_peak_bytes = max_i64(usage->memory_peak_bytes, reading->memory_peak_bytes);
    usage->disk_peak_bytes = max_i64(usage->disk_peak_bytes, reading->disk_peak_bytes);
    /* One that stops for a restart already has the next attempt's spec. */
    if (!workload->restart_requested)
        usage->memory_limit_bytes = workload->spec.resources.memory_bytes.limit;
}

void meter_take_host(struct meter *meter, struct workload *workload,
                     const struct host_reading *reading, int64_t now_ms)
{
    const struct attempt *attempt = workload_attempt(workload);

    if (meter->since_ms == UNSET || meter->since_ms > now_ms)
        meter->since_ms = min_i64(max_i64(attempt->started_ms, attempt->placed_ms), now_ms);
    take_totals(workload, reading);
    meter->now.at_ms = now_ms;
    meter->now.memory_bytes = reading->memory_bytes;
    meter->now.disk_bytes = reading->disk_bytes;
    if (reading->cpu_ms == UNSET) {
        meter->now.cpu_millis = UNSET;
    } else if (now_ms - meter->since_ms >= SHORTEST_RATE_MS) {
        meter->now.cpu_millis =
            max_i64(0, reading->cpu_ms - meter->cpu_ms) * 1000 / (now_ms - meter->since_ms);
        meter->cpu_ms = max_i64(meter->cpu_ms, reading->cpu_ms);
    }
    add_point(meter, reading, now_ms);
}

void meter_settle_up(struct meter *meter, struct workload *workload, int64_t now_ms)
{
    account(meter, workload, gpus_are_fresh(meter, now_ms) ? meter->gpus : NULL, now_ms);
    workload_attempt(workload)->usage.accounted_ms = now_ms;
    meter->gpus_at_ms = UNSET;
}

void meter_take_end(struct meter *meter, struct workload *workload, const struct outcome *outcome)
{
    struct attempt *attempt = workload_attempt(workload);
    struct gpu_reading last[MAX_GPUS_PER_MEMBER];
    bool unseen = attempt->usage.accounted_ms == UNSET &&
                  outcome->ended_ms - attempt->placed_ms <= FIRST_READING_MS;

    for (size_t i = 0; i < attempt->members->n_gpus; i++) {
        int64_t peak_mib = i < outcome->n_gpus ? (outcome->gpus[i].peak_bytes + MIB - 1) / MIB
                           : outcome->kind == OUTCOME_NOT_STARTED ? 0
                                                                  : UNSET;

        if (peak_mib > attempt->members->gpus[i].peak_mib)
            meter->gpu_peak_mib = max_i64(meter->gpu_peak_mib, peak_mib);
        /* Of a job that was too short for a reading, the peak is all that there is to go by. */
        last[i] = unseen ? (struct gpu_reading){peak_mib, peak_mib, UNSET} : meter->gpus[i];
    }
    account(meter, workload, unseen || gpus_are_fresh(meter, outcome->ended_ms) ? last : NULL,
            outcome->ended_ms);
    /* A job too short for a first sample gets no curve, and so costs no row. */
    if (meter->curve.count && outcome->kind == OUTCOME_EXITED)
        meter_take_host(meter, workload, &outcome->host, outcome->ended_ms);
    else
        take_totals(workload, &outcome->host);
    attempt->usage.cpu_busy_millis = meter_busy_millis(meter);
}

int64_t meter_busy_millis(const struct meter *meter)
{
    return curve_percentile(&meter->curve, CURVE_CPU_MILLIS, BUSY_PERCENTILE);
}

void meter_note_stored(struct meter *meter)
{
    meter->n_spending = 0;
    meter->curve_changed = false;
}

struct present_use meter_present(const struct meter *meter, int64_t interval_ms, int64_t now_ms)
{
    struct present_use now = meter->now;

    if (now_ms - now.at_ms > 2 * interval_ms + GPU_READING_LASTS_MS)
        now.at_ms = now.cpu_millis = now.memory_bytes = now.disk_bytes = UNSET;
    if (!gpus_are_fresh(meter, now_ms))
        now.gpu_memory_bytes = now.gpu_utilization = UNSET;
    return now;
}

int64_t meter_utilization(const struct meter *meter, size_t gpu, int64_t now_ms)
{
    return gpus_are_fresh(meter, now_ms) && gpu < MAX_GPUS_PER_MEMBER ? meter->gpus[gpu].utilization
                                                                      : UNSET;
}

struct rates meter_rates(const struct meter *meter, const struct workload *workload, int64_t now_ms)
{
    return rates_of(workload, meter && gpus_are_fresh(meter, now_ms) ? meter->gpus : NULL);
}
