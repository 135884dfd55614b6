/* An attempt from its launch to its end.
 *
 * Why it ends is on disk before any pod is deleted for that, and how it ended before the last is.
 * So a server that dies at any point comes to the same conclusion. */
#include "executor/kube/private.h"

#define RETRY_RECORD_MS 1000

struct run *run_find(const struct kube *kube, int64_t id)
{
    struct run *run;

    LIST_FOREACH(run, &kube->runs, link)
        if (run->order.id == id)
            break;
    return run;
}

static struct word record_key(const struct pod *pod)
{
    return word_format("pod%zu", pod->rank);
}

static void take_up_record(struct run *run)
{
    const json_t *cause = json_at(run->record, "cause");

    RUN_FOR_EACH(pod, run)
        pod->on_record = json_at(run->record, record_key(pod).text);
    if (cause) {
        run->is_ending = true;
        run->outcome = outcome_from_json(cause);
        run->culprit =
            min_i64(max_i64(0, json_int_at(run->record, "culprit")), (int64_t)run_size(run) - 1);
    }
}

/* Pods stay in the namespace that they were made in, whatever the settings say by now. */
static void hold_objects(struct run *run, bool afresh)
{
    struct kube *kube = run->kube;
    const struct site site = kube_site(kube);
    const char *usual = kube_options_namespace(&kube->options, run->order.spec.project),
               *recorded = json_text_at(run->record, "namespace");

    run->pods = xcalloc(run_size(run), sizeof(*run->pods));
    for (size_t rank = 0; rank < run_size(run); rank++) {
        struct object *object = object_hold(kube, OBJECT_POD, *recorded ? recorded : usual,
                                            manifest_pod_name(&site, &run->order, rank).text);

        run->pods[rank] = (struct pod){run,
                                       rank,
                                       object,
                                       .resize_due = !afresh,
                                       .tail.cursor_fd = -1,
                                       .host = host_reading_unknown()};
        start_hold_reservations(&run->pods[rank]);
    }
    if (run->order.spec.ports.count)
        run->service =
            object_hold(kube, OBJECT_SERVICE, usual, manifest_service_name(&run->order).text);
}

static struct run *run_new(struct kube *kube, const struct workload *workload, bool afresh)
{
    struct run *run = xcalloc(1, sizeof(*run));
    struct error err;

    *run = (struct run){.kube = kube,
                        .order = order_of(workload, true),
                        .folder_fd = -1,
                        .record = json_object(),
                        .log = {.first = -1, .file = -1},
                        .started_ms = workload_attempt(workload)->started_ms};
    LIST_INSERT_HEAD(&kube->runs, run, link);
    if (folder_open(run, afresh, &err) < 0)
        run_end(run, 0,
                outcome_abnormal(afresh ? OUTCOME_NOT_STARTED : OUTCOME_LOST, err.message,
                                 clock_wall_ms()));
    hold_objects(run, afresh);
    take_up_record(run);
    RUN_FOR_EACH(pod, run)
        if (pod->on_record)
            tail_resume(pod);
    /* The settings may have changed while it waited. */
    if (!run->pods->on_record && manifest_check(&kube->options, &workload->spec, &err) < 0)
        run_end(run, 0, outcome_abnormal(OUTCOME_NOT_STARTED, err.message, clock_wall_ms()));
    kube_advance_soon(kube);
    return run;
}

void run_free(struct run *run)
{
    session_free(run->console);
    RUN_FOR_EACH(pod, run) {
        tail_close(&pod->tail);
        object_release(&pod->object);
        object_release(&pod->warden);
        for (size_t i = 0; i < ARRAY_LEN(pod->reservations); i++)
            object_release(&pod->reservations[i]);
        json_decref(pod->seen);
        json_decref(pod->last_figures);
    }
    object_release(&run->service);
    folder_close(run);
    order_clear(&run->order);
    json_decref(run->record);
    LIST_REMOVE(run, link);
    free(run->progress);
    free(run->pods);
    free(run);
}

void run_end(struct run *run, size_t culprit, struct outcome outcome)
{
    if (run->is_ending)
        return;
    run->is_ending = true;
    run->outcome = outcome;
    run->culprit = culprit;
    /* If the disk is full it ends all the same, and a crash would make it Lost. */
    folder_record(run,
                  json_pack("{so si}", "cause", outcome_to_json(&outcome), "culprit", (int)culprit),
                  true);
}

/* Until it is on record its gate keeps it from running, so one that is missing can be made again.
 */
static void put_on_record(struct pod *pod)
{
    struct run *run = pod->run;

    if (pod->on_record || run->is_ending || run->stop_wanted || !object_is_alive(pod->object))
        return;
    pod->on_record =
        folder_record(run,
                      json_pack("{sO ss}", record_key(pod).text, json_at(pod->object->seen, "uid"),
                                "namespace", pod->object->namespace),
                      true) == 0;
    if (!pod->on_record)
        kube_is_due(run->kube, clock_steady_ms() + RETRY_RECORD_MS);
}

static void look_at(struct pod *pod)
{
    struct object *object = pod->object;

    put_on_record(pod);

    bool is_it =
        pod->on_record && json_equal(json_at(object->seen, "uid"),
                                     json_object_get(pod->run->record, record_key(pod).text));

    if (is_it && pod->seen != object->seen) {
        json_decref(pod->seen);
        pod->seen = json_incref(object->seen);
        pod->tell_due = true;
    }
    pod->is_gone = pod->on_record && !(is_it && object->exists);
    pod->is_lost |= is_it && object_node_is_lost(object);
    pod->is_over = pod->is_gone || pod->is_lost || pod_has_ended(pod->seen) ||
                   (pod->run->is_ending && !pod->on_record);
}

/* The cluster's times are whole seconds, by other clocks. */
static void report_start(struct run *run)
{
    const struct executor_events *events = &run->kube->events;
    int64_t started_ms = run->order.placed_ms;

    RUN_FOR_EACH(pod, run) {
        if (!pod_has_started(pod->seen))
            return;
        started_ms = max_i64(started_ms, json_int_at(pod->seen, "main.started_ms"));
    }
    run->started_ms = min_i64(started_ms, clock_wall_ms());
    events->started(events->context, run->order.id, UNSET, run->started_ms);
}

static void finish(struct run *run, struct outcome outcome)
{
    struct kube *kube = run->kube;
    int64_t id = run->order.id;

    RUN_FOR_EACH(pod, run) {
        post_dismiss(pod);
        pod->object->wanted = false;
    }
    kube->figures_changed |= run->order.spec.resources.gpu.count > 0;
    run_free(run);
    kube->events.ended(kube->events.context, id, &outcome);
}

/* Returns whether there is nothing more to wait for. */
static bool attend(struct pod *pod)
{
    struct run *run = pod->run;
    bool has_all_output = tail_follow(pod), has_all_figures = post_attend(pod);

    /* One that has ended is kept for its log and its status. */
    pod->object->wanted = !pod->is_lost && (!run->is_ending || pod_has_ended(pod->seen));
    for (size_t i = 0; i < ARRAY_LEN(pod->reservations) && pod->reservations[i] && pod->on_record &&
                       !pod->is_over;
         i++)
        pod->reservations[i]->wanted = true;
    return pod->is_over && has_all_output && has_all_figures;
}

void run_advance(struct run *run)
{
    const struct executor_events *events = &run->kube->events;
    bool all_done = true;

    if (json_at(run->record, "outcome")) {
        finish(run, outcome_from_json(json_at(run->record, "outcome")));
        return;
    }
    RUN_FOR_EACH(pod, run)
        look_at(pod);
    if (run->started_ms == UNSET)
        report_start(run);
    if (!run->is_ending)
        endings_judge(run);
    if (!run->is_ending)
        start_pods(run);
    RUN_FOR_EACH(pod, run) {
        pod->is_over |= run->is_ending && !pod->on_record;
        all_done &= attend(pod);
    }
    console_advance(run);
    if (run->output_due) {
        run->output_due = false;
        events->output(events->context, run->order.id);
    }
    if (run->is_ending && all_done) {
        struct outcome outcome = endings_complete(run);

        folder_record(run, json_pack("{so}", "outcome", outcome_to_json(&outcome)), true);
        finish(run, outcome);
    }
}

void kube_launch(struct executor *executor, const struct workload *workload, json_t *inherited)
{
    (void)inherited;
    run_new(kube_of(executor), workload, true);
}

void kube_abandon(struct executor *executor, const struct workload *workload, const char *why)
{
    run_end(run_new(kube_of(executor), workload, true), 0,
            outcome_abnormal(OUTCOME_NOT_STARTED, why, clock_wall_ms()));
}

bool kube_adopt(struct executor *executor, const struct workload *workload)
{
    struct run *run = run_new(kube_of(executor), workload, false);

    if (workload->state == STATE_RUNNING && !run->pods->on_record)
        run_end(run, 0,
                outcome_abnormal(OUTCOME_LOST, "The server's record of its pod is gone.",
                                 clock_wall_ms()));
    return true;
}

void kube_stop(struct executor *executor, int64_t id)
{
    struct run *run = run_find(kube_of(executor), id);

    if (run) {
        run->stop_wanted = true;
        kube_advance_soon(run->kube);
    }
}
