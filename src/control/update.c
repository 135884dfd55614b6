/* Changing the resources of a workload that has not finished. */
#include "control/private.h"
#include "model/field.h"
#include "sched/sched.h"

static int read_change(const json_t *document, struct spec *change, struct error *err)
{
    size_t n_known = !!json_at(document, "resources") + !!json_at(document, "config") +
                     !!json_at(document, "config_option");

    for (const struct field *field = spec_fields; field < spec_fields + spec_n_fields; field++)
        n_known += field->changes_freely && json_at(document, field->path);
    if (!n_known || json_object_size(document) != n_known)
        return error_invalid(
            err, "an update has \"resources\", \"config\", \"priority\", \"idle_timeout_ms\" or "
                 "the alerts' thresholds, and nothing else.");
    return spec_read(change, document, NULL, err);
}

/* The present request may be a default that nobody stated, so a lower limit takes it along. */
static void follow_limit(struct bounds *change, struct bounds present)
{
    if (change->request == UNSET && change->limit > 0 && change->limit < present.request)
        change->request = change->limit;
}

static void take_free_changes(struct spec *spec, const struct spec *change)
{
    for (const struct field *field = spec_fields; field < spec_fields + spec_n_fields; field++)
        if (field->changes_freely && *(const int64_t *)field_slot(field, change) != UNSET)
            *(int64_t *)field_slot(field, spec) = *(const int64_t *)field_slot(field, change);
    /* It has to be possible to take one back. */
    if (spec->idle_timeout_ms == 0)
        spec->idle_timeout_ms = UNSET;
}

static int lay_over(const struct spec *spec, const struct spec *change, struct spec *ret_spec,
                    struct error *err)
{
    struct resources wanted = change->resources;

    follow_limit(&wanted.cpu_millis, spec->resources.cpu_millis);
    follow_limit(&wanted.memory_bytes, spec->resources.memory_bytes);

    int result = spec_with_resources(spec, &wanted, ret_spec, err);

    take_free_changes(ret_spec, change);
    return result;
}

/* A config replaces the resources whole. The image and the command stay. */
static int take_config(const struct control *control, const struct spec *spec,
                       const struct spec *change, struct spec *ret_spec, struct error *err)
{
    auto_spec struct spec fresh = spec_copy(change);

    *ret_spec = spec_copy(spec);
    fresh.project = xstrdup(spec->project);
    if (!fresh.config)
        fresh.config = xstrdup(spec->config);
    if (text_equal(fresh.config, SPEC_NO_CONFIG))
        return error_invalid(err, "--config " SPEC_NO_CONFIG ": a job keeps the resources that it "
                                  "has. Name another config, or the values to change.");
    if (spec_check_resources(&fresh, err) < 0 ||
        control_give_resources(control, change, &fresh, err) < 0)
        return error_result(err);
    if (change->resources.gpu.view == UNSET && spec->resources.gpu.view == GPU_VIEW_CARD)
        fresh.resources.gpu.view = GPU_VIEW_CARD;
    spec_swap_resources(ret_spec, &fresh);
    spec_swap_annotations(ret_spec, &fresh);
    replace_string(&ret_spec->config, take_ptr(&fresh.config));
    replace_string(&ret_spec->config_option, take_ptr(&fresh.config_option));
    take_free_changes(ret_spec, change);
    return control_admit_resources(control, ret_spec, NULL, err);
}

static bool names_config(const struct spec *change)
{
    return change->config || change->config_option;
}

/* The result must be cleared even on failure. */
static int changed_spec(const struct control *control, const struct spec *spec,
                        const struct spec *change, bool resizes, struct spec *ret_spec,
                        struct error *err)
{
    if (names_config(change))
        return take_config(control, spec, change, ret_spec, err);
    if (lay_over(spec, change, ret_spec, err) < 0)
        return error_result(err);
    return resizes ? control_admit_resources(control, ret_spec, &spec->resources, err) : 0;
}

/* Exchanges a running workload's bookings with `other`. Doing it twice undoes it. */
static void swap_members(struct control *control, struct attempt *attempt, struct member *other)
{
    struct member held = attempt->members[0];

    cluster_release(&control->cluster, attempt);
    attempt->members[0] = *other;
    *other = held;
    cluster_book(&control->cluster, attempt);
    control->room_grew = true;
}

static int commit_change(struct control *control, struct live *live, struct error *err)
{
    live_mark_changed(control, live);
    return control_settle(control, err);
}

/* The workload already has its new spec. A refusal with -EBUSY means that a restart would help. */
static int resize_in_place(struct control *control, struct live *live, struct error *err)
{
    struct executor *executor = control->executor;
    struct attempt *attempt = workload_attempt(live->workload);
    bool was_within_quota = live->workload->within_quota;
    struct member other;

    cluster_release(&control->cluster, attempt);
    /* It must not grow into room that others were stopped for. */
    scheduler_count_claims(control->scheduler, 1);

    int result = sched_resize(&control->cluster, attempt->members, &live->workload->spec.resources,
                              &other, err);

    scheduler_count_claims(control->scheduler, -1);
    cluster_book(&control->cluster, attempt);
    if (result < 0)
        return result;
    usage_settle_up(control, live);
    swap_members(control, attempt, &other);
    /* Before the commit, since that also hands out the room that a smaller request leaves. */
    result = scheduler_admit_resize(&live->ticket, err);
    if (result == 0)
        result = executor->calls->resize(executor, live->workload, err);
    if (result == 0)
        result = commit_change(control, live, err);
    if (result < 0) {
        struct error ignored;

        live->workload->within_quota = was_within_quota;
        swap_members(control, attempt, &other);
        executor->calls->resize(executor, live->workload, &ignored);
    }
    member_clear(&other);
    return result;
}

static int restart(struct control *control, struct live *live, struct error *err)
{
    bool already = live->workload->restart_requested;

    live->workload->restart_requested = true;
    if (commit_change(control, live, err) < 0) {
        live->workload->restart_requested = already;
        return error_result(err);
    }
    control->executor->calls->stop(control->executor, live->workload->id);
    return 0;
}

/* Those that are running finish with the resources that they have. They do get the priority, or
 * the rest of their own array could preempt them. */
static void pass_to_members(struct control *control, const struct workload *array,
                            const struct spec *change)
{
    struct members members = array_members(control, array);
    struct error ignored;

    for (size_t i = 0; i < members.count; i++) {
        struct workload *member = members.first[i]->workload;
        auto_spec struct spec changed = spec_empty();

        if (workload_state_is_final(member->state))
            continue;
        take_free_changes(&member->spec, change);
        if (!workload_is_placed(member) &&
            changed_spec(control, &member->spec, change, false, &changed, &ignored) == 0)
            spec_swap(&member->spec, &changed);
        live_mark_changed(control, members.first[i]);
    }
}

static bool same_mounts(const struct resources *a, const struct resources *b)
{
    return a->disk_bytes == b->disk_bytes && a->shm_bytes == b->shm_bytes &&
           a->shm_auto == b->shm_auto;
}

static bool same_lists(const struct strv *a, const struct strv *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (!strv_contains(b, a->items[i]))
            return false;
    return a->count == b->count;
}

static bool same_nodes(const struct resources *a, const struct resources *b)
{
    return resources_nodes(a) == resources_nodes(b) &&
           same_lists(&a->node_selectors, &b->node_selectors) &&
           same_lists(&a->tolerations, &b->tolerations) && same_lists(&a->extended, &b->extended);
}

/* `before` is NULL if its resources are not what changes. */
static int apply(struct control *control, struct live *live, const struct resources *before,
                 bool may_restart, struct error *err)
{
    const struct workload *workload = live->workload;

    if (!before || !workload_is_placed(workload) || workload_is_stopping(workload))
        return commit_change(control, live, err);

    int result =
        workload->task.full.n_members
            ? error_refuse(err, EBUSY,
                           "it has given back what it asked for, to wait for its tasks.")
        : !same_nodes(before, &workload->spec.resources)
            ? error_refuse(err, EBUSY, "it would need other nodes or devices.")
        : same_mounts(before, &workload->spec.resources)
            ? resize_in_place(control, live, err)
            : error_refuse(err, EBUSY, "its scratch space and /dev/shm are made at its start.");

    if (result != -EBUSY)
        return result;
    if (may_restart)
        return restart(control, live, err);
    return error_refuse(
        err, EBUSY,
        "%s cannot be resized as it runs: %s Add --restart to stop it and queue it again.",
        workload->spec.name, err->message);
}

int control_update(struct control *control, int64_t id, const json_t *document, bool may_restart,
                   json_t **ret_workload, struct error *err)
{
    auto_spec struct spec change = spec_empty(), other = spec_empty();

    control_refresh(control);

    struct live *live = live_find(control, id);

    if (!live || workload_state_is_final(live->workload->state) || live->workload->cancel_requested)
        return error_refuse(err, EBUSY, "it has finished, or is being cancelled. Submit it again.");
    if (read_change(document, &change, err) < 0 ||
        control_check_stated(control, &live->workload->spec, &change, err) < 0)
        return error_result(err);

    bool resizes = json_at(document, "resources") || names_config(&change);

    if (changed_spec(control, &live->workload->spec, &change, resizes, &other, err) < 0 ||
        (change.priority != UNSET && control_check_priority(control, &other, err) < 0))
        return error_result(err);
    spec_swap(&live->workload->spec, &other);
    pass_to_members(control, live->workload, &change);
    if (apply(control, live, resizes ? &other.resources : NULL, may_restart, err) < 0) {
        spec_swap(&live->workload->spec, &other);
        queue_sync(control, live);
        return error_result(err);
    }
    *ret_workload = control_to_json(control, live->workload);
    json_put(*ret_workload, "warnings", control_warnings(control, live));
    if (live->n_placed && resizes)
        json_array_append_new(json_at(*ret_workload, "warnings"),
                              json_text("members that are running keep what they have."));
    return 0;
}
