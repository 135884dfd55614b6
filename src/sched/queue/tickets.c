/* Keeping every count and list in step with the workloads. */
#include "sched/queue/private.h"

#include <inttypes.h>

static void add_texts(struct buf *key, const struct strv *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        buf_printf(key, "\t%s", texts->items[i]);
    buf_puts(key, "\n");
}

/* All that decides whether and when a workload can start, but for its age. */
static char *line_key(const struct ticket *ticket)
{
    const struct workload *workload = ticket->workload;
    const struct spec *spec = &workload->spec;
    const struct resources *asked = &spec->resources;
    const int64_t numbers[] = {spec->priority,
                               spec->preemptible,
                               spec_needs_quota(spec),
                               is_service(ticket),
                               workload->n_preemptions > 0,
                               !spec->image,
                               asked->nodes,
                               asked->cpu_millis.request,
                               asked->memory_bytes.request,
                               asked->disk_bytes,
                               asked->gpu.count,
                               asked->gpu.portion.request,
                               asked->gpu.memory_bytes.request};
    struct buf key = {0};

    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        buf_printf(&key, "%" PRIx64 " ", numbers[i]);
    buf_printf(&key, "%s\n%s\n", asked->gpu.model ? asked->gpu.model : "",
               asked->gpu.mig_profile ? asked->gpu.mig_profile : "");
    add_texts(&key, &asked->node_selectors);
    add_texts(&key, &asked->tolerations);
    add_texts(&key, &asked->extended);
    add_texts(&key, &spec->ports);
    return buf_take(&key);
}

static struct line *line_for(struct scheduler *scheduler, const struct ticket *ticket)
{
    auto_free char *key = line_key(ticket);
    struct line *line;

    LIST_FOREACH(line, &ticket->user->lines, user_link)
        if (text_equal(line->key, key))
            return line;
    line = xcalloc(1, sizeof(*line));
    line->user = ticket->user;
    line->key = take_ptr(&key);
    line->charge = charge_of_request(scheduler->cluster, ticket_resources(ticket));
    TAILQ_INIT(&line->tickets);
    LIST_INSERT_HEAD(&ticket->user->lines, line, user_link);
    LIST_INSERT_HEAD(&scheduler->lines, line, link);
    scheduler->n_lines++;
    return line;
}

void lines_drop_empty(struct scheduler *scheduler)
{
    for (struct line *line = LIST_FIRST(&scheduler->lines), *next; line; line = next) {
        next = LIST_NEXT(line, link);
        if (line->length)
            continue;
        LIST_REMOVE(line, link);
        LIST_REMOVE(line, user_link);
        scheduler->n_lines--;
        free(line->key);
        free(line);
    }
}

/* TAILQ_LAST and TAILQ_PREV are no help: they break the rules of aliasing, and gcc takes advantage.
 */
static void join_line(struct line *line, struct ticket *ticket)
{
    int64_t id = ticket->workload->id;
    struct ticket *after = id > line->highest_id ? NULL : line_head(line);

    /* An array's members come back in a row. */
    if (after && line->latest && line->latest->workload->id < id)
        after = line->latest;
    while (after && after->workload->id < id)
        after = TAILQ_NEXT(after, link);
    if (after)
        TAILQ_INSERT_BEFORE(after, ticket, link);
    else
        TAILQ_INSERT_TAIL(&line->tickets, ticket, link);
    line->highest_id = max_i64(line->highest_id, id);
    line->latest = ticket;
    line->numbered &= !after;
    ticket->number_in_line = line->length++;
    ticket->line = line;
}

static struct tickets *list_of(struct scheduler *scheduler, const struct ticket *ticket)
{
    struct team *team = ticket->user->team;

    if (ticket->place == TICKET_CLAIMING)
        return &scheduler->claims;
    if (ticket->leaving)
        return &scheduler->leaving;
    return ticket->covered && !ticket->workload->spec.preemptible ? &team->safe : &team->exposed;
}

static void count(struct scheduler *scheduler, const struct ticket *ticket, int sign,
                  int64_t now_ms)
{
    struct user *user = ticket->user;
    struct team *team = user->team;

    scheduler->n_fractional += sign * (ticket->charge.of[RESOURCE_GPU] % ONE_GPU != 0);
    if (ticket->place == TICKET_WAITING || ticket->leaving) {
        amounts_add(ticket->leaving ? &team->leaving : &team->waiting, ticket->charge, sign);
        return;
    }
    scheduler->n_exposed += sign * (list_of(scheduler, ticket) == &team->exposed);
    amounts_add(&team->use, ticket->charge, sign);
    amounts_add(&user->use, ticket->charge, sign);
    team->cover_due |= ticket->covered && sign < 0;
    if (ticket->covered)
        amounts_add(&team->covered, ticket->charge, sign);
    history_advance(&team->history, now_ms);
    history_advance(&user->history, now_ms);
    team->history.present = dominant_share(team->use, scheduler->capacity);
    user->history.present = dominant_share(user->use, scheduler->capacity);
}

void ticket_drop_room(struct ticket *ticket)
{
    attempt_clear(&ticket->room);
    ticket->room = (struct attempt){0};
}

void ticket_leave(struct scheduler *scheduler, struct ticket *ticket, int64_t now_ms)
{
    if (ticket->place == TICKET_OUT)
        return;
    count(scheduler, ticket, -1, now_ms);
    if (ticket->place == TICKET_WAITING) {
        TAILQ_REMOVE(&ticket->line->tickets, ticket, link);
        ticket->line->length--;
        ticket->line->numbered = false;
        ticket->line->latest = ticket->line->latest == ticket ? NULL : ticket->line->latest;
    } else {
        TAILQ_REMOVE(list_of(scheduler, ticket), ticket, link);
        scheduler->epoch++;
        roster_forget(scheduler);
    }
    ticket_drop_room(ticket);
    ticket->line = NULL;
    ticket->place = TICKET_OUT;
}

/* One that enters as claiming keeps the charge that it had in its line. */
void ticket_enter(struct scheduler *scheduler, struct ticket *ticket, enum ticket_place place,
                  int64_t now_ms)
{
    const struct workload *workload = ticket->workload;

    ticket->place = place;
    ticket->user = ticket->user ? ticket->user : user_of(scheduler, workload);
    ticket->leaving = place == TICKET_RUNNING && workload_is_stopping(workload);
    if (place == TICKET_WAITING) {
        join_line(line_for(scheduler, ticket), ticket);
        ticket->charge = ticket->line->charge;
    } else {
        if (place == TICKET_RUNNING) {
            ticket->charge = charge_of_attempt(workload, workload_attempt(workload));
            ticket->covered = workload->within_quota;
        }
        TAILQ_INSERT_TAIL(list_of(scheduler, ticket), ticket, link);
        roster_forget(scheduler);
    }
    count(scheduler, ticket, 1, now_ms);
}

static bool is_counted_rightly(const struct ticket *ticket, enum ticket_place place)
{
    const struct workload *workload = ticket->workload;

    if (place != ticket->place)
        return false;
    if (place == TICKET_WAITING) {
        auto_free char *key = line_key(ticket);

        return text_equal(key, ticket->line->key);
    }

    struct amounts charge = charge_of_attempt(workload, workload_attempt(workload));

    return ticket->covered == workload->within_quota &&
           ticket->leaving == workload_is_stopping(workload) &&
           memcmp(&charge, &ticket->charge, sizeof(charge)) == 0;
}

/* A claim is given up, and made again in the next round on what is leaving by then. */
void scheduler_sync(struct scheduler *scheduler, struct ticket *ticket, bool may_start,
                    int64_t now_ms)
{
    const struct workload *workload = ticket->workload;
    bool waits = may_start && workload->state == STATE_PENDING && !workload_is_array(workload);
    enum ticket_place place = workload_is_placed(workload) ? TICKET_RUNNING
                              : waits                      ? TICKET_WAITING
                                                           : TICKET_OUT;

    if (place != TICKET_OUT && is_counted_rightly(ticket, place))
        return;
    ticket_leave(scheduler, ticket, now_ms);
    if (place == TICKET_OUT) {
        ticket->turn = (struct turn){0};
        return;
    }
    for (int64_t i = 0; !ticket->arrived && i < resources_nodes(ticket_resources(ticket)); i++)
        packer_note_arrival(scheduler->packer, scheduler->cluster, ticket_resources(ticket));
    ticket->arrived = true;
    ticket_enter(scheduler, ticket, place, now_ms);
    ticket->user->team->cover_due |= place == TICKET_RUNNING;
}

void scheduler_withdraw(struct scheduler *scheduler, struct ticket *ticket, int64_t now_ms)
{
    ticket_leave(scheduler, ticket, now_ms);
}
