/* Finding tasks that can never start, because of what is held by tasks that wait for them.
 *
 * A waiting task keeps what it has until its children end. One whose children can all end is struck
 * off the list of those that stay, which may make room for more, and so is one at the gate whose
 * cards can come free. Whoever is left waits for ever. */
#include "base/clock.h"
#include "control/private.h"

#include <inttypes.h>

/* What would not fit beside nobody waits for hardware, or for an admin. */
static bool could_start(const struct control *control, const struct live *live,
                        struct stayers stayers)
{
    return scheduler_fits_beside(control->scheduler, &live->ticket, stayers) ||
           !scheduler_fits_beside(control->scheduler, &live->ticket, (struct stayers){0});
}

static bool could_pass_gate(const struct control *control, const struct live *live,
                            struct stayers stayers)
{
    struct member cards = waiting_gpus_due(live);

    return scheduler_has_room_beside(control->scheduler, &live->ticket, cards, stayers) ||
           !scheduler_has_room_beside(control->scheduler, &live->ticket, cards,
                                      (struct stayers){0});
}

/* Marks those that cannot end, and gives the latest child that cannot start. Every deadlock has
 * one: whoever keeps a task at the gate took those cards later than that task's ancestors took
 * theirs, so tasks that have all started cannot wait in a circle. */
static struct live *mark_stuck(const struct control *control, struct stayers stayers)
{
    const struct line *judged = NULL;
    struct live *latest = NULL;
    bool fits = true;

    for (size_t i = 0; i < control->n_live; i++) {
        struct live *live = control->live[i], *parent = task_parent(control, live->workload);
        const struct ticket *ticket = &live->ticket;
        bool waits = parent && parent->stays && ticket->place == TICKET_WAITING;

        if (waits && ticket->line != judged)
            fits = could_start(control, live, stayers);
        judged = waits ? ticket->line : judged;
        latest = waits && !fits ? live : latest;
        live->is_stuck =
            live->stays && !live->n_children && !could_pass_gate(control, live, stayers);
        if (parent)
            parent->is_stuck |= live->stays || (waits && !fits);
    }
    return latest;
}

static const struct workload *holder_of_gpus(const struct control *control,
                                             const struct live *child, struct stayers stayers)
{
    const struct workload *found = NULL;

    for (size_t i = 0; i < stayers.count; i++) {
        const struct live *live = (const struct live *)stayers.tickets[i];

        if (workload_attempt(live->workload)->members->n_gpus &&
            (!found || task_descends(control, child, live)))
            found = live->workload;
    }
    return found;
}

static char *explain_for_pods(const struct live *child, const struct workload *holder,
                              struct stayers stayers)
{
    if (holder)
        return xasprintf(
            "It can never start: %s does not fit beside %s (%" PRId64
            "), which waits for its tasks, and whose pod cannot give its GPUs back meanwhile. Give "
            "that task no GPU, and its own GPU work a task of its own.",
            gpu_request_flags(&child->workload->spec.resources.gpu).text, holder->spec.name,
            holder->id);
    return xasprintf("It can never start: it does not fit beside the %zu task%s that wait%s for "
                     "others, since a pod cannot give back its CPU and memory meanwhile. Ask for "
                     "less in those, or have fewer wait at once.",
                     stayers.count, plural((int64_t)stayers.count), stayers.count == 1 ? "s" : "");
}

static char *explain(const struct control *control, const struct live *child,
                     struct stayers stayers)
{
    const struct resources *resources = &child->workload->spec.resources;
    const struct workload *holder =
        resources->gpu.count ? holder_of_gpus(control, child, stayers) : NULL;
    int64_t held_bytes = 0;

    if (control->executor->has_pods)
        return explain_for_pods(child, holder, stayers);
    if (holder)
        return xasprintf(
            "It can never start: %s does not fit beside %s (%" PRId64
            "), which waits for its tasks "
            "while it holds %s. Move that task's own GPU work into a task of its own, or ask for "
            "fractions that fit together.",
            gpu_request_flags(&resources->gpu).text, holder->spec.name, holder->id,
            holder->spec.resources.gpu.mig_profile ? "a MIG instance" : "GPU memory");
    for (size_t i = 0; i < stayers.count; i++)
        held_bytes += workload_attempt(stayers.tickets[i]->workload)->members->memory_bytes;
    return xasprintf(
        "It can never start: it does not fit beside the %zu task%s that wait%s for "
        "others, with %s of memory in use and any --disk. It asks for %s. Ask for less, "
        "or have fewer tasks wait at once.",
        stayers.count, plural((int64_t)stayers.count), stayers.count == 1 ? "s" : "",
        quantity_approximate_bytes(held_bytes).text,
        quantity_approximate_bytes(resources->memory_bytes.request).text);
}

bool deadlock_break(struct control *control)
{
    auto_free struct ticket **tickets = xcalloc(control->n_live + 1, sizeof(struct ticket *));
    struct stayers stayers = {tickets};
    struct live *victim = NULL;

    for (size_t i = 0; i < control->n_live; i++) {
        struct live *live = control->live[i];

        live->stays = (live->n_children || live->at_gate) && live->ticket.place == TICKET_RUNNING &&
                      !workload_is_stopping(live->workload);
        if (live->stays)
            tickets[stayers.count++] = &live->ticket;
    }
    for (size_t before = SIZE_MAX; stayers.count != before;) {
        if (!stayers.count || !(victim = mark_stuck(control, stayers)))
            return false;
        before = stayers.count;
        stayers.count = 0;
        for (size_t i = 0; i < before; i++) {
            struct live *live = (struct live *)tickets[i];

            live->stays = live->is_stuck;
            if (live->stays)
                tickets[stayers.count++] = tickets[i];
        }
    }

    auto_free char *message = explain(control, victim, stayers);

    workload_set_state(victim->workload, STATE_FAILED, "Deadlock", message);
    victim->workload->finished_ms = clock_wall_ms();
    live_mark_changed(control, victim);
    queue_sync(control, victim);
    return true;
}
