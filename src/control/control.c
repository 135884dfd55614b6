/* Starting up, and taking in the executor's events. */
#include "base/clock.h"
#include "control/private.h"
#include "control/views.h"

#include <stdio.h>

void control_refresh(struct control *control)
{
    control->executor->calls->refresh(control->executor);
}

static bool gpu_work_waits(const struct control *control)
{
    for (size_t i = 0; i < control->n_live; i++)
        if ((control->live[i]->workload->state == STATE_PENDING ||
             control->live[i]->workload->task.full.n_members) &&
            control->live[i]->workload->spec.resources.gpu.count)
            return true;
    return false;
}

static void on_settle(evutil_socket_t fd, short what, void *context)
{
    struct control *control = context;
    struct error err;
    bool was_failing = control->commits_failing;

    (void)fd, (void)what;
    control_follow_clock(control);
    /* An ended job's memory is handed out only once it is seen to be free. */
    if (control->room_grew && gpu_work_waits(control))
        control_refresh(control);
    control->commits_failing = control_settle(control, &err) < 0;
    if (control->commits_failing && !was_failing)
        log_line("%s; nothing new starts until that is over", err.message);
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    struct control *control = context;

    control->wake_ms = INT64_MAX;
    control->holds_ended = true;
    on_settle(fd, what, context);
}

/* A job whose loan was taken back asks for its peak next time, unless it could then never start. */
static void apply_outcome(struct control *control, const struct outcome *outcome,
                          struct workload *workload)
{
    struct gpu_request *request = &workload->spec.resources.gpu;
    struct bounds portion = request->portion, memory_bytes = request->memory_bytes;
    struct error ignored;

    outcome_apply(outcome, workload);
    if ((request->portion.request == portion.request &&
         request->memory_bytes.request == memory_bytes.request) ||
        scheduler_admit(control->scheduler, workload, &ignored) == 0)
        return;
    request->portion = portion;
    request->memory_bytes = memory_bytes;
    if (workload->state != STATE_PENDING)
        return;

    auto_free char *message =
        xasprintf("%s It is queued again as it was, since the project %s does not allow a request "
                  "as large as its peak.",
                  outcome->verdict.message, workload->spec.project);

    workload_set_state(workload, STATE_PENDING, outcome->verdict.reason, message);
}

static void end_attempt(struct control *control, struct live *live, const struct outcome *outcome)
{
    cluster_release(&control->cluster, workload_attempt(live->workload));
    array_count_placement(control, live->workload, -1);
    usage_note_end(control, live, outcome);
    waiting_note_end(live);
    alerts_note_end(control, live);
    if (!sizing_end_attempt(control, live->workload, outcome))
        apply_outcome(control, outcome, live->workload);
    /* One that goes back to the queue joins it with the next commit, behind its array's limit. */
    scheduler_withdraw(control->scheduler, &live->ticket, clock_wall_ms());
    live_mark_changed(control, live);
    control->room_grew = true;
    control_settle_soon(control);
}

static void pick_up(struct control *control, struct live *live)
{
    const struct workload *workload = live->workload;
    struct executor *executor = control->executor;

    array_count_placement(control, workload, 1);
    queue_sync(control, live);
    if (executor->calls->adopt(executor, workload)) {
        if (workload_is_stopping(workload))
            executor->calls->stop(executor, workload->id);
    } else if (workload_is_stopping(workload)) {
        struct outcome outcome = outcome_abnormal(OUTCOME_NOT_STARTED, "", clock_wall_ms());

        end_attempt(control, live, &outcome);
    } else {
        control_launch(control, live);
    }
}

static void on_nodes(void *context, struct cluster taken)
{
    struct control *control = context;
    void (*ready)(void *) = take_ptr(&control->ready);

    cluster_clear(&control->cluster);
    control->cluster = taken;
    control_mark_nodes(control);
    control_note_change(control, TOPIC_CLUSTER);
    for (size_t i = 0; i < control->n_live; i++) {
        struct live *live = control->live[i];

        if (!workload_is_placed(live->workload))
            continue;
        cluster_book(&control->cluster, workload_attempt(live->workload));
        if (ready)
            pick_up(control, live);
    }
    control->room_grew = true;
    control_settle_soon(control);
    if (ready) {
        control->holds_ended = true;
        queue_recall_past(control);
        control->executor->calls->resume(control->executor);
        ready(control->ready_context);
    }
}

static void on_started(void *context, int64_t id, int64_t pid, int64_t started_ms)
{
    struct control *control = context;
    struct live *live = live_find(control, id);

    if (!live || live->workload->state != STATE_STARTING)
        return;
    control_follow_clock(control);
    workload_attempt(live->workload)->pid = pid;
    workload_attempt(live->workload)->started_ms = started_ms;

    auto_free char *why =
        live->workload->preempt_requested ? xstrdup(live->workload->message) : NULL;

    workload_set_state(live->workload, STATE_RUNNING, why ? "Preempting" : NULL, why);
    /* The executor could tell us this again, so it needs no commit of its own. */
    live_mark_changed(control, live);
    control_notify(control, id);
    control_note_change(control, TOPIC_WORKLOADS);
}

static void on_progress(void *context, int64_t id, const char *reason, const char *message)
{
    struct live *live = live_find(context, id);

    if (live && live->workload->state == STATE_STARTING && !live->workload->preempt_requested)
        workload_set_state(live->workload, STATE_STARTING, reason, message);
    control_note_change(context, TOPIC_USAGE);
}

static void on_partitioned(void *context, int64_t id, const char *uuid)
{
    struct live *live = live_find(context, id);

    if (!live || !workload_is_placed(live->workload))
        return;
    snprintf(workload_attempt(live->workload)->members[0].gpus[0].mig_uuid, MIG_UUID_SIZE, "%s",
             uuid);
    live_mark_changed(context, live);
    control_settle_soon(context);
}

static void on_alerts(void *context, int64_t id, const json_t *alerts)
{
    struct live *live = live_find(context, id);

    for (size_t i = 0; live && i < json_array_size(alerts); i++)
        if (workload_add_alert(live->workload, json_array_get(alerts, i)))
            alerts_announce(context, live, json_array_get(alerts, i));
}

static void on_ended(void *context, int64_t id, const struct outcome *outcome)
{
    struct live *live = live_find(context, id);

    if (!live || !workload_is_placed(live->workload))
        return;
    control_follow_clock(context);

    const struct attempt *attempt = workload_attempt(live->workload);
    struct outcome ordered = *outcome;

    /* The clock may have been set back while no server ran. */
    ordered.ended_ms = max_i64(outcome->ended_ms, max_i64(attempt->placed_ms, attempt->started_ms));
    end_attempt(context, live, &ordered);
}

static void on_output(void *context, int64_t id)
{
    control_notify(context, id);
}

static bool is_unfinished(void *context, int64_t id)
{
    const struct live *live = live_find(context, id);

    return live && !workload_state_is_final(live->workload->state);
}

struct executor_events control_executor_events(struct control *control)
{
    return (struct executor_events){.context = control,
                                    .nodes = on_nodes,
                                    .started = on_started,
                                    .progress = on_progress,
                                    .partitioned = on_partitioned,
                                    .alerts = on_alerts,
                                    .host_used = usage_on_host,
                                    .gpus_used = usage_on_gpus,
                                    .ended = on_ended,
                                    .output = on_output,
                                    .is_unfinished = is_unfinished};
}

void control_set_executor(struct control *control, struct executor *executor)
{
    control->executor = executor;
    executor->calls->configure(executor, &control->settings);
}

static int load_unfinished(struct control *control, struct error *err)
{
    const struct store_query query = {.unfinished = true, .limit = -1};
    auto_free int64_t *ids = NULL;
    size_t count = 0;
    int result = store_list(control->store, &query, &ids, &count, err);

    for (size_t i = 0; i < count; i++) {
        struct workload *workload;

        result = store_load(control->store, ids[i], &workload, err);
        if (result < 0)
            break;
        live_add(control, workload);
        for (size_t j = 0; j < workload->n_awaited; j++) {
            struct live *awaited = live_find(control, workload->awaited[j]);

            if (awaited)
                awaited->has_dependents = true;
        }
    }
    return result;
}

int control_new(struct event_base *loop, struct store *store, const struct home *home,
                void (*ready)(void *context), void *context, struct control **ret_control,
                struct error *err)
{
    struct control *control = xcalloc(1, sizeof(*control));

    *control = (struct control){.store = store,
                                .shared = home->shared,
                                .ready = ready,
                                .ready_context = context,
                                .wake_ms = INT64_MAX,
                                .wall_at_boot_ms = clock_wall_at_boot_ms()};
    TAILQ_INIT(&control->changed);
    control->scheduler = scheduler_new(&control->cluster, PACKING_DEFAULT);
    control->settle_event = evtimer_new(loop, on_settle, control);
    control->wake_event = evtimer_new(loop, on_wake, control);
    control->gate_event = evtimer_new(loop, waiting_on_timer, control);
    control->blobs = blobs_new(loop, store, &control->settings, home->fd);
    usage_open(control, loop);
    if (store_last_id(store, &control->last_id, err) < 0 ||
        control_load_settings(control, err) < 0 || control_load_projects(control, err) < 0 ||
        control_load_nodes(control, err) < 0 || control_load_tokens(control, err) < 0 ||
        control_load_catalog(control, err) < 0 || control_load_config_requests(control, err) < 0 ||
        control_load_sessions(control, err) < 0 || load_unfinished(control, err) < 0) {
        control_free(control);
        return error_result(err);
    }
    *ret_control = control;
    return 0;
}

void control_free(struct control *control)
{
    if (!control)
        return;
    usage_close(control);
    blobs_free(control->blobs);
    while (control->n_live)
        live_remove_last(control);
    free(control->live);
    json_decref(control->excluded_gpus);
    json_decref(control->config_requests);
    json_decref(control->tokens);
    json_decref(control->guests);
    json_decref(control->codes);
    json_decref(control->catalog[CATALOG_TARGET]);
    json_decref(control->catalog[CATALOG_CONFIG]);
    json_decref(control->node_marks);
    json_decref(control->n_ended);
    scheduler_free(control->scheduler);
    cluster_clear(&control->cluster);
    for (size_t i = 0; i < control->n_projects; i++)
        project_clear(&control->projects[i]);
    free(control->projects);
    event_free(control->settle_event);
    event_free(control->wake_event);
    event_free(control->gate_event);
    free(control);
}

struct blobs *control_blobs(const struct control *control)
{
    return control->blobs;
}

void control_observe(struct control *control, struct observer *observer)
{
    LIST_INSERT_HEAD(&control->observers, observer, link);
}

void control_unobserve(struct observer *observer)
{
    LIST_REMOVE(observer, link);
}

void control_notify(struct control *control, int64_t id)
{
    for (struct observer *observer = LIST_FIRST(&control->observers), *next; observer;
         observer = next) {
        next = LIST_NEXT(observer, link);
        if (observer->id == id && observer->notify)
            observer->notify(observer);
    }
}

void control_note_change(const struct control *control, enum topic topic)
{
    if (control->change_listener)
        control->change_listener(control->change_context, topic);
}

void control_listen_to_changes(struct control *control, void (*listener)(void *, enum topic),
                               void *context)
{
    control->change_listener = listener;
    control->change_context = context;
}

void control_tell_parent(struct control *control, const struct workload *ended)
{
    struct observer *observer;

    LIST_FOREACH(observer, &control->observers, link)
        if (observer->id == ended->parent_id && observer->child_ended)
            observer->child_ended(observer, ended);
}

void control_listen_to_alerts(struct control *control, alert_listener *listener, void *context)
{
    control->alert_listener = listener;
    control->alert_context = context;
}
