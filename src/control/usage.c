/* What running workloads use: from the executor's readings to the store. */
#include "base/clock.h"
#include "control/private.h"

/* A crash of the server loses no more of the curves than this, and none of the peaks. */
#define STORE_AFTER_S 60
#define FIRST_SWEEP_S 5
#define SWEEP_INTERVAL_S 600

static struct meter *meter_of(struct control *control, struct live *live)
{
    const struct workload *workload = live->workload;
    struct curve curve = {0};
    struct error err;

    if (live->meter)
        return live->meter;
    if (workload_attempt(workload)->usage.cpu_ms != UNSET &&
        store_load_curve(control->store, workload->id, workload->n_attempts, &curve, &err) < 0)
        log_line("%s", err.message);
    return live->meter = meter_new(workload, curve);
}

static struct live *measured(struct control *control, int64_t id)
{
    struct live *live = live_find(control, id);

    if (!live || !workload_is_placed(live->workload))
        return NULL;
    control_follow_clock(control);
    control_note_change(control, TOPIC_USAGE);
    if (!evtimer_pending(control->store_event, NULL))
        event_add(control->store_event, &(struct timeval){.tv_sec = STORE_AFTER_S});
    return live;
}

void usage_on_host(void *context, int64_t id, const struct host_reading *reading)
{
    struct live *live = measured(context, id);

    if (!live)
        return;
    meter_take_host(meter_of(context, live), live->workload, reading, clock_wall_ms());
    alerts_follow(context, live);
    waiting_note_reading(context, live);
}

void usage_on_gpus(void *context, int64_t id, const struct gpu_reading *readings, size_t count)
{
    struct live *live = measured(context, id);

    if (!live)
        return;
    meter_take_gpus(meter_of(context, live), live->workload, readings, count, clock_wall_ms());
    alerts_follow(context, live);
    waiting_note_reading(context, live);
}

void usage_settle_up(struct control *control, struct live *live)
{
    meter_settle_up(meter_of(control, live), live->workload, clock_wall_ms());
}

void usage_note_end(struct control *control, struct live *live, const struct outcome *outcome)
{
    meter_take_end(meter_of(control, live), live->workload, outcome);
}

int usage_save(struct control *control, const struct live *live, struct error *err)
{
    const struct workload *workload = live->workload;
    const struct meter *meter = live->meter;
    int result = 0;

    if (meter && meter->curve_changed)
        result = store_save_curve(control->store, workload->id, meter->attempt, &meter->curve, err);
    for (size_t i = 0; meter && i < meter->n_spending && result == 0; i++)
        result =
            store_add_spending(control->store, workload, meter->model, &meter->spending[i], err);
    return result;
}

void usage_note_saved(struct live *live)
{
    if (live->meter && live->workload->attempts[live->meter->attempt - 1].ended_ms != UNSET)
        meter_free(take_ptr(&live->meter));
    if (live->meter)
        meter_note_stored(live->meter);
}

bool usage_is_metered(const struct live *live)
{
    return live && live->meter && workload_is_placed(live->workload) &&
           live->meter->attempt == live->workload->n_attempts;
}

/* Apart from settling, which would also start jobs, as a server that is stopping must not. */
int control_store_use(struct control *control, struct error *err)
{
    int result = store_begin(control->store, err);

    for (size_t i = 0; i < control->n_live && result == 0; i++) {
        struct live *live = control->live[i];

        if (!usage_is_metered(live))
            continue;
        workload_attempt(live->workload)->usage.cpu_busy_millis = meter_busy_millis(live->meter);
        result = store_save(control->store, live->workload, err);
        if (result == 0)
            result = usage_save(control, live, err);
    }
    result = store_end(control->store, result, err);
    for (size_t i = 0; i < control->n_live && result == 0; i++)
        if (usage_is_metered(control->live[i]))
            usage_note_saved(control->live[i]);
    return result;
}

static void on_store(evutil_socket_t fd, short what, void *context)
{
    struct error err;

    (void)fd, (void)what;
    if (control_store_use(context, &err) < 0)
        log_line("cannot store what the jobs use: %s", err.message);
}

void usage_sweep(struct control *control)
{
    const struct settings *settings = &control->settings;
    int64_t now_ms = clock_wall_ms();
    struct error err;

    if (store_sweep_curves(control->store, now_ms - settings->history_retention_ms,
                           settings->history_limit_bytes, &err) < 0)
        log_line("cannot drop old samples: %s", err.message);
    if (store_sweep_spending(control->store, now_ms, settings->report_retention_ms, &err) < 0)
        log_line("cannot drop old GPU-hours: %s", err.message);
    blobs_sweep(control->blobs);
    keys_sweep(control);
    store_sweep_listing(control->store);
    event_add(control->sweep_event, &(struct timeval){.tv_sec = SWEEP_INTERVAL_S});
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    usage_sweep(context);
}

void usage_open(struct control *control, struct event_base *loop)
{
    control->store_event = evtimer_new(loop, on_store, control);
    control->sweep_event = evtimer_new(loop, on_sweep, control);
    event_add(control->sweep_event, &(struct timeval){.tv_sec = FIRST_SWEEP_S});
}

void usage_close(struct control *control)
{
    if (evtimer_pending(control->store_event, NULL))
        on_store(-1, 0, control);
    event_free(control->store_event);
    event_free(control->sweep_event);
}

void control_sample(struct control *control, int64_t id)
{
    if (!control->executor->has_pods)
        control->executor->calls->sample(control->executor, id);
}

struct present_use usage_present(const struct control *control, const struct live *live)
{
    if (!usage_is_metered(live) || live->workload->state != STATE_RUNNING)
        return present_use_unknown();
    return meter_present(live->meter, control->settings.sample_interval_ms, clock_wall_ms());
}

/* The ledger is read afresh, since the warden's figures may be a second old. */
static void describe_gpus(const struct control *control, const struct live *live, json_t *gpus,
                          struct present_use *now, int64_t *peak_mib)
{
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        json_t *gpu = json_array_get(gpus, i);
        struct gpu_use use = {UNSET, UNSET};

        if (live && live->workload->state == STATE_RUNNING &&
            control->executor->calls->measure(control->executor, live->workload->id, i, &use))
            now->gpu_memory_bytes = max_i64(i ? now->gpu_memory_bytes : 0, use.used_mib * MIB);
        use.peak_mib = max_i64(use.peak_mib, json_int_at(gpu, "peak_mib"));
        *peak_mib = max_i64(*peak_mib, use.peak_mib);
        json_put(gpu, "used_mib", json_optional(use.used_mib));
        json_put(gpu, "peak_mib", json_optional(use.peak_mib));
        json_put(gpu, "utilization",
                 json_optional(usage_is_metered(live)
                                   ? meter_utilization(live->meter, i, clock_wall_ms())
                                   : UNSET));
    }
}

void usage_describe(const struct control *control, const struct live *live, json_t *document)
{
    struct present_use now = usage_present(control, live);
    int64_t peak_mib = UNSET;

    describe_gpus(control, live, json_at(document, "gpus"), &now, &peak_mib);
    if (!live || live->workload->state != STATE_RUNNING || workload_is_array(live->workload))
        return;

    struct attempt attempt = *workload_attempt(live->workload);

    if (usage_is_metered(live))
        attempt.usage.cpu_busy_millis = meter_busy_millis(live->meter);
    json_put(document, "usage", attempt_usage_to_json(&attempt, &now));
    if (peak_mib != UNSET)
        json_put(document, "usage.gpu.peak_memory_bytes", json_integer(peak_mib * MIB));
}

int control_show_curve(struct control *control, int64_t id, int64_t attempt, int64_t since_ms,
                       json_t **ret_document, struct error *err)
{
    auto_workload struct workload *loaded = NULL;
    const struct workload *workload = live_or_stored(control, id, &loaded, err);
    const struct live *live = live_find(control, id);
    auto_curve struct curve stored = {0};

    if (!workload)
        return error_result(err);
    if (attempt == 0 || attempt > (int64_t)workload->n_attempts)
        return error_refuse(err, ENOENT, "%s has had %zu attempt%s.", workload->spec.name,
                            workload->n_attempts, workload->n_attempts == 1 ? "" : "s");

    size_t number = attempt == UNSET ? workload->n_attempts : (size_t)attempt;
    bool in_memory = live && live->meter && live->meter->attempt == number;

    if (!in_memory && store_load_curve(control->store, id, number, &stored, err) < 0)
        return error_result(err);
    *ret_document =
        json_pack("{sI so si sb so}", "id", (json_int_t)id, "name", json_text(workload->spec.name),
                  "attempt", (int)number, "simulated", workload->simulated, "points",
                  curve_to_json(in_memory ? &live->meter->curve : &stored, since_ms));
    return 0;
}
