/* Alerts on what a running workload uses, and the suspending of idle ones. */
#include "base/clock.h"
#include "control/private.h"

void alerts_announce(struct control *control, struct live *live, const json_t *alert)
{
    if (!live->alert_news)
        live->alert_news = json_array();
    json_array_append_new(live->alert_news, json_deep_copy(alert));
    live_mark_changed(control, live);
    control_settle_soon(control);
}

void alerts_tell_listener(struct control *control, struct live *live)
{
    auto_json json_t *news = take_ptr(&live->alert_news);

    for (size_t i = 0; i < json_array_size(news) && control->alert_listener; i++)
        control->alert_listener(control->alert_context, live->workload, json_array_get(news, i));
}

/* A service waits for requests, so only its owner can say that it may be suspended. */
int64_t alerts_idle_timeout_ms(const struct control *control, const struct spec *spec)
{
    struct project *project;
    struct error ignored;

    if (spec->type == TYPE_INFERENCE ||
        control_find_project(control, spec->project, &project, &ignored) < 0 ||
        project->idle_timeout_ms == UNSET)
        return spec->idle_timeout_ms;
    return spec->idle_timeout_ms == UNSET
               ? project->idle_timeout_ms
               : min_i64(spec->idle_timeout_ms, project->idle_timeout_ms);
}

void alerts_follow(struct control *control, struct live *live)
{
    struct workload *workload = live->workload;
    const struct spec *spec = &workload->spec;

    if (workload->state != STATE_RUNNING || workload_is_stopping(workload))
        return;

    auto_json json_t *news = json_array();
    const struct alert_check check = {
        .workload = workload,
        .meter = live->meter,
        .now = usage_present(control, live),
        .rules = {.utilization_low = spec->alert_utilization_low,
                  .memory_high = spec->alert_memory_high,
                  .idle_timeout_ms = alerts_idle_timeout_ms(control, spec),
                  .delay_ms = control->settings.alert_delay_ms},
        .now_ms = clock_wall_ms(),
        .news = news};

    if (alerts_check(&live->watch, &check))
        workload->suspend_requested = workload->found_idle = live->stop_due = true;
    for (size_t i = 0; i < json_array_size(news); i++) {
        const json_t *alert = json_array_get(news, i);

        alerts_announce(control, live, alert);
        /* Whoever is at its terminal can still do something about it. */
        if (alert_is_firing(alert))
            control->executor->calls->note(control->executor, workload->id,
                                           json_text_at(alert, "message"));
    }
}

void alerts_note_end(struct control *control, struct live *live)
{
    auto_json json_t *news = json_array();

    live->watch = (struct alert_watch){0};
    alerts_resolve_all(live->workload, clock_wall_ms(), news);
    for (size_t i = 0; i < json_array_size(news); i++)
        alerts_announce(control, live, json_array_get(news, i));
}
