/* What users do to a workload that exists. */
#include "control/private.h"

/* Changes one unfinished workload, or an array apart from its members. */
typedef void change(struct control *control, struct live *live);

static void cancel(struct control *control, struct live *live)
{
    struct workload *workload = live->workload;

    workload->cancel_requested = true;
    /* An array ends when it has counted its members' ends. */
    if (workload_is_array(workload))
        workload_set_state(workload, workload->state, NULL, NULL);
    else if (!workload_is_placed(workload))
        live_cancel(control, live, "Cancelled", "It was cancelled as it waited.");
}

static void suspend(struct control *control, struct live *live)
{
    struct workload *workload = live->workload;

    (void)control;
    if (workload_is_placed(workload))
        workload->suspend_requested = true;
    else if (workload->state == STATE_PENDING && !workload_is_array(workload))
        workload_suspend(workload, "It was taken out of the queue.");
}

static void resume(struct control *control, struct live *live)
{
    struct workload *workload = live->workload;

    (void)control;
    /* It has been told to stop, and that cannot be taken back. */
    workload->restart_requested |= workload->suspend_requested;
    workload->suspend_requested = false;
    if (workload->state == STATE_SUSPENDED)
        workload_set_state(workload, STATE_PENDING, NULL, NULL);
}

static int change_family(struct control *control, int64_t id, change *apply, const char *doing,
                         struct error *err)
{
    const struct live *head = live_find(control, id);

    if (!head)
        return 0;

    size_t first = live_position(control, id),
           count = 1 + array_members(control, head->workload).count;

    for (size_t i = first; i < first + count; i++) {
        struct live *live = control->live[i];

        if (workload_state_is_final(live->workload->state) || live->workload->cancel_requested)
            continue;
        apply(control, live);
        live_mark_changed(control, live);
    }

    int64_t last_id = id + head->workload->tally.n_members;
    int result = control_settle(control, err);

    /* Even without the commit: this may be the job that is filling the disk. */
    for (size_t i = live_position(control, id); i < live_position(control, last_id + 1); i++) {
        const struct workload *workload = control->live[i]->workload;

        if (workload_is_placed(workload) && workload_is_stopping(workload))
            control->executor->calls->stop(control->executor, workload->id);
    }
    return result < 0 ? error_prefix(err, "it is being %s, but that is not stored yet: ", doing)
                      : 0;
}

int control_cancel(struct control *control, int64_t id, struct error *err)
{
    return change_family(control, id, cancel, "cancelled", err);
}

int control_suspend(struct control *control, int64_t id, struct error *err)
{
    return change_family(control, id, suspend, "suspended", err);
}

int control_resume(struct control *control, int64_t id, struct error *err)
{
    return change_family(control, id, resume, "resumed", err);
}

/* Also commits the ends that are not stored yet. */
static int check_finished(struct control *control, int64_t id, const int64_t *family, size_t count,
                          struct error *err)
{
    bool any_live = false;

    for (size_t i = 0; i < count; i++) {
        const struct live *live = live_find(control, family[i]);

        if (live && !workload_state_is_final(live->workload->state))
            return error_refuse(err, EBUSY, "%s is %s. %s", live->workload->spec.name,
                                workload_state_name(live->workload->state),
                                family[i] == id ? "Cancel it first." : "It is being cancelled.");
        any_live |= live != NULL;
    }
    return any_live ? control_settle(control, err) : 0;
}

int control_delete(struct control *control, int64_t id, struct error *err)
{
    auto_free int64_t *family = NULL;
    size_t count = 0;

    if (store_list_family(control->store, id, UNSET, &family, &count, err) < 0 ||
        check_finished(control, id, family, count, err) < 0)
        return error_result(err);
    /* The files go first, which makes room if the commit has to be tried again. */
    for (size_t i = 0; i < count; i++) {
        auto_workload struct workload *workload = NULL;

        if (store_load(control->store, family[i], &workload, err) == 0)
            control->executor->calls->discard(control->executor, workload);
    }
    blobs_sweep(control->blobs);
    if (store_delete(control->store, id, err) < 0)
        return error_prefix(err, "its files are being removed, but it has to be deleted again: ");
    return 0;
}

int control_signal(struct control *control, int64_t id, int signal, struct error *err)
{
    return control->executor->calls->signal(control->executor, id, signal, err);
}

int control_attach(struct control *control, int64_t id, int fd, struct error *err)
{
    return control->executor->calls->attach(control->executor, id, fd, err);
}

int control_exec(struct control *control, int64_t id, json_t *request, int fd, struct error *err)
{
    return control->executor->calls->exec(control->executor, id, request, fd, err);
}
