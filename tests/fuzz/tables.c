/* A CSV file as a trace's nodes, and as its tasks. */
#include "fuzz.h"

#include "model/trace.h"

static void as_nodes(const struct buf *input)
{
    struct trace trace = {0};
    struct error err;

    if (accepts(trace_read_nodes(&trace, "nodes", input, &err))) {
        struct cluster cluster = trace_cluster(&trace, NULL);
        int64_t n_gpus = 0;

        require(cluster.n_nodes == trace.n_nodes);
        for (const struct node *node = cluster.nodes; node < cluster.nodes + cluster.n_nodes;
             node++) {
            require(node->cpu_millis >= 0 && node->memory_bytes >= 0);
            require(node->n_gpus <= TRACE_MAX_GPUS_PER_NODE);
            n_gpus += (int64_t)node->n_gpus;
        }
        require(n_gpus == trace.n_gpus);
        cluster_clear(&cluster);
    }
    trace_clear(&trace);
}

static void as_tasks(const struct buf *input, bool for_replay)
{
    struct trace trace = {0};
    struct error err;
    bool accepted = accepts(trace_read_tasks(&trace, "tasks", input, for_replay, &err));

    for (size_t i = 0; accepted && i < trace.n_tasks; i++) {
        const struct trace_task *task = &trace.tasks[i];

        require(trace_task_demand(task) >= 0);
        require(task->resources.gpu.portion.request <= PORTION_WHOLE);
        if (for_replay)
            require(task->created_ms >= 0 &&
                    (task->ended_ms == UNSET || task->ended_ms >= task->scheduled_ms));
    }
    trace_clear(&trace);
}

void fuzz_one(const struct buf *input)
{
    as_nodes(input);
    as_tasks(input, false);
    as_tasks(input, true);
}
