/* Running tasks that wait for other tasks: what can start beside them, and the room that they are
 * to have again. */
#include "sched/queue/private.h"

static struct node empty_copy(const struct node *node, struct mig_card *cards)
{
    struct node copy = *node;

    copy.booked_cpu_millis = copy.booked_memory_bytes = copy.booked_disk_bytes = 0;
    copy.booked_ports = NULL;
    copy.n_booked_ports = copy.n_pods = 0;
    copy.stocks = xcalloc(node->n_stocks + 1, sizeof(*copy.stocks));
    for (size_t i = 0; i < node->n_stocks; i++)
        copy.stocks[i].has = node->stocks[i].has;
    copy.gpus = xcalloc(node->n_gpus + 1, sizeof(*copy.gpus));
    for (size_t i = 0; i < node->n_gpus; i++) {
        struct gpu *gpu = &copy.gpus[i];

        *gpu = node->gpus[i];
        gpu->booked_mib = gpu->foreign_mib = gpu->n_bookings = gpu->n_foreign_compute = 0;
        if (gpu->partitions) {
            cards[i] = *gpu->partitions;
            mig_card_forget_use(gpu->partitions = &cards[i]);
        }
    }
    return copy;
}

static struct node copy_with_only(const struct cluster *cluster, const struct node *node,
                                  struct stayers stayers, struct mig_card *cards)
{
    struct node copy = empty_copy(node, cards);

    for (size_t i = 0; i < stayers.count; i++) {
        const struct attempt *attempt = workload_attempt(stayers.tickets[i]->workload);

        for (size_t rank = 0; rank < attempt->n_members; rank++)
            if (cluster_node(cluster, attempt->members[rank].node) == node)
                node_count(&copy, &attempt->members[rank], 1);
    }
    return copy;
}

static bool is_free(const struct gpu *gpu, const struct booking *booking)
{
    if (!booking->mig_profile[0])
        return booking->whole ? fit_is_idle(gpu) : booking->request_mib <= fit_free_mib(gpu);
    for (size_t i = 0; gpu->partitions && i < gpu->partitions->n_present; i++) {
        const struct mig_presence *present = &gpu->partitions->present[i];

        if (text_equal(present->instance.uuid, booking->mig_uuid))
            return !present->booked && !present->busy;
    }
    return false;
}

static bool node_has_room(const struct node *node, const struct member *more)
{
    bool fits =
        more->cpu_millis <= fit_free_cpu(node) && more->memory_bytes <= fit_free_memory(node);

    for (const struct booking *booking = more->gpus; booking < more->gpus + more->n_gpus;
         booking++) {
        const struct gpu *gpu = node_gpu(node, booking->uuid);

        fits &= gpu && is_free(gpu, booking);
    }
    return fits;
}

/* Of `more` if that is given, and else of the request. */
static bool fits_on(const struct cluster *cluster, const struct node *node,
                    const struct resources *resources, const struct member *more,
                    struct stayers stayers)
{
    auto_free struct mig_card *cards = xreallocarray(NULL, node->n_gpus + 1, sizeof(*cards));
    struct node copy = copy_with_only(cluster, node, stayers, cards);
    bool fits = more ? node_has_room(&copy, more) : fit_node_now(&copy, resources);

    free(copy.gpus);
    free(copy.booked_ports);
    free(copy.stocks);
    return fits;
}

static bool project_has_room(const struct ticket *ticket, struct amounts charge,
                             struct stayers stayers)
{
    const struct team *team = ticket->user->team;
    struct amounts use = {0}, covered = {0};

    for (size_t i = 0; i < stayers.count; i++) {
        const struct ticket *other = stayers.tickets[i];

        amounts_add(&use, other->charge, other->user->team == team);
        amounts_add(&covered, other->charge, other->user->team == team && other->covered);
    }
    return team_beyond_limit(team, use, charge) == N_RESOURCES &&
           (!spec_needs_quota(&ticket->workload->spec) ||
            team_beyond_quota(team, covered, charge) == N_RESOURCES);
}

bool scheduler_fits_beside(const struct scheduler *scheduler, const struct ticket *ticket,
                           struct stayers stayers)
{
    const struct cluster *cluster = scheduler->cluster;
    const struct resources *resources = ticket_resources(ticket);
    int64_t n_lacking = resources_nodes(resources);

    for (size_t i = 0; i < cluster->n_nodes && n_lacking; i++)
        n_lacking -= fit_node_allows(&cluster->nodes[i], resources) &&
                     fits_on(cluster, &cluster->nodes[i], resources, NULL, stayers);
    return !n_lacking && project_has_room(ticket, ticket->charge, stayers);
}

bool scheduler_has_room_beside(const struct scheduler *scheduler, const struct ticket *ticket,
                               struct member more, struct stayers stayers)
{
    const struct node *node = cluster_node(scheduler->cluster, more.node);
    struct attempt added = {.members = &more, .n_members = 1};

    return node && fits_on(scheduler->cluster, node, NULL, &more, stayers) &&
           project_has_room(ticket, charge_of_attempt(ticket->workload, &added), stayers);
}

bool scheduler_has_room(struct scheduler *scheduler, const struct member *more)
{
    const struct node *node = cluster_node(scheduler->cluster, more->node);

    if (!node)
        return false;
    scheduler_count_claims(scheduler, 1);

    bool fits = node_has_room(node, more);

    scheduler_count_claims(scheduler, -1);
    return fits;
}

void scheduler_keep_room(struct scheduler *scheduler, const struct ticket *ticket,
                         const struct member *more)
{
    struct attempt *kept = &scheduler->kept;

    kept->members = xreallocarray(kept->members, kept->n_members + 1, sizeof(*kept->members));
    kept->members[kept->n_members++] = member_copy(more);
    scheduler->kept_for = mention_of(ticket);
}

void scheduler_drop_kept_room(struct scheduler *scheduler)
{
    scheduler->epoch += scheduler->kept.n_members > 0;
    attempt_clear(&scheduler->kept);
    scheduler->kept = (struct attempt){0};
    scheduler->kept_for = (struct mention){0};
}
