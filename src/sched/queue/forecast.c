/* What the next round would make of a newcomer, without playing it. */
#include "sched/queue/private.h"

#include <inttypes.h>

/* As hold_room, but on a copy, so that asking leaves no mark on the ticket or its project. */
static bool would_hold(struct scheduler *scheduler, const struct ticket *head,
                       const struct ticket *newcomer, int *n_searches_left, int64_t now_ms,
                       struct attempt *ret_bookings)
{
    struct team *team = head->user->team;
    struct amounts held_limit = team->held_limit, held_quota = team->held_quota;
    struct ticket copy = *head;

    copy.room.members = xcalloc(head->room.n_members + 1, sizeof(struct member));
    for (size_t rank = 0; rank < head->room.n_members; rank++)
        copy.room.members[rank] = member_copy(&head->room.members[rank]);

    bool holds = hold_room(scheduler, &copy, n_searches_left, now_ms, ret_bookings);

    team->held_limit = held_limit;
    team->held_quota = held_quota;
    attempt_clear(&copy.room);
    if (holds && copy.turn.behind_service && !is_service(newcomer)) {
        attempt_clear(ret_bookings);
        return false;
    }
    return holds;
}

/* Books what those ahead of it would hold. The caller releases and frees that. */
static size_t book_holds(struct scheduler *scheduler, const struct ticket *newcomer, int64_t now_ms,
                         struct attempt *holds, struct mention *first_holder)
{
    auto_free struct line **lines = xcalloc(scheduler->n_lines + 1, sizeof(struct line *));
    int n_searches_left = HOLD_SEARCHES;
    size_t n_lines = 0, n_holds = 0;
    struct line *line;

    LIST_FOREACH(line, &scheduler->lines, link)
        lines[n_lines++] = line;
    order_sort(scheduler, lines, n_lines, now_ms);
    for (size_t i = 0; i < n_lines && lines[i] != newcomer->line; i++) {
        if (lines[i]->obstacle != OBSTACLE_ROOM ||
            !would_hold(scheduler, line_head(lines[i]), newcomer, &n_searches_left, now_ms,
                        &holds[n_holds]))
            continue;
        cluster_book(scheduler->cluster, &holds[n_holds++]);
        if (!first_holder->id)
            *first_holder = mention_of(line_head(lines[i]));
    }
    return n_holds;
}

static bool has_room(struct scheduler *scheduler, const struct ticket *ticket)
{
    struct attempt room;

    if (room_in_project(ticket, ticket->charge) ||
        room_find(scheduler, ticket->workload, &room, NULL))
        return false;
    attempt_clear(&room);
    return true;
}

static bool explain_victims(struct scheduler *scheduler, const struct ticket *ticket,
                            int64_t now_ms, struct buf *message)
{
    auto_free struct ticket **victims = NULL;
    struct attempt room;
    size_t count;

    if (!victims_may_exist(scheduler, ticket) ||
        !victims_find(scheduler, ticket, now_ms, &room, &victims, &count))
        return false;
    attempt_clear(&room);
    if (!count) {
        buf_puts(message, "It would start once the workloads that are stopping have ended.");
        return true;
    }
    buf_printf(message, "It would preempt %s (%" PRId64 ")", victims[0]->workload->spec.name,
               victims[0]->workload->id);
    if (count > 1)
        buf_printf(message, " and %zu more", count - 1);
    buf_printf(message, ", and start when %s stopped.", count > 1 ? "they have" : "that has");
    return true;
}

const char *scheduler_forecast(struct scheduler *scheduler, const struct ticket *ticket,
                               int64_t now_ms, struct buf *message)
{
    if (ticket->place != TICKET_WAITING || line_head(ticket->line) != ticket)
        return NULL;

    auto_free struct attempt *holds = xcalloc(scheduler->n_lines + 1, sizeof(*holds));
    struct mention holder = TAILQ_EMPTY(&scheduler->claims)
                                ? scheduler->kept_for
                                : mention_of(TAILQ_FIRST(&scheduler->claims));
    bool had_room = has_room(scheduler, ticket);
    const char *reason = NULL;

    scheduler_count_claims(scheduler, 1);
    shares_compute(scheduler);

    size_t n_holds = book_holds(scheduler, ticket, now_ms, holds, &holder);

    if (!has_room(scheduler, ticket))
        reason = explain_victims(scheduler, ticket, now_ms, message) ? "WaitingForPreemption"
                 : had_room ? explain_turn(&holder, message)
                            : NULL;
    for (size_t i = 0; i < n_holds; i++) {
        cluster_release(scheduler->cluster, &holds[i]);
        attempt_clear(&holds[i]);
    }
    scheduler_count_claims(scheduler, -1);
    return reason;
}
