/* Jobs' reports of how far they have got. */
#include "model/progress.h"

#include "base/clock.h"
#include "control/private.h"

#define MAX_REPORTS_AT_ONCE 100
#define MAX_POINTS_PER_METRIC 1000

/* Each request is a commit. */
#define REQUEST_INTERVAL_MS 1000
#define REQUEST_BURST 30

static int keep_to_rate(struct live *live, struct error *err)
{
    int64_t now_ms = clock_steady_ms();
    int64_t paid_until_ms = max_i64(live->reports_paid_until_ms, now_ms) + REQUEST_INTERVAL_MS;

    if (paid_until_ms > now_ms + (int64_t)REQUEST_BURST * REQUEST_INTERVAL_MS)
        return error_refuse(err, EAGAIN,
                            "a job reports once a second, after a burst of %d. Send up to %d "
                            "reports together, as a list.",
                            REQUEST_BURST, MAX_REPORTS_AT_ONCE);
    live->reports_paid_until_ms = paid_until_ms;
    return 0;
}

static int take_report(struct store *store, struct workload *workload, const json_t *report,
                       struct error *err)
{
    json_t *progress = workload->progress, *value;
    bool went_back = false;

    if (progress_apply(progress, report, &went_back, err) < 0)
        return error_result(err);

    struct metric_point point = {.step = max_i64(0, json_int_at(progress, "step")),
                                 .at_ms = clock_wall_ms()};

    if (went_back && store_drop_points_after(store, workload->id, point.step, err) < 0)
        return error_result(err);
    json_object_foreach(json_at(report, "metrics"), point.metric, value) {
        point.value = json_object_get(json_at(progress, "metrics"), point.metric);
        if (store_add_point(store, workload->id, &point, err) < 0)
            return error_result(err);
    }
    json_put(progress, "attempt", json_integer((json_int_t)workload->n_attempts));
    json_put(progress, "at", json_string(clock_format(point.at_ms).text));
    return 0;
}

static int take_reports(struct store *store, struct workload *workload, const json_t *reports,
                        struct error *err)
{
    const char *metric;
    json_t *value;

    if (!json_is_array(reports) && take_report(store, workload, reports, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < json_array_size(reports); i++) {
        if (take_report(store, workload, json_array_get(reports, i), err) < 0) {
            err->index = (int)i + 1;
            return error_result(err);
        }
    }
    json_object_foreach(json_at(workload->progress, "metrics"), metric, value)
        if (store_thin_points(store, workload->id, metric, MAX_POINTS_PER_METRIC, err) < 0)
            return error_result(err);
    return store_save(store, workload, err);
}

int control_take_progress(struct control *control, const struct caller *caller,
                          const json_t *reports, struct error *err)
{
    struct live *live = live_find(control, caller->job_id);

    if (!live || !workload_is_placed(live->workload))
        return error_refuse(err, EBUSY, "only a running job has progress to report.");
    if (json_is_array(reports) &&
        (!json_array_size(reports) || json_array_size(reports) > MAX_REPORTS_AT_ONCE))
        return error_invalid(err, "a list has 1 to %d reports.", MAX_REPORTS_AT_ONCE);
    if (keep_to_rate(live, err) < 0)
        return error_result(err);

    struct workload *workload = live->workload;
    json_t *before = workload->progress;
    int result = store_begin(control->store, err);

    workload->progress = before ? json_deep_copy(before) : json_object();
    if (result == 0)
        result = take_reports(control->store, workload, reports, err);
    result = store_end(control->store, result, err);
    json_decref(result < 0 ? workload->progress : before);
    if (result < 0)
        workload->progress = before;
    return result;
}

int control_show_progress(struct control *control, int64_t id, json_t **ret_document,
                          struct error *err)
{
    auto_workload struct workload *loaded = NULL;
    const struct workload *workload = live_or_stored(control, id, &loaded, err);
    auto_json json_t *history = json_object();

    if (!workload || store_load_points(control->store, id, history, err) < 0)
        return error_result(err);
    *ret_document = json_pack("{sO? sO}", "latest", workload->progress, "history", history);
    return 0;
}
