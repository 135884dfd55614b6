/* Everybody gets a turn.
 *
 * While a waiting workload could not start anyway, later ones are free to fill the gaps. Once only
 * they stand in its way, what it needs is held for it. So it waits at most for those that were
 * there before it, and for one round of those that came after.
 *
 * A service may never end, and room that was held behind it would then stand idle for ever. So
 * while one is in the way, the room is held only from further services. The same goes for a task
 * that waits for others, which may need that very room. */
#include "sched/queue/private.h"

/* For one that is overdue, that is everybody who has started since its wait was counted. */
static bool has_passed(const struct ticket *running, const struct ticket *waiting)
{
    const struct turn *turn = &waiting->turn;

    /* It was started by an earlier server. */
    if (!running->serial)
        return running->workload->id > waiting->workload->id;
    return (turn->passed_at && running->serial >= turn->passed_at) ||
           (waiting->line->overdue &&
            workload_attempt(running->workload)->placed_ms >= turn->since_ms);
}

static bool is_passer(const struct search *search, const struct ticket *ticket)
{
    return has_passed(ticket, search->seeker);
}

static bool ends_by_itself(const struct ticket *ticket)
{
    return !is_service(ticket) && !ticket->waits_for_others;
}

static bool is_passer_that_ends(const struct search *search, const struct ticket *ticket)
{
    return ends_by_itself(ticket) && is_passer(search, ticket);
}

/* Nothing says when a job will end, so the guess is that the older do so sooner. */
static struct price price_of(const struct search *search, const struct ticket *ticket)
{
    return (struct price){1, !ends_by_itself(ticket),
                          (double)(workload_attempt(ticket->workload)->placed_ms - search->now_ms)};
}

/* What the jobs of its project that have passed it count for. */
struct passers {
    struct amounts covered, all, that_end;
};

static void add_passers(struct passers *passers, const struct tickets *tickets,
                        const struct ticket *waiting)
{
    const struct ticket *ticket;

    TAILQ_FOREACH(ticket, tickets, link) {
        if (!has_passed(ticket, waiting))
            continue;
        amounts_add(&passers->covered, ticket->charge,
                    ticket->covered && !ticket->waits_for_others);
        amounts_add(&passers->all, ticket->charge, 1);
        amounts_add(&passers->that_end, ticket->charge, ends_by_itself(ticket));
    }
}

static bool is_under_limit_without(const struct ticket *ticket, struct amounts gone)
{
    const struct team *team = ticket->user->team;
    struct amounts use = amounts_plus(team->use, room_held_under_limit(ticket));

    amounts_add(&use, gone, -1);
    return team_beyond_limit(team, use, ticket->charge) == N_RESOURCES;
}

static void hold_limit_and_quota(const struct ticket *ticket)
{
    struct team *team = ticket->user->team;

    amounts_add(&team->held_limit, ticket->charge, 1);
    amounts_add(&team->held_quota, ticket->charge, spec_needs_quota(&ticket->workload->spec));
}

void hold_in_project(const struct ticket *ticket, enum obstacle obstacle)
{
    struct team *team = ticket->user->team;
    struct amounts covered = amounts_plus(team->covered, team->held_quota);
    struct passers passers = {0};

    add_passers(&passers, &team->safe, ticket);
    add_passers(&passers, &team->exposed, ticket);
    amounts_add(&covered, passers.covered, -1);
    if (obstacle == OBSTACLE_QUOTA)
        amounts_add(&team->held_quota, ticket->charge,
                    team_beyond_quota(team, covered, ticket->charge) == N_RESOURCES);
    else if (is_under_limit_without(ticket, passers.that_end))
        hold_limit_and_quota(ticket);
    else if (is_under_limit_without(ticket, passers.all))
        amounts_add(&team->held_from_services, ticket->charge, 1);
}

static bool member_fits(const struct node *node, const struct member *member,
                        const struct resources *resources)
{
    for (size_t i = 0; i < member->n_gpus; i++) {
        const struct gpu *gpu = node_gpu(node, member->gpus[i].uuid);

        if (!gpu || fit_gpu(gpu, &resources->gpu) != GPU_FITS)
            return false;
    }
    return fit_node_now(node, resources) && fit_node_allows(node, resources);
}

static struct search search_for(struct scheduler *scheduler, const struct ticket *ticket,
                                bool behind_service, int64_t now_ms)
{
    return (struct search){scheduler, ticket, now_ms,
                           behind_service ? is_passer : is_passer_that_ends, price_of};
}

/* Room once chosen is kept, or a hold could hop between GPUs for ever and drain none. */
static bool room_still_serves(struct scheduler *scheduler, const struct ticket *ticket)
{
    struct search search = search_for(scheduler, ticket, ticket->turn.behind_service, 0);
    bool serves = true;

    search_begin(&search);
    for (size_t rank = 0; serves && rank < ticket->room.n_members; rank++) {
        const struct member *member = &ticket->room.members[rank];
        const struct node *node = cluster_node(scheduler->cluster, member->node);

        if (node)
            search_choose_all_on(&search, node);
        serves = node && member_fits(node, member, ticket_resources(ticket));
    }
    search_end(&search);
    free(search.chosen);
    return serves;
}

/* CPU and memory are held only once the GPUs are free, so that jobs without a GPU go on meanwhile.
 */
static struct attempt bookings_for(const struct cluster *cluster, const struct ticket *ticket)
{
    const struct gpu_request *request = &ticket_resources(ticket)->gpu;
    struct attempt bookings = {.members = xcalloc(ticket->room.n_members, sizeof(struct member)),
                               .n_members = ticket->room.n_members};
    bool gpus_are_free = true;

    for (size_t rank = 0; rank < bookings.n_members; rank++)
        gpus_are_free &= fit_count(cluster_node(cluster, ticket->room.members[rank].node), request,
                                   GPU_FITS) >= request->count;
    for (size_t rank = 0; rank < bookings.n_members; rank++) {
        struct member *member = &bookings.members[rank];

        *member = member_copy(&ticket->room.members[rank]);
        if (!gpus_are_free)
            member->cpu_millis = member->memory_bytes = member->disk_bytes = 0;
    }
    return bookings;
}

/* Replaces the ticket's room, if there is any that only such passers are in. */
static bool choose_room(struct scheduler *scheduler, struct ticket *ticket, bool behind_service,
                        int64_t now_ms)
{
    struct search search = search_for(scheduler, ticket, behind_service, now_ms);
    struct attempt room;

    search_begin(&search);

    bool found = search_room(&search, &room);

    search_end(&search);
    free(search.chosen);
    if (!found)
        return false;
    ticket_drop_room(ticket);
    ticket->room = room;
    ticket->turn.behind_service = behind_service;
    return true;
}

bool hold_room(struct scheduler *scheduler, struct ticket *ticket, int *n_searches_left,
               int64_t now_ms, struct attempt *ret_bookings)
{
    if (ticket->room.n_members && !room_still_serves(scheduler, ticket))
        ticket_drop_room(ticket);
    if ((!ticket->room.n_members || ticket->turn.behind_service) &&
        ((*n_searches_left)-- > 0 || ticket->line->overdue) &&
        !choose_room(scheduler, ticket, false, now_ms) && !ticket->room.n_members)
        choose_room(scheduler, ticket, true, now_ms);
    if (!ticket->room.n_members)
        return false;
    *ret_bookings = bookings_for(scheduler->cluster, ticket);
    if (!ticket->turn.behind_service)
        hold_limit_and_quota(ticket);
    return true;
}
