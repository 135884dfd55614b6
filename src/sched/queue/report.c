/* What the queue says of a waiting workload, and of a project. */
#include "sched/queue/private.h"
#include "sched/sched.h"

#include <inttypes.h>

static const char *explain_claim(const struct scheduler *scheduler, const struct ticket *claimant,
                                 struct buf *message)
{
    struct awaited awaited = victims_awaited(scheduler, claimant);
    const struct ticket *first = awaited.first;

    if (!first)
        buf_puts(message, "Room has been made for it, and is about to be free.");
    else
        buf_printf(message,
                   "Waiting for %s (%" PRId64 ")%s to stop, within %s. That room is then its own.",
                   first->workload->spec.name, first->workload->id,
                   awaited.count > 1 ? word_format(" and %zu more", awaited.count - 1).text : "",
                   quantity_format_duration(awaited.grace_ms).text);
    return "WaitingForPreemption";
}

static const char *explain_project(const struct ticket *ticket, enum obstacle obstacle,
                                   struct buf *message)
{
    const struct team *team = ticket->user->team;
    bool quota = obstacle == OBSTACLE_QUOTA;
    struct amounts use = quota ? team->covered : amounts_plus(team->use, team->leaving);
    struct amounts held = quota ? team->held_quota : room_held_under_limit(ticket);
    enum resource (*beyond)(const struct team *, struct amounts, struct amounts) =
        quota ? team_beyond_quota : team_beyond_limit;
    const char *reason = quota ? "WaitingForQuota" : "WaitingForLimit";
    enum resource r = beyond(team, (struct amounts){0}, ticket->charge);

    if (r < N_RESOURCES) {
        buf_printf(message,
                   "It needs %s, and the whole %s of the project %s is now %s. Ask for less with "
                   "`gpuslice update`, or an admin for more.",
                   amount_phrase(r, ticket->charge.of[r]).text, quota ? "quota" : "limit",
                   team->name, amount_format(r, (quota ? team->quota : team->limit).of[r]).text);
        return reason;
    }
    r = beyond(team, use, ticket->charge);

    bool only_held = r == N_RESOURCES;

    if (only_held)
        r = min_i64(beyond(team, amounts_plus(use, held), ticket->charge), N_RESOURCES - 1);
    buf_printf(message,
               "Waiting for %s: it needs %s, and the project %s uses %s of its %s of %s%s.",
               quota ? "quota" : "room under a limit", amount_phrase(r, ticket->charge.of[r]).text,
               team->name, amount_format(r, use.of[r]).text, quota ? "quota" : "limit",
               amount_format(r, (quota ? team->quota : team->limit).of[r]).text,
               only_held ? ", with the rest held for a job that is ahead" : "");
    return reason;
}

static const struct workload *holder_of_port(struct scheduler *scheduler, int number)
{
    const struct roster *roster = roster_get(scheduler);

    for (const struct seat *seat = roster->seats;
         seat < roster->seats + roster->first[scheduler->cluster->n_nodes]; seat++)
        for (const struct port *port = seat->member->ports;
             port < seat->member->ports + seat->member->n_ports; port++)
            if (port->host == number || (!seat->member->own_network && port->job == number))
                return seat->ticket->workload;
    return NULL;
}

static const char *explain_port(struct scheduler *scheduler, const struct spec *spec, int port,
                                struct buf *message)
{
    const struct workload *holder = holder_of_port(scheduler, port);

    if (port < 0)
        buf_printf(message, "Waiting for a port: all from %d to %d are booked.", PORT_FIRST_CHOSEN,
                   PORT_LAST_CHOSEN);
    else if (!holder)
        buf_printf(message, "Waiting for port %d, whose job is stopping.", port);
    else
        buf_printf(message,
                   "Waiting for port %d, which %s (%" PRId64
                   ") has. With --port auto%s, any free one would do.",
                   port, holder->spec.name, holder->id,
                   spec->image ? word_format(":%d", port).text : "");
    return "WaitingForPort";
}

static void explain_queue(const struct ticket *ticket, struct buf *message)
{
    struct line *line = ticket->line;
    const struct workload *head = line_head(line)->workload;
    struct ticket *each;
    size_t number = 0;

    if (!line->numbered) {
        TAILQ_FOREACH(each, &line->tickets, link)
            each->number_in_line = number++;
        line->numbered = true;
    }

    size_t n_lines = line->obstacle == OBSTACLE_ROOM ? line->n_lines_ahead : 0,
           count = n_lines + ticket->number_in_line;

    if (!count)
        return;
    buf_printf(message, " Ahead of it: %s (%" PRId64 ")",
               n_lines ? line->first_ahead.name : head->spec.name,
               n_lines ? line->first_ahead.id : head->id);
    if (count > 1)
        buf_printf(message, " and %s%zu more", n_lines ? "at least " : "", count - 1);
    buf_puts(message, ".");
}

/* Or its owner would wonder why nobody is made to give way. */
static void explain_borrowing(const struct ticket *ticket, struct buf *message)
{
    const struct team *team = ticket->user->team;
    enum resource r = team_beyond_quota(team, team->use, ticket->charge);

    if (r < N_RESOURCES && !spec_needs_quota(&ticket->workload->spec))
        buf_printf(message, " It has to borrow, as the project %s uses %s of its quota of %s.",
                   team->name, amount_format(r, team->use.of[r]).text,
                   amount_phrase(r, team->quota.of[r]).text);
}

const char *explain_turn(const struct mention *holder, struct buf *message)
{
    buf_printf(message, "The room that it needs is held for %s (%" PRId64 "), whose turn it is.",
               holder->name, holder->id);
    return "WaitingForTurn";
}

static const char *explain_obstacle(struct scheduler *scheduler, const struct ticket *ticket,
                                    struct buf *message)
{
    const struct line *line = ticket->line;
    enum obstacle obstacle = room_in_project(ticket, ticket->charge);
    struct attempt room;
    int port = 0;

    /* What the round left held includes this workload's own hold, and those of later ones. */
    if (line && obstacle != line->obstacle && line->obstacle >= OBSTACLE_ROOM)
        obstacle = OBSTACLE_NONE;
    if (obstacle)
        return explain_project(ticket, obstacle, message);
    obstacle = room_find(scheduler, ticket->workload, &room, &port);
    if (obstacle == OBSTACLE_PORT)
        return explain_port(scheduler, &ticket->workload->spec, port, message);
    if (obstacle)
        return sched_explain(scheduler->cluster, ticket_resources(ticket), message);
    attempt_clear(&room);
    if (!line || !line->held_for.id) {
        buf_puts(message, "There is room for it now.");
        return "";
    }
    return explain_turn(&line->held_for, message);
}

const char *scheduler_explain(struct scheduler *scheduler, const struct ticket *ticket,
                              struct buf *message)
{
    if (ticket->place == TICKET_CLAIMING)
        return explain_claim(scheduler, ticket, message);
    if (ticket->place != TICKET_WAITING)
        return explain_obstacle(
            scheduler,
            &(struct ticket){ticket->workload, .user = user_of(scheduler, ticket->workload),
                             .charge =
                                 charge_of_request(scheduler->cluster, ticket_resources(ticket))},
            message);

    const char *reason = explain_obstacle(scheduler, ticket, message);

    if (text_equal(reason, "WaitingForGPU") || text_equal(reason, "WaitingForCPU") ||
        text_equal(reason, "WaitingForMemory"))
        explain_borrowing(ticket, message);
    if (*reason && !text_equal(reason, "WaitingForTurn") && !text_equal(reason, "Unschedulable"))
        explain_queue(ticket, message);
    return reason;
}

static json_t *users_to_json(struct team *team, int64_t now_ms, int *n_waiting)
{
    json_t *users = json_array();
    const struct line *line;
    struct user *user;

    LIST_FOREACH(user, &team->users, link) {
        int waiting = 0;

        LIST_FOREACH(line, &user->lines, user_link)
            waiting += (int)line->length;
        history_advance(&user->history, now_ms);
        *n_waiting += waiting;
        if (waiting || user->history.present > 0 || user->history.average > 0)
            json_array_insert_new(users, 0,
                                  json_pack("{so so sf si}", "name", json_text(user->name), "use",
                                            amounts_to_json(user->use), "recent_share",
                                            user->history.average, "pending", waiting));
    }
    return users;
}

void scheduler_describe_project(struct scheduler *scheduler, const char *name, int64_t now_ms,
                                json_t *document)
{
    struct team *team = team_named(scheduler, name);
    struct amounts quota = team->quota, use = amounts_plus(team->use, team->leaving),
                   borrowed = {0};
    const struct ticket *ticket;
    int running = 0, over = 0, pending = 0;

    TAILQ_FOREACH(ticket, &team->safe, link)
        running++;
    TAILQ_FOREACH(ticket, &team->exposed, link) {
        running++;
        over += scheduler_is_over_quota(ticket);
    }
    /* A claim counts as use when deciding, but it has not started. */
    struct amounts waiting = team->waiting;

    TAILQ_FOREACH(ticket, &scheduler->claims, link) {
        pending += ticket->user->team == team;
        amounts_add(&use, ticket->charge, -(ticket->user->team == team));
        amounts_add(&waiting, ticket->charge, ticket->user->team == team);
    }
    FOR_EACH_RESOURCE(r) {
        borrowed.of[r] = team->unbounded[r] ? 0 : max_i64(0, use.of[r] - quota.of[r]);
        if (team->unbounded[r] && r != RESOURCE_GPU)
            quota.of[r] = UNSET;
    }
    json_put(document, "quota", amounts_to_json(quota));
    json_put(document, "use", amounts_to_json(use));
    json_put(document, "fair_share", amounts_to_json(team->share));
    json_put(document, "borrowed", amounts_to_json(borrowed));
    json_put(document, "waiting", amounts_to_json(waiting));
    json_put(document, "users", users_to_json(team, now_ms, &pending));
    json_put(document, "workloads",
             json_pack("{si si si}", "running", running, "over_quota", over, "pending", pending));
}
