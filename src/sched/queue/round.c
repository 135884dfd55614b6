/* One round of decisions.
 *
 * Room that is claimed or held is booked for the length of the round, on top of whatever is still
 * there, so that placement passes it by. */
#include "sched/queue/private.h"

#include <inttypes.h>
#include <stdio.h>

/* How long a claim outlasts its victims. A driver can take a while to free their memory. */
#define CLAIM_PATIENCE_MS 30000

struct hold {
    struct attempt bookings;
    bool only_from_services, booked;
    struct mention holder;
};

struct round {
    struct scheduler *scheduler;
    int64_t now_ms;
    decision_handler *handle;
    void *context;

    struct line **lines; /* in order; those before `next` cannot start */
    size_t count, next;
    size_t n_weighed; /* how many of those have had their holds made */
    int n_searches_left;
    struct hold *holds;
    size_t n_holds;
    struct mention claimant;         /* the first */
    struct mention first_waiting[2]; /* for room: without and with a GPU */
    size_t n_waiting[2];
    bool outdated; /* what it made of a line may no longer be so */
};

struct mention mention_of(const struct ticket *ticket)
{
    struct mention mention = {ticket->workload->id};

    snprintf(mention.name, sizeof(mention.name), "%s",
             ticket->workload->spec.name ? ticket->workload->spec.name : "");
    return mention;
}

static bool has_quota_for(const struct ticket *ticket, struct amounts charge)
{
    const struct team *team = ticket->user->team;

    return takes_up_quota(&ticket->workload->spec) &&
           team_beyond_quota(team, amounts_plus(team->covered, team->held_quota), charge) ==
               N_RESOURCES;
}

static void start(struct round *round, struct ticket *ticket, const struct attempt *taken_room)
{
    struct scheduler *scheduler = round->scheduler;
    struct workload *workload = ticket->workload;
    struct attempt *attempt = workload_add_attempt(workload);

    attempt->members = taken_room->members;
    attempt->n_members = taken_room->n_members;
    attempt->placed_ms = round->now_ms;
    workload->earned_turn = ticket->line && ticket->line->overdue;
    ticket->turn = (struct turn){0};
    workload->within_quota = has_quota_for(ticket, charge_of_attempt(workload, attempt));
    workload_set_state(workload, STATE_STARTING, NULL, NULL);
    cluster_book(scheduler->cluster, attempt);
    ticket_leave(scheduler, ticket, round->now_ms);
    ticket_enter(scheduler, ticket, TICKET_RUNNING, round->now_ms);
    ticket->serial = ++scheduler->serial;
    for (size_t i = 0; i < round->next; i++) {
        struct turn *passed = &line_head(round->lines[i])->turn;

        passed->passed_at = passed->passed_at ? passed->passed_at : ticket->serial;
    }
    order_note_start(scheduler, ticket);
    round->handle(round->context, ticket, DECISION_START);
}

static void recount(struct round *round, struct ticket *ticket, enum decision decision)
{
    ticket_leave(round->scheduler, ticket, round->now_ms);
    ticket_enter(round->scheduler, ticket, TICKET_RUNNING, round->now_ms);
    round->handle(round->context, ticket, decision);
}

static void preempt(struct round *round, struct ticket *victim, const struct ticket *claimant)
{
    struct workload *workload = victim->workload;
    const struct team *team = victim->user->team, *other = claimant->user->team;
    struct mention who = mention_of(claimant);
    auto_buf struct buf message = {0};

    buf_printf(&message, "It had to make room for %s (%" PRId64 ")", who.name, who.id);
    if (team != other)
        buf_printf(&message, " of the project %s, since %s was above its quota.", other->name,
                   team->name);
    else if (ticket_priority(claimant) > ticket_priority(victim))
        buf_printf(&message, ", whose priority is %" PRId64 " against its %" PRId64 ".",
                   ticket_priority(claimant), ticket_priority(victim));
    else
        buf_puts(&message, ", which can run only within the project's quota.");
    workload->preempt_requested = true;
    workload_set_state(workload, workload->state, "Preempting", message.data);
    recount(round, victim, DECISION_PREEMPT);
}

/* Quota that nobody has taken goes to what runs above it: by priority, and then by age. */
static void cover_exposed(struct round *round, struct team *team, int64_t least_priority)
{
    for (;;) {
        struct ticket *ticket, *best = NULL;

        TAILQ_FOREACH(ticket, &team->exposed, link)
            if (!ticket->covered &&
                ticket_priority(ticket) >= (best ? ticket_priority(best) + 1 : least_priority) &&
                has_quota_for(ticket, ticket->charge))
                best = ticket;
        if (!best)
            return;
        best->workload->within_quota = true;
        recount(round, best, DECISION_COVER);
    }
}

static bool keeps_out(const struct hold *hold, const struct ticket *ticket)
{
    return ticket && (!hold->only_from_services || is_service(ticket));
}

/* Leaves on the books just those that the ticket has to respect, or with NULL none. */
static void book_holds_for(struct round *round, const struct ticket *ticket)
{
    for (size_t i = 0; i < round->n_holds; i++) {
        struct hold *hold = &round->holds[i];

        if (hold->booked != keeps_out(hold, ticket))
            (hold->booked ? cluster_release : cluster_book)(round->scheduler->cluster,
                                                            &hold->bookings);
        hold->booked = keeps_out(hold, ticket);
    }
}

/* Done only when a later line is about to take something, which on a full cluster is seldom.
 * Returns whether any room is newly held. */
static bool weigh_holds(struct round *round, const struct ticket *later)
{
    size_t n_before = round->n_holds;

    for (; round->n_weighed < round->next; round->n_weighed++) {
        const struct line *line = round->lines[round->n_weighed];
        struct ticket *head = line_head(line);
        struct attempt bookings;

        book_holds_for(round, head);
        if (line->obstacle != OBSTACLE_ROOM ||
            !hold_room(round->scheduler, head, &round->n_searches_left, round->now_ms, &bookings))
            continue;
        round->holds = xreallocarray(round->holds, round->n_holds + 1, sizeof(*round->holds));
        round->holds[round->n_holds++] =
            (struct hold){bookings, head->turn.behind_service, .holder = mention_of(head)};
    }
    book_holds_for(round, later);
    return round->n_holds > n_before;
}

static bool claim(struct round *round, struct ticket *ticket)
{
    struct scheduler *scheduler = round->scheduler;
    auto_free struct ticket **victims = NULL;
    struct attempt room;
    size_t count;

    if (!victims_may_exist(scheduler, ticket))
        return false;
    weigh_holds(round, ticket);
    if (!victims_find(scheduler, ticket, round->now_ms, &room, &victims, &count))
        return false;
    for (size_t i = 0; i < count; i++)
        preempt(round, victims[i], ticket);
    ticket_leave(scheduler, ticket, round->now_ms);
    ticket->covered = has_quota_for(ticket, ticket->charge);
    ticket_enter(scheduler, ticket, TICKET_CLAIMING, round->now_ms);
    ticket->room = room;
    ticket->claim_deadline_ms = round->now_ms + CLAIM_PATIENCE_MS;
    cluster_book(scheduler->cluster, &ticket->room);
    if (!round->claimant.id)
        round->claimant = mention_of(ticket);
    return true;
}

static enum obstacle try_to_start(struct round *round, struct line *line)
{
    struct scheduler *scheduler = round->scheduler;
    struct ticket *ticket = line_head(line);
    struct attempt room = {0};

    book_holds_for(round, ticket);
    for (;;) {
        enum obstacle obstacle = room_in_project(ticket, line->charge);

        if (!obstacle && line->no_room_epoch == scheduler->epoch)
            return OBSTACLE_ROOM;
        if (obstacle || (obstacle = room_find(scheduler, ticket->workload, &room, NULL))) {
            if (obstacle == OBSTACLE_ROOM && !round->n_holds)
                line->no_room_epoch = scheduler->epoch;
            return obstacle;
        }
        if (!weigh_holds(round, ticket))
            break;
        attempt_clear(&room);
    }
    /* Where the quota is not enough for all, those that have work to lose come first. */
    if (line->standing != WITHIN_QUOTA && has_quota_for(ticket, line->charge))
        cover_exposed(round, ticket->user->team, ticket_priority(ticket));
    start(round, ticket, &room);
    return OBSTACLE_NONE;
}

static struct mention first_holder(const struct round *round)
{
    for (size_t i = 0; i < round->n_holds && !round->claimant.id; i++)
        if (round->holds[i].booked)
            return round->holds[i].holder;
    return round->claimant;
}

static void leave_waiting(struct round *round, struct line *line)
{
    struct ticket *head = line_head(line);
    bool kind = ticket_resources(head)->gpu.count > 0;

    line->held_for = first_holder(round);
    line->first_ahead = round->first_waiting[kind];
    line->n_lines_ahead = round->n_waiting[kind];
    if (line->obstacle != OBSTACLE_ROOM) {
        ticket_drop_room(head);
        if (line->obstacle != OBSTACLE_PORT)
            hold_in_project(head, line->obstacle);
    } else if (!round->n_waiting[kind]++) {
        round->first_waiting[kind] = mention_of(head);
    }
    round->next++;
}

static void serve_lines(struct round *round)
{
    struct scheduler *scheduler = round->scheduler;
    struct line *line;

    round->lines = xcalloc(scheduler->n_lines + 1, sizeof(struct line *));
    LIST_FOREACH(line, &scheduler->lines, link)
        round->lines[round->count++] = line;
    order_sort(scheduler, round->lines, round->count, round->now_ms);
    while (round->next < round->count && round->lines[round->next]->length) {
        line = round->lines[round->next];
        line->obstacle = try_to_start(round, line);
        if (line->obstacle && (line->obstacle == OBSTACLE_PORT || !claim(round, line_head(line)))) {
            leave_waiting(round, line);
            continue;
        }
        /* For those ahead there may now be a project above its quota, quota that victims have left,
         * or a service in the way. */
        round->outdated |= round->next > 0;
        order_sort(scheduler, round->lines + round->next, round->count - round->next,
                   round->now_ms);
    }
    free(round->lines);
}

/* Starts it, keeps its claim, or sends it back to its line. */
static void serve_claim(struct round *round, struct ticket *ticket)
{
    struct scheduler *scheduler = round->scheduler;
    struct attempt claimed = ticket->room, room;

    if (victims_awaited(scheduler, ticket).count)
        ticket->claim_deadline_ms = round->now_ms + CLAIM_PATIENCE_MS;
    ticket->room = (struct attempt){0};
    cluster_release(scheduler->cluster, &claimed);
    ticket_leave(scheduler, ticket, round->now_ms);
    if (!room_in_project(ticket, ticket->charge) &&
        !room_find(scheduler, ticket->workload, &room, NULL)) {
        start(round, ticket, &room);
    } else if (round->now_ms >= ticket->claim_deadline_ms) {
        ticket_enter(scheduler, ticket, TICKET_WAITING, round->now_ms);
    } else {
        ticket_enter(scheduler, ticket, TICKET_CLAIMING, round->now_ms);
        ticket->room = claimed;
        cluster_book(scheduler->cluster, &claimed);
        return;
    }
    attempt_clear(&claimed);
}

static void serve_claims(struct round *round)
{
    struct scheduler *scheduler = round->scheduler;
    struct ticket *ticket;
    size_t count = 0;

    scheduler_count_claims(scheduler, 1);
    TAILQ_FOREACH(ticket, &scheduler->claims, link)
        count++;
    /* One that keeps its claim goes to the back. */
    while (count--)
        serve_claim(round, TAILQ_FIRST(&scheduler->claims));
    round->claimant = TAILQ_EMPTY(&scheduler->claims) ? scheduler->kept_for
                                                      : mention_of(TAILQ_FIRST(&scheduler->claims));
}

static void hand_out_spare_quota(struct round *round, struct team *team)
{
    bool due = team->cover_due;

    /* What is held now may not be in the next round. */
    team->cover_due = memcmp(&team->held_quota, &(struct amounts){0}, sizeof(struct amounts)) != 0;
    if (due)
        cover_exposed(round, team, 0);
}

/* Returns whether another is needed. */
static bool play_round(struct scheduler *scheduler, int64_t now_ms, decision_handler *handle,
                       void *context)
{
    struct round round = {scheduler, now_ms, handle, context, .n_searches_left = HOLD_SEARCHES};

    for (size_t i = 0; i < scheduler->n_teams; i++) {
        struct team *team = scheduler->teams[i];

        team->held_quota = team->held_limit = team->held_from_services = (struct amounts){0};
    }
    serve_claims(&round);
    lines_drop_empty(scheduler);
    order_prepare(scheduler, now_ms);
    shares_compute(scheduler);
    serve_lines(&round);
    for (size_t i = 0; i < scheduler->n_teams && !round.outdated; i++)
        hand_out_spare_quota(&round, scheduler->teams[i]);
    book_holds_for(&round, NULL);
    for (size_t i = 0; i < round.n_holds; i++)
        attempt_clear(&round.holds[i].bookings);
    free(round.holds);
    scheduler_count_claims(scheduler, -1);
    return round.outdated;
}

int64_t scheduler_decide(struct scheduler *scheduler, int64_t now_ms, decision_handler *handle,
                         void *context)
{
    int64_t due_ms = INT64_MAX;
    const struct ticket *ticket;

    /* This ends, as only a round that takes a workload out of its line calls for another. */
    while (play_round(scheduler, now_ms, handle, context))
        continue;
    TAILQ_FOREACH(ticket, &scheduler->claims, link)
        due_ms = min_i64(due_ms, ticket->claim_deadline_ms);
    return due_ms;
}
