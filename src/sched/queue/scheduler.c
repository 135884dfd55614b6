/* The scheduler's life, and what it is told of the world. */
#include "model/settings.h"
#include "sched/queue/private.h"

struct scheduler *scheduler_new(struct cluster *cluster, enum packing packing)
{
    struct scheduler *scheduler = xcalloc(1, sizeof(*scheduler));

    scheduler->cluster = cluster;
    scheduler->packer = packer_new(packing);
    scheduler->patience_ms = SETTINGS_DEFAULT_PATIENCE_MS;
    scheduler->team_indexes = json_object();
    TAILQ_INIT(&scheduler->claims);
    TAILQ_INIT(&scheduler->leaving);
    scheduler_note_nodes(scheduler);
    return scheduler;
}

static void forget_projects(struct scheduler *scheduler)
{
    for (size_t i = 0; i < scheduler->n_projects; i++)
        project_clear(&scheduler->projects[i]);
    free(scheduler->projects);
}

void scheduler_free(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    scheduler_drop_kept_room(scheduler);
    lines_drop_empty(scheduler);
    teams_free(scheduler);
    forget_projects(scheduler);
    roster_forget(scheduler);
    packer_free(scheduler->packer);
    free(scheduler);
}

/* What a size comes to depends on the cards that there are. */
static void charge_anew(struct scheduler *scheduler, struct line *line)
{
    struct amounts charge =
        charge_of_request(scheduler->cluster, ticket_resources(line_head(line)));
    struct team *team = line->user->team;
    int64_t before = line->charge.of[RESOURCE_GPU], after = charge.of[RESOURCE_GPU];
    struct ticket *ticket;

    if (before == after)
        return;
    team->waiting.of[RESOURCE_GPU] += (after - before) * (int64_t)line->length;
    scheduler->n_fractional += line->length * ((after % ONE_GPU != 0) - (before % ONE_GPU != 0));
    line->charge.of[RESOURCE_GPU] = after;
    TAILQ_FOREACH(ticket, &line->tickets, link)
        ticket->charge = line->charge;
}

void scheduler_note_nodes(struct scheduler *scheduler)
{
    struct cluster *cluster = scheduler->cluster;
    struct line *line;

    cluster_touch(cluster);
    scheduler->capacity = (struct amounts){0};
    for (const struct node *node = cluster->nodes; node < cluster->nodes + cluster->n_nodes;
         node++) {
        amounts_add(&scheduler->capacity,
                    (struct amounts){{0, node->cpu_millis, node->memory_bytes}}, 1);
        /* Or the default project would be given what is promised to others. */
        for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->n_gpus; gpu++)
            scheduler->capacity.of[RESOURCE_GPU] += gpu->excluded || gpu->problem[0] ? 0 : ONE_GPU;
    }
    lines_drop_empty(scheduler);
    LIST_FOREACH(line, &scheduler->lines, link)
        charge_anew(scheduler, line);
    teams_set_quotas(scheduler, scheduler->projects, scheduler->n_projects);
    roster_forget(scheduler);
    scheduler->epoch++;
}

void scheduler_set_patience(struct scheduler *scheduler, int64_t patience_ms)
{
    scheduler->patience_ms = patience_ms;
}

void scheduler_set_projects(struct scheduler *scheduler, const struct project *projects,
                            size_t count)
{
    forget_projects(scheduler);
    scheduler->projects = xcalloc(count, sizeof(*projects));
    scheduler->n_projects = count;
    for (size_t i = 0; i < count; i++)
        scheduler->projects[i] = project_copy(&projects[i]);
    teams_set_quotas(scheduler, projects, count);
}

void scheduler_count_claims(struct scheduler *scheduler, int sign)
{
    const struct ticket *ticket;

    TAILQ_FOREACH(ticket, &scheduler->claims, link)
        (sign > 0 ? cluster_book : cluster_release)(scheduler->cluster, &ticket->room);
    (sign > 0 ? cluster_book : cluster_release)(scheduler->cluster, &scheduler->kept);
}

void scheduler_drop_claims(struct scheduler *scheduler, int64_t now_ms)
{
    for (struct ticket *ticket; (ticket = TAILQ_FIRST(&scheduler->claims));) {
        ticket_leave(scheduler, ticket, now_ms);
        ticket_enter(scheduler, ticket, TICKET_WAITING, now_ms);
    }
}

void scheduler_note_past(struct scheduler *scheduler, const struct workload *workload,
                         const struct attempt *attempt, int64_t now_ms)
{
    struct user *user = user_of(scheduler, workload);
    double share = dominant_share(charge_of_attempt(workload, attempt), scheduler->capacity);

    history_add_past(&user->history, share, attempt, now_ms);
    history_add_past(&user->team->history, share, attempt, now_ms);
}

struct amounts scheduler_capacity(const struct scheduler *scheduler)
{
    return scheduler->capacity;
}
