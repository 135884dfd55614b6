#include "sched/simulate/replay.h"

#include "model/outcome.h"
#include "sched/scheduler.h"

#define NEVER INT64_MAX
#define LATEST_MS (INT64_MAX / 4)

struct job {
    struct ticket ticket; /* first, so that a ticket is its job; no workload unless it is active */
    const struct trace_task *task;
    int64_t work_left_ms, waited_ms;
    int64_t since_ms; /* when it last began to wait or to run */
    int64_t stop_ms;
};

struct stop {
    int64_t at_ms;
    struct job *job;
};

struct player {
    struct cluster cluster;
    struct scheduler *scheduler;
    bool whole_gpus;
    int64_t now_ms;

    struct job *jobs; /* in the order of their arrival */
    size_t n_jobs, n_arrived;
    struct stop *stops; /* a heap, in which a preempted job leaves a stale entry */
    size_t n_stops, stops_capacity;

    int (*n_on_card)[TRACE_MAX_GPUS_PER_NODE]; /* by node; the cluster's counts include holds */
    int64_t n_busy_gpus;
    int64_t *waits_ms; /* of the finished jobs */
    struct replay result;
};

static bool is_before(struct stop a, struct stop b)
{
    return a.at_ms != b.at_ms ? a.at_ms < b.at_ms : a.job < b.job;
}

static void plan_stop(struct player *player, struct job *job, int64_t at_ms)
{
    struct stop stop = {job->stop_ms = min_i64(at_ms, LATEST_MS), job};
    size_t at = player->n_stops++;

    if (player->n_stops > player->stops_capacity) {
        player->stops_capacity = 2 * player->n_stops;
        player->stops = xreallocarray(player->stops, player->stops_capacity, sizeof(stop));
    }
    for (; at > 0 && is_before(stop, player->stops[(at - 1) / 2]); at = (at - 1) / 2)
        player->stops[at] = player->stops[(at - 1) / 2];
    player->stops[at] = stop;
}

static struct stop take_stop(struct player *player)
{
    struct stop *stops = player->stops, first = stops[0], last = stops[--player->n_stops];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < player->n_stops; at = child) {
        child += child + 1 < player->n_stops && is_before(stops[child + 1], stops[child]);
        if (!is_before(stops[child], last))
            break;
        stops[at] = stops[child];
    }
    stops[at] = last;
    return first;
}

static void count_cards(struct player *player, const struct attempt *attempt, int sign)
{
    for (const struct member *member = attempt->members;
         member < attempt->members + attempt->n_members; member++) {
        int *counts =
            player->n_on_card[cluster_node(&player->cluster, member->node) - player->cluster.nodes];

        for (const struct booking *gpu = member->gpus; gpu < member->gpus + member->n_gpus; gpu++) {
            player->n_busy_gpus -= counts[gpu->index] > 0;
            counts[gpu->index] += sign;
            player->n_busy_gpus += counts[gpu->index] > 0;
        }
    }
}

/* A preempted job works on through its grace period, and loses nothing. */
static void on_decision(void *context, struct ticket *ticket, enum decision decision)
{
    struct player *player = context;
    struct job *job = (struct job *)ticket;
    struct workload *workload = ticket->workload;
    int64_t grace_end_ms = player->now_ms + workload->spec.grace_period_ms;

    if (decision == DECISION_START) {
        workload_attempt(workload)->started_ms = player->now_ms;
        workload_set_state(workload, STATE_RUNNING, NULL, NULL);
        job->waited_ms += player->now_ms - job->since_ms;
        job->since_ms = player->now_ms;
        count_cards(player, workload_attempt(workload), 1);
        plan_stop(player, job, player->now_ms + job->work_left_ms);
    } else if (decision == DECISION_PREEMPT && grace_end_ms < job->stop_ms) {
        plan_stop(player, job, grace_end_ms);
    }
}

static void arrive(struct player *player)
{
    struct job *job = &player->jobs[player->n_arrived++];
    const struct trace_task *task = job->task;
    struct workload *workload = job->ticket.workload = workload_new();
    struct spec *spec = &workload->spec;

    workload->id = (int64_t)player->n_arrived;
    workload->owner = xstrdup(task->user);
    workload->created_ms = job->since_ms = player->now_ms;
    spec->name = xstrdup(task->name);
    spec->project = xstrdup(task->project ? task->project : SPEC_DEFAULT_PROJECT);
    spec->type = TYPE_TRAINING;
    spec->priority = task->priority == UNSET ? SPEC_DEFAULT_PRIORITY : task->priority;
    spec->grace_period_ms = SPEC_DEFAULT_GRACE_MS;
    spec->resources = task->resources;
    spec->resources.gpu.model = xstrdup(task->resources.gpu.model);
    if (player->whole_gpus && spec->resources.gpu.count)
        spec->resources.gpu.portion.request = PORTION_WHOLE;
    scheduler_sync(player->scheduler, &job->ticket, true, player->now_ms);
}

static void stop(struct player *player, struct job *job)
{
    struct workload *workload = job->ticket.workload;
    const struct resources *resources = &workload->spec.resources;
    int64_t ran_ms = player->now_ms - job->since_ms;

    job->work_left_ms = player->now_ms == LATEST_MS ? 0 : job->work_left_ms - ran_ms;
    job->since_ms = player->now_ms;
    job->stop_ms = UNSET;
    player->result.booked_gpu_hours += (double)(resources_nodes(resources) * resources->gpu.count *
                                                resources->gpu.portion.request) /
                                       PORTION_WHOLE * (double)ran_ms / (double)HOUR_MS;
    count_cards(player, workload_attempt(workload), -1);
    cluster_release(&player->cluster, workload_attempt(workload));
    outcome_apply(&(struct outcome){OUTCOME_EXITED, .stopped = job->work_left_ms > 0,
                                    .signal = UNSET, .ended_ms = player->now_ms},
                  workload);
    scheduler_sync(player->scheduler, &job->ticket, true, player->now_ms);
    if (job->work_left_ms > 0) {
        player->result.n_preemptions++;
        return;
    }
    player->waits_ms[player->result.n_finished++] = job->waited_ms;
    player->result.span_ms = player->now_ms - player->jobs[0].task->created_ms;
    workload_free(take_ptr(&job->ticket.workload));
}

static int64_t next_arrival_ms(const struct player *player)
{
    return player->n_arrived < player->n_jobs ? player->jobs[player->n_arrived].task->created_ms
                                              : NEVER;
}

static void play(struct player *player)
{
    for (int64_t due_ms = NEVER;;) {
        int64_t next_ms = min_i64(min_i64(due_ms, next_arrival_ms(player)),
                                  player->n_stops ? player->stops[0].at_ms : NEVER);

        if (next_ms == NEVER)
            return;
        if (next_ms > player->now_ms)
            player->result.most_busy_gpus =
                max_i64(player->result.most_busy_gpus, player->n_busy_gpus);
        player->result.busy_gpu_hours +=
            (double)player->n_busy_gpus * (double)(next_ms - player->now_ms) / (double)HOUR_MS;
        player->now_ms = next_ms;
        while (player->n_stops && player->stops[0].at_ms == next_ms) {
            struct job *job = take_stop(player).job;

            if (job->stop_ms == next_ms)
                stop(player, job);
        }
        while (next_arrival_ms(player) == next_ms)
            arrive(player);
        due_ms = scheduler_decide(player->scheduler, next_ms, on_decision, player);
    }
}

static int earliest_first(const void *left, const void *right)
{
    const struct trace_task *a = ((const struct job *)left)->task;
    const struct trace_task *b = ((const struct job *)right)->task;

    if (a->created_ms != b->created_ms)
        return a->created_ms < b->created_ms ? -1 : 1;
    return (a > b) - (a < b);
}

static void list_jobs(struct player *player, const struct trace *trace, const bool *left_out)
{
    const struct trace_task *end = trace->tasks + trace->n_tasks;
    int64_t last_ms = 0;

    for (const struct trace_task *task = trace->tasks; task < end; task++)
        last_ms = max_i64(max_i64(last_ms, task->ended_ms),
                          max_i64(task->created_ms, task->scheduled_ms));
    for (const struct trace_task *task = trace->tasks; task < end; task++) {
        if (left_out[task - trace->tasks])
            continue;
        if (trace->has_scheduled_times && task->scheduled_ms == UNSET) {
            player->result.n_never_ran++;
            continue;
        }
        player->result.n_never_ended += task->ended_ms == UNSET;
        player->jobs[player->n_jobs++] =
            (struct job){.task = task,
                         .work_left_ms = (task->ended_ms == UNSET ? last_ms : task->ended_ms) -
                                         max_i64(task->created_ms, task->scheduled_ms),
                         .stop_ms = UNSET};
    }
    qsort(player->jobs, player->n_jobs, sizeof(*player->jobs), earliest_first);
}

static int shortest_first(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

    return (a > b) - (a < b);
}

/* Percentiles are by nearest rank. */
static void sum_up_waits(int64_t *waits_ms, struct replay *result)
{
    int64_t count = result->n_finished;
    double sum = 0;

    if (!count)
        return;
    qsort(waits_ms, count, sizeof(*waits_ms), shortest_first);
    for (int64_t i = 0; i < count; i++) {
        sum += (double)waits_ms[i];
        result->n_waited += waits_ms[i] > 0;
    }
    result->mean_wait_ms = (int64_t)(sum / (double)count);
    result->median_wait_ms = waits_ms[(count - 1) / 2];
    result->p95_wait_ms = waits_ms[(95 * count - 1) / 100];
    result->longest_wait_ms = waits_ms[count - 1];
}

struct replay replay_run(const struct trace *trace, const bool *left_out, enum packing packing,
                         bool whole_gpus)
{
    struct player player = {.cluster = trace_cluster(trace, NULL),
                            .whole_gpus = whole_gpus,
                            .jobs = xcalloc(trace->n_tasks, sizeof(*player.jobs)),
                            .n_on_card = xcalloc(trace->n_nodes, sizeof(*player.n_on_card)),
                            .waits_ms = xcalloc(trace->n_tasks, sizeof(*player.waits_ms))};

    player.scheduler = scheduler_new(&player.cluster, packing);
    list_jobs(&player, trace, left_out);
    play(&player);
    sum_up_waits(player.waits_ms, &player.result);
    for (struct job *job = player.jobs; job < player.jobs + player.n_jobs; job++) {
        if (job->ticket.workload) {
            player.result.n_never_started++;
            scheduler_withdraw(player.scheduler, &job->ticket, player.now_ms);
            workload_free(job->ticket.workload);
        }
    }
    scheduler_free(player.scheduler);
    cluster_clear(&player.cluster);
    free(player.jobs);
    free(player.stops);
    free(player.n_on_card);
    free(player.waits_ms);
    return player.result;
}
