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

int control_delete(struct control *control, int64_t id, struct error *err)
{
    const struct live *live = live_find(control, id);
    auto_workload struct workload *workload = NULL;

    if (live && !workload_state_is_final(live->workload->state))
        return error_refuse(err, EBUSY, "%s is %s. Cancel it first.", live->workload->spec.name,
                            workload_state_name(live->workload->state));
    if ((live && control_settle(control, err) < 0) ||
        store_load(control->store, id, &workload, err) < 0)
        return error_result(err);
    /* The files go first, which makes room if the commit has to be tried again. */
    for (int64_t i = 1; i <= workload->tally.n_members; i++) {
        auto_workload struct workload *member = NULL;

        if (store_load(control->store, id + i, &member, err) == 0)
            control->executor->calls->discard(control->executor, member);
    }
    control->executor->calls->discard(control->executor, workload);
    blobs_sweep(control->blobs);
    return store_delete(control->store, id, err);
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
