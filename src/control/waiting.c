/* A task with unfinished children gives back its CPU, its unused memory and, unless it holds memory
 * on them, its GPUs. When the children have finished it has all that again, ahead of the queue.
 *
 * It runs on meanwhile, since it may only want to return or to call the next task. Just the making
 * of a CUDA context waits, at the gate, until its cards are back. */
#include "control/private.h"

#include <inttypes.h>

/* Nothing tells us when a process comes to the gate. */
#define GATE_LOOK_MS 200

#define MEMORY_STEP_BYTES (32 * MIB)

static struct member *member_of(const struct live *live)
{
    return workload_attempt(live->workload)->members;
}

/* NULL while it has all that it was placed with. */
static struct member *full_of(const struct live *live)
{
    return live->workload->task.full.members;
}

static bool gpus_are_away(const struct live *live)
{
    return full_of(live) && full_of(live)->n_gpus > member_of(live)->n_gpus;
}

static bool can_change(const struct live *live)
{
    return workload_is_task(live->workload) && workload_is_placed(live->workload) &&
           !workload_is_stopping(live->workload) &&
           workload_attempt(live->workload)->n_members == 1;
}

/* Adds to its bookings, or with a sign of -1 takes from them. GPUs go all together. */
static void change_bookings(struct control *control, struct live *live, const struct member *part,
                            int sign)
{
    struct member *member = member_of(live);

    cluster_count(&control->cluster, member, -1);
    member->cpu_millis += sign * part->cpu_millis;
    member->memory_bytes += sign * part->memory_bytes;
    if (part->n_gpus) {
        member_set_gpus(member, part->gpus, sign > 0 ? part->n_gpus : 0);
    }
    cluster_count(&control->cluster, member, 1);
}

static void note_change(struct control *control, struct live *live)
{
    live->rebook_due = control->room_grew = true;
    live_mark_changed(control, live);
    queue_sync(control, live);
}

static int64_t memory_to_keep(const struct control *control, const struct live *live)
{
    int64_t used = usage_present(control, live).memory_bytes, has = member_of(live)->memory_bytes;
    int64_t wanted = (used + used / 16) / MEMORY_STEP_BYTES * MEMORY_STEP_BYTES + MEMORY_STEP_BYTES;

    if (used == UNSET || (used <= has && has <= wanted + MEMORY_STEP_BYTES))
        return has;
    return min_i64(wanted, full_of(live) ? full_of(live)->memory_bytes : has);
}

/* A MIG instance that was made for it would have to be destroyed, which the driver may refuse once
 * the job has so much as looked at it. */
static bool has_gpus_to_spare(const struct live *live)
{
    return member_of(live)->n_gpus && member_of(live)->gpus[0].mig_start == UNSET;
}

static void give_back(struct control *control, struct live *live)
{
    struct member *member = member_of(live);
    struct member part = {.cpu_millis = member->cpu_millis,
                          .memory_bytes = member->memory_bytes - memory_to_keep(control, live)};
    bool with_gpus = has_gpus_to_spare(live) &&
                     control->executor->calls->close_gate(control->executor, live->workload->id);

    if (!part.cpu_millis && !part.memory_bytes && !with_gpus)
        return;
    if (!full_of(live)) {
        live->workload->task.full = (struct attempt){.members = xcalloc(1, sizeof(*member)), 1};
        *full_of(live) = member_copy(member);
    }
    if (with_gpus) {
        usage_settle_up(control, live);
        member_set_gpus(full_of(live), member->gpus, member->n_gpus);
        part.n_gpus = member->n_gpus;
    }
    change_bookings(control, live, &part, -1);
    note_change(control, live);
}

struct member waiting_gpus_due(const struct live *live)
{
    return (struct member){full_of(live)->node, .gpus = full_of(live)->gpus,
                           .n_gpus = full_of(live)->n_gpus};
}

static struct member host_due(const struct live *live)
{
    return (struct member){full_of(live)->node,
                           full_of(live)->cpu_millis - member_of(live)->cpu_millis,
                           full_of(live)->memory_bytes - member_of(live)->memory_bytes};
}

enum allowance {
    BEYOND_LIMIT,
    ABOVE_QUOTA,
    WITHIN_QUOTA
};

static enum allowance ask_project(struct control *control, struct live *live,
                                  const struct member *part)
{
    bool was_within_quota = live->workload->within_quota;
    struct error ignored;

    change_bookings(control, live, part, 1);

    enum allowance allowance = scheduler_admit_resize(&live->ticket, &ignored) < 0 ? BEYOND_LIMIT
                               : live->workload->within_quota                      ? WITHIN_QUOTA
                                                                                   : ABOVE_QUOTA;

    change_bookings(control, live, part, -1);
    live->workload->within_quota = was_within_quota;
    return allowance;
}

static bool take(struct control *control, struct live *live, const struct member *part)
{
    enum allowance allowance = scheduler_has_room(control->scheduler, part)
                                   ? ask_project(control, live, part)
                                   : BEYOND_LIMIT;

    if (allowance == BEYOND_LIMIT)
        return false;
    usage_settle_up(control, live);
    change_bookings(control, live, part, 1);
    live->workload->within_quota = allowance == WITHIN_QUOTA;
    live->at_gate &= !part->n_gpus;
    note_change(control, live);
    return true;
}

static bool is_on(const struct live *other, const struct member *cards)
{
    const struct attempt *attempt =
        workload_is_placed(other->workload) ? workload_attempt(other->workload) : NULL;

    for (size_t rank = 0; attempt && rank < attempt->n_members; rank++)
        for (size_t i = 0; i < attempt->members[rank].n_gpus; i++)
            for (size_t j = 0; j < cards->n_gpus; j++)
                if (text_equal(attempt->members[rank].gpus[i].uuid, cards->gpus[j].uuid) &&
                    text_equal(attempt->members[rank].gpus[i].mig_uuid, cards->gpus[j].mig_uuid))
                    return true;
    return false;
}

static bool has_waiting_tenant(const struct control *control, const struct member *cards)
{
    for (size_t i = 0; i < control->n_live; i++)
        if (control->live[i]->n_children && is_on(control->live[i], cards))
            return true;
    return false;
}

/* Its cards have to serve them first, or it would wait for them and they for it. */
static bool descendants_lack_gpus(const struct control *control, const struct live *live)
{
    for (size_t i = live_position(control, live->workload->id + 1); i < control->n_live; i++) {
        const struct live *other = control->live[i];

        if (other->workload->spec.resources.gpu.count &&
            (other->workload->state == STATE_PENDING || gpus_are_away(other)) &&
            task_descends(control, other, live))
            return true;
    }
    return false;
}

static bool borrows(const struct live *other, const struct live *owner)
{
    return scheduler_is_over_quota(&other->ticket) &&
           !text_equal(other->workload->spec.project, owner->workload->spec.project);
}

/* Stops the latest borrowers, if that makes room together with what is leaving anyway. */
static void reclaim_cards(struct control *control, const struct live *live,
                          const struct member *cards)
{
    auto_free struct live **gone = xcalloc(control->n_live, sizeof(struct live *));
    size_t count = 0;

    for (int leaving = 1; leaving >= 0; leaving--) {
        for (size_t i = control->n_live; i-- && !scheduler_has_room(control->scheduler, cards);) {
            struct live *other = control->live[i];

            if (is_on(other, cards) && workload_is_stopping(other->workload) == leaving &&
                (leaving || borrows(other, live)))
                cluster_release(&control->cluster,
                                workload_attempt((gone[count++] = other)->workload));
        }
    }

    bool enough = scheduler_has_room(control->scheduler, cards);

    for (size_t i = 0; i < count; i++) {
        struct workload *workload = gone[i]->workload;

        cluster_book(&control->cluster, workload_attempt(workload));
        if (!enough || workload_is_stopping(workload))
            continue;

        auto_free char *message = xasprintf("It had to make room for %s (%" PRId64
                                            ") of the project %s, since %s was above its quota.",
                                            live->workload->spec.name, live->workload->id,
                                            live->workload->spec.project, workload->spec.project);

        live_preempt(control, gone[i], message);
    }
}

/* Room is not kept behind a task that itself waits: its children may need that very room. They may
 * also need the CPU and memory of one that stands at the gate meanwhile. */
static void take_back(struct control *control, struct live *live)
{
    struct member cards = waiting_gpus_due(live), host = host_due(live);
    bool stuck = false;

    if (gpus_are_away(live) &&
        (!live->n_children || (live->at_gate && !descendants_lack_gpus(control, live))) &&
        !take(control, live, &cards)) {
        enum allowance allowance = ask_project(control, live, &cards);

        stuck = allowance == BEYOND_LIMIT || has_waiting_tenant(control, &cards);
        if (live->at_gate && allowance == WITHIN_QUOTA)
            reclaim_cards(control, live, &cards);
        live->keeps_cards = !stuck;
    }
    if (live->n_children)
        return;
    if (stuck && live->at_gate)
        give_back(control, live);
    else if ((host.cpu_millis || host.memory_bytes) && !take(control, live, &host))
        live->keeps_host = true;
    else if (!gpus_are_away(live))
        task_forget_full(&live->workload->task);
}

static void count_children(struct control *control)
{
    control->has_tasks = false;
    for (size_t i = 0; i < control->n_live; i++) {
        struct live *live = control->live[i], *parent = task_parent(control, live->workload);

        live->n_children = 0;
        live->keeps_cards = live->keeps_host = false;
        control->has_tasks |= workload_is_task(live->workload) || live->workload->task.root_id;
        /* Any other job may have better things to do than wait. */
        if (parent && workload_is_task(parent->workload) &&
            !workload_state_is_final(live->workload->state))
            parent->n_children++;
    }
}

/* Returns whether any has come or gone. */
static bool look_at_gates(struct control *control)
{
    bool any_away = false, changed = false;

    for (size_t i = 0; i < control->n_live; i++) {
        struct live *live = control->live[i];
        bool away = workload_is_placed(live->workload) && gpus_are_away(live);
        bool at_gate =
            away && control->executor->calls->is_at_gate(control->executor, live->workload->id);

        any_away |= away;
        changed |= at_gate != live->at_gate;
        live->at_gate = at_gate;
    }
    if (any_away && !evtimer_pending(control->gate_event, NULL))
        event_add(control->gate_event, &(struct timeval){.tv_usec = GATE_LOOK_MS * 1000});
    return changed;
}

void waiting_on_timer(evutil_socket_t fd, short what, void *control)
{
    (void)fd, (void)what;
    if (look_at_gates(control))
        control_settle_soon(control);
}

static void keep_room(struct control *control, const struct live *live)
{
    struct member cards = waiting_gpus_due(live), host = host_due(live);

    if (live->keeps_cards)
        scheduler_keep_room(control->scheduler, &live->ticket, &cards);
    if (live->keeps_host)
        scheduler_keep_room(control->scheduler, &live->ticket, &host);
}

void waiting_balance(struct control *control)
{
    scheduler_drop_kept_room(control->scheduler);
    count_children(control);
    for (size_t i = 0; i < control->n_live; i++)
        if (control->live[i]->n_children && can_change(control->live[i]) &&
            !control->executor->has_pods)
            give_back(control, control->live[i]);
    look_at_gates(control);
    /* The youngest first, since its elders may be waiting for it. */
    for (size_t i = control->n_live; i--;)
        if (full_of(control->live[i]) && can_change(control->live[i]))
            take_back(control, control->live[i]);
    for (size_t i = 0; i < control->n_live; i++) {
        struct live *live = control->live[i];

        live->ticket.waits_for_others = live->n_children || gpus_are_away(live);
        if (full_of(live))
            keep_room(control, live);
    }
}

void waiting_note_reading(struct control *control, const struct live *live)
{
    if (live->n_children && can_change(live) && !control->executor->has_pods &&
        (memory_to_keep(control, live) != member_of(live)->memory_bytes ||
         (has_gpus_to_spare(live) && usage_present(control, live).gpu_memory_bytes == 0)))
        control_settle_soon(control);
}

void waiting_note_end(struct live *live)
{
    if (!full_of(live))
        return;
    if (gpus_are_away(live))
        member_set_gpus(member_of(live), full_of(live)->gpus, full_of(live)->n_gpus);
    member_of(live)->cpu_millis = full_of(live)->cpu_millis;
    member_of(live)->memory_bytes = full_of(live)->memory_bytes;
    task_forget_full(&live->workload->task);
}

static const char *what_it_keeps(const struct control *control, const struct live *live)
{
    if (control->executor->has_pods)
        return "keeps all that it has, since a pod can give nothing back";
    if (gpus_are_away(live))
        return "has given back its GPUs, CPU and unused memory";
    if (!member_of(live)->n_gpus)
        return "has given back its CPU and unused memory";
    return has_gpus_to_spare(live) ? "keeps its GPUs, which it has begun to use"
                                   : "keeps the MIG instance that was made for it";
}

void waiting_describe(const struct control *control, const struct live *live, json_t *document)
{
    if (!workload_is_placed(live->workload) || (!live->n_children && !gpus_are_away(live)))
        return;

    bool for_gpus = gpus_are_away(live) && (live->at_gate || !live->n_children);

    json_put(document, "reason", json_text(for_gpus ? "WaitingForGPU" : "WaitingForTasks"));
    json_put(document, "message",
             for_gpus
                 ? json_text("It gave its GPUs back while it waited for its tasks, and makes no "
                             "CUDA context until it has them again.")
                 : json_textf("It waits for %" PRId64 " task%s, and %s.", live->n_children,
                              plural(live->n_children), what_it_keeps(control, live)));
}
