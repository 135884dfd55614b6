/* The machines, the projects and the running workloads, for Prometheus. docs/metrics.md lists the
 * names. Nothing here reads the store or waits for a job. */
#include "model/metrics.h"
#include "base/clock.h"
#include "control/private.h"

#include <inttypes.h>

/* Each has some twenty series. The figures of projects count the others too. */
#define MAX_LISTED_WORKLOADS 1000

/* Of one project's unfinished workloads. */
struct tally {
    int64_t n_by_state[N_STATES];
    int64_t n_firing, longest_wait_ms;
    struct rates gpus;
};

static void add_gpu(const struct subject *node, const struct gpu *gpu)
{
    auto_subject struct subject card =
        subject_within(node, "gpu_", "gpu", word_format("%d", gpu->index).text, NULL);
    auto_subject struct subject info =
        subject_within(&card, "gpu_", "uuid", gpu->uuid, "model", gpu->model, NULL);
    /* The figures of a card in trouble are those from before it. */
    bool healthy = !gpu->problem[0];

    metric_add(&info, "info", 1, IN_ONES, "The card's UUID and model.");
    metric_add(&card, "healthy", healthy, IN_ONES, "0 if a problem keeps work off the card.");
    metric_add(&card, "excluded", gpu->excluded, IN_ONES, "1 if an admin keeps work off the card.");
    metric_add(&card, "workloads", gpu->n_bookings, IN_ONES, "Workloads placed on the card.");
    metric_add(&card, "memory_usable_bytes", gpu->usable_mib ?: UNSET, IN_MIB,
               "Memory that can be booked.");
    metric_add(&card, "memory_booked_bytes", gpu->booked_mib, IN_MIB,
               "Memory that workloads have requested.");
    metric_add(&card, "memory_used_bytes", healthy ? gpu->used_mib : UNSET, IN_MIB,
               "Memory in use, by any process.");
    metric_add(&card, "memory_lent_bytes", healthy ? gpu->lent_mib : UNSET, IN_MIB,
               "Memory lent to workloads beyond their requests.");
    metric_add(&card, "memory_foreign_bytes", healthy ? gpu->foreign_mib : UNSET, IN_MIB,
               "Memory held by processes that gpuslice did not start.");
    metric_add(&card, "utilization_ratio", healthy ? gpu->utilization : UNSET, IN_PERCENT,
               "The part of the time in which the card runs kernels.");
}

static void add_node(const struct subject *server, const struct node *node)
{
    auto_subject struct subject self = subject_within(server, "node_", "node", node->name, NULL);
    auto_subject struct subject info =
        subject_within(&self, "node_", "driver_version", node->driver_version, "simulated",
                       node->simulated ? "true" : "false", NULL);

    metric_add(&info, "info", 1, IN_ONES, "The node's driver, and whether it is simulated.");
    metric_add(&self, "cpu_usable_cores", node->cpu_millis, IN_THOUSANDTHS,
               "Cores that can be booked.");
    metric_add(&self, "cpu_booked_cores", node->booked_cpu_millis, IN_THOUSANDTHS,
               "Cores that workloads have requested.");
    metric_add(&self, "memory_usable_bytes", node->memory_bytes, IN_ONES,
               "Host memory that can be booked.");
    metric_add(&self, "memory_booked_bytes", node->booked_memory_bytes, IN_ONES,
               "Host memory that workloads have requested.");
    metric_add(&self, "disk_usable_bytes", node->disk_bytes, IN_ONES,
               "Scratch space that can be booked.");
    metric_add(&self, "disk_booked_bytes", node->booked_disk_bytes, IN_ONES,
               "Scratch space that workloads have requested.");
    for (size_t i = 0; i < node->n_gpus; i++)
        add_gpu(&self, &node->gpus[i]);
}

static void add_booking(const struct control *control, const struct subject *job,
                        const struct live *live, size_t rank, size_t index)
{
    const struct workload *workload = live->workload;
    const struct member *member = &workload_attempt(workload)->members[rank];
    const struct booking *booking = &member->gpus[index];
    auto_subject struct subject self =
        subject_within(job, "workload_gpu_", "node", member->node, "gpu",
                       word_format("%d", booking->index).text, NULL);
    struct gpu_use use = {UNSET, UNSET};
    /* Only the first member is measured. */
    bool measured = rank == 0 && workload->state == STATE_RUNNING;

    if (measured)
        control->executor->calls->measure(control->executor, workload->id, index, &use);
    metric_add(&self, "memory_request_bytes", booking->request_mib, IN_MIB,
               "What the workload has booked of the card.");
    metric_add(&self, "memory_limit_bytes", booking->limit_mib, IN_MIB,
               "The most that it may hold, with loans.");
    metric_add(&self, "memory_used_bytes", use.used_mib, IN_MIB, "What it holds of the card.");
    metric_add(&self, "memory_peak_bytes", max_i64(use.peak_mib, booking->peak_mib), IN_MIB,
               "The most that this attempt has held.");
    metric_add(&self, "utilization_ratio",
               measured && usage_is_metered(live)
                   ? meter_utilization(live->meter, index, clock_wall_ms())
                   : UNSET,
               IN_PERCENT, "The part of the card's time in which it runs kernels.");
}

static void add_host_use(const struct control *control, const struct subject *job,
                         const struct live *live)
{
    const struct resources *resources = &live->workload->spec.resources;
    const struct attempt *attempt = workload_attempt(live->workload);
    struct present_use now = usage_present(control, live);

    metric_add(job, "cpu_request_cores", attempt->members->cpu_millis, IN_THOUSANDTHS,
               "Cores that the workload has booked.");
    metric_add(job, "cpu_limit_cores", resources->cpu_millis.limit, IN_THOUSANDTHS,
               "Its limit of cores, if it has one.");
    metric_add(job, "cpu_used_cores", now.cpu_millis, IN_THOUSANDTHS,
               "Cores that it kept busy between its latest samples.");
    metric_add(job, "cpu_busy_cores",
               usage_is_metered(live) ? meter_busy_millis(live->meter) : UNSET, IN_THOUSANDTHS,
               "The 90th percentile of that, over this attempt.");
    metric_add(job, "cpu_seconds_total", attempt->usage.cpu_ms, IN_THOUSANDTHS,
               "CPU time of this attempt.");
    metric_add(job, "memory_request_bytes", attempt->members->memory_bytes, IN_ONES,
               "Host memory that the workload has booked.");
    metric_add(job, "memory_limit_bytes", resources->memory_bytes.limit, IN_ONES,
               "Its limit of host memory, if it has one.");
    metric_add(job, "memory_used_bytes", now.memory_bytes, IN_ONES, "Host memory that it holds.");
    metric_add(job, "memory_peak_bytes", attempt->usage.memory_peak_bytes, IN_ONES,
               "The most host memory that this attempt has held.");
    metric_add(job, "disk_limit_bytes", attempt->members->disk_bytes ?: UNSET, IN_ONES,
               "Scratch space that it has booked and may fill, if it asked for any.");
    metric_add(job, "disk_used_bytes", now.disk_bytes, IN_ONES, "What its scratch space holds.");
    metric_add(job, "disk_peak_bytes", attempt->usage.disk_peak_bytes, IN_ONES,
               "The most that its scratch space has held in this attempt.");
}

/* What was not measured is neither used nor wasted. */
static void add_gpu_rates(const struct subject *subject, struct rates gpus)
{
    int64_t measured = gpus.booked - gpus.unmeasured;
    bool known = measured || !gpus.booked;

    metric_add(subject, "booked_gpus", gpus.booked, IN_MILLIONTHS, "GPUs that are booked.");
    metric_add(subject, "used_gpus", known ? gpus.used : UNSET, IN_MILLIONTHS,
               "Of those, the larger of the parts of the cards' memory and time in use.");
    metric_add(subject, "wasted_gpus", known ? measured - gpus.used : UNSET, IN_MILLIONTHS,
               "GPUs that are booked, measured and not used.");
}

static void add_workload(const struct control *control, const struct subject *server,
                         const struct live *live, struct rates gpus)
{
    const struct workload *workload = live->workload;
    const struct attempt *attempt = workload_attempt(workload);
    /* Without the id, so that the runs of one name continue the same series. */
    auto_subject struct subject job =
        subject_within(server, "workload_", "project", workload->spec.project, "owner",
                       workload->owner, "workload", workload->spec.name, NULL);
    auto_subject struct subject info =
        subject_within(&job, "workload_", "id", word_format("%" PRId64, workload->id).text,
                       "series", workload->series, NULL);

    metric_add(&info, "info", 1, IN_ONES, "The workload's id, and its name without a suffix.");
    metric_add(&job, "start_time_seconds", attempt->started_ms, IN_THOUSANDTHS,
               "When this attempt started, since 1970.");
    add_host_use(control, &job, live);
    if (attempt->members->n_gpus)
        add_gpu_rates(&job, gpus);
    for (size_t rank = 0; rank < attempt->n_members; rank++)
        for (size_t i = 0; i < attempt->members[rank].n_gpus; i++)
            add_booking(control, &job, live, rank, i);
    for (size_t i = 0; i < json_array_size(workload->alerts); i++) {
        const json_t *alert = json_array_get(workload->alerts, i);

        if (!alert_is_firing(alert))
            continue;

        auto_subject struct subject firing =
            subject_within(&job, "workload_", "kind", json_text_at(alert, "kind"), NULL);

        metric_add(&firing, "alert_firing", 1, IN_ONES, "Present while an alert is firing.");
    }
}

static void count(struct tally *tally, const struct workload *workload, struct rates gpus)
{
    tally->n_by_state[workload->state]++;
    tally->gpus.booked += gpus.booked;
    tally->gpus.used += gpus.used;
    tally->gpus.unmeasured += gpus.unmeasured;
    for (size_t i = 0; i < json_array_size(workload->alerts); i++)
        tally->n_firing += alert_is_firing(json_array_get(workload->alerts, i));
    if (workload->state == STATE_PENDING && !workload->n_attempts)
        tally->longest_wait_ms =
            max_i64(tally->longest_wait_ms, clock_wall_ms() - workload->created_ms);
}

static void add_amounts(const struct subject *project, const char *what, struct amounts amounts,
                        const char *help)
{
    metric_add(project, word_format("%s_gpus", what).text, amounts.of[RESOURCE_GPU], IN_MILLIONTHS,
               word_format("GPUs %s.", help).text);
    metric_add(project, word_format("cpu_%s_cores", what).text, amounts.of[RESOURCE_CPU],
               IN_THOUSANDTHS, word_format("Cores %s.", help).text);
    metric_add(project, word_format("memory_%s_bytes", what).text, amounts.of[RESOURCE_MEMORY],
               IN_ONES, word_format("Host memory %s.", help).text);
}

static void add_states(const struct subject *project, const struct tally *tally,
                       const json_t *n_ended)
{
    for (enum workload_state state = 0; state < N_STATES; state++) {
        const char *name = workload_state_name(state);
        auto_subject struct subject self = subject_within(project, "", "state", name, NULL);

        if (workload_state_is_final(state))
            metric_add(&self, "workloads_finished_total", max_i64(0, json_int_at(n_ended, name)),
                       IN_ONES, "Workloads that have finished since the server started.");
        else
            metric_add(&self, "workloads", tally->n_by_state[state], IN_ONES,
                       "Unfinished workloads. An array counts as its members.");
    }
}

static void add_project(const struct control *control, const struct subject *server,
                        const struct project *project, const struct tally *tally)
{
    auto_subject struct subject self =
        subject_within(server, "project_", "project", project->name, NULL);
    auto_json json_t *shown = json_object();

    scheduler_describe_project(control->scheduler, project->name, clock_wall_ms(), shown);

    struct amounts booked = amounts_from_json(json_at(shown, "use"));

    add_amounts(&self, "quota", amounts_from_json(json_at(shown, "quota")),
                "promised to the project");
    add_amounts(&self, "limit", project->limit, "that it may have at most, if that is limited");
    add_amounts(&self, "waiting", amounts_from_json(json_at(shown, "waiting")),
                "that its queued workloads ask for");
    add_gpu_rates(&self, tally->gpus);
    metric_add(&self, "cpu_booked_cores", booked.of[RESOURCE_CPU], IN_THOUSANDTHS,
               "Cores that its workloads have booked.");
    metric_add(&self, "memory_booked_bytes", booked.of[RESOURCE_MEMORY], IN_ONES,
               "Host memory that its workloads have booked.");
    metric_add(&self, "longest_wait_seconds", tally->longest_wait_ms, IN_THOUSANDTHS,
               "The age of its oldest pending workload that has never started.");
    metric_add(&self, "alerts_firing", tally->n_firing, IN_ONES, "Alerts that are firing.");
    add_states(&self, tally, json_object_get(control->n_ended, project->name));
}

void metrics_note_end(struct control *control, const struct workload *workload)
{
    const char *project = workload->spec.project, *state = workload_state_name(workload->state);

    if (workload_is_array(workload))
        return;
    if (!control->n_ended)
        control->n_ended = json_object();
    if (!json_object_get(control->n_ended, project))
        json_object_set_new(control->n_ended, project, json_object());

    json_t *counts = json_object_get(control->n_ended, project);

    json_put(counts, state, json_integer(max_i64(0, json_int_at(counts, state)) + 1));
}

void control_add_metrics(const struct control *control, json_t *families)
{
    const struct subject server = {families, ""};
    auto_free struct tally *tallies = xcalloc(control->n_projects, sizeof(*tallies));
    int64_t n_placed = 0;

    for (size_t i = 0; i < control->cluster.n_nodes; i++)
        add_node(&server, &control->cluster.nodes[i]);
    for (size_t i = 0; i < control->n_live; i++) {
        const struct live *live = control->live[i];
        const struct workload *workload = live->workload;
        struct rates gpus = {0};
        struct project *project;
        struct error ignored;

        if (workload_is_placed(workload)) {
            gpus =
                meter_rates(usage_is_metered(live) ? live->meter : NULL, workload, clock_wall_ms());
            if (n_placed++ < MAX_LISTED_WORKLOADS)
                add_workload(control, &server, live, gpus);
        }
        if (!workload_is_array(workload) &&
            control_find_project(control, workload->spec.project, &project, &ignored) == 0)
            count(&tallies[project - control->projects], workload, gpus);
    }
    metric_add(&server, "workloads_unlisted", max_i64(0, n_placed - MAX_LISTED_WORKLOADS), IN_ONES,
               "Placed workloads that have no series of their own, as there are too many.");
    for (size_t i = 0; i < control->n_projects; i++)
        add_project(control, &server, &control->projects[i], &tallies[i]);
}
