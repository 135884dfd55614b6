/* Times the overview of 1,000 GPUs, with four workloads on each and 2,000 that wait, from the
 * server's core to the text of its answer. The executor is a stand-in that starts nothing.
 *
 *     build/bench/overview */
#include "base/clock.h"
#include "base/file.h"
#include "control/views.h"

#include <stdio.h>
#include <time.h>

#define N_NODES 125
#define GPUS_EACH 8
#define N_WORKLOADS 6000
#define N_ROUNDS 21

static struct executor_events events;
static const struct caller caller = {.name = "user1", .admin = true};

static void ignore(struct executor *executor)
{
    (void)executor;
}

static void configure(struct executor *executor, const struct settings *settings)
{
    (void)executor, (void)settings;
}

static int admit(struct executor *executor, const struct workload *workload, struct error *err)
{
    (void)executor, (void)workload, (void)err;
    return 0;
}

static void take_note(struct executor *executor, const struct workload *workload, json_t *more)
{
    (void)executor, (void)workload, (void)more;
}

static json_t *means(struct executor *executor, const struct workload *workload)
{
    (void)executor, (void)workload;
    return json_object();
}

static bool measure(struct executor *executor, int64_t id, size_t gpu, struct gpu_use *ret_use)
{
    (void)executor, (void)gpu;
    *ret_use = (struct gpu_use){id, id};
    return true;
}

static void on_ready(void *context)
{
    (void)context;
}

static struct cluster make_cluster(void)
{
    struct cluster cluster = {xcalloc(N_NODES, sizeof(struct node)), N_NODES};

    for (int i = 0; i < N_NODES; i++) {
        struct gpu *gpus = xcalloc(GPUS_EACH, sizeof(*gpus));

        for (int j = 0; j < GPUS_EACH; j++) {
            gpus[j] = (struct gpu){j, .name = "NVIDIA A100-SXM4-40GB", .total_mib = 40960};
            snprintf(gpus[j].uuid, sizeof(gpus[j].uuid), "GPU-%d-%d", i, j);
            gpu_derive(&gpus[j]);
        }
        cluster.nodes[i] =
            (struct node){xasprintf("node-%03d", i), .cpu_millis = 128000,
                          .memory_bytes = MIB * MIB, .gpus = gpus, .n_gpus = GPUS_EACH};
    }
    return cluster;
}

static int occupy(struct control *control, struct error *err)
{
    auto_json json_t *list = json_array();

    events.nodes(events.context, make_cluster());
    for (int i = 0; i < N_WORKLOADS; i++)
        json_array_append_new(list, json_pack("{so s[s] s{ss}}", "name",
                                              json_textf("bert-finetune-%d", i), "command", "true",
                                              "resources", "gpu", "0.25"));
    if (control_submit(control, &caller, list, false, (struct viewer){0}, err) < 0)
        return error_result(err);
    for (int id = 1; id <= N_WORKLOADS; id++)
        events.started(events.context, id, id, clock_wall_ms());
    return 0;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const clock_t *)a > *(const clock_t *)b) -
           (*(const clock_t *)a < *(const clock_t *)b);
}

static int time_query(struct control *control, const char *title, struct overview_query query,
                      struct error *err)
{
    clock_t times[N_ROUNDS];
    size_t size = 0;

    for (int i = 0; i < N_ROUNDS; i++) {
        clock_t start = clock();
        json_t *overview;

        if (control_show_overview(control, &caller, &query, &overview, err) < 0)
            return error_result(err);

        auto_free char *text = json_compact(overview);

        json_decref(overview);
        times[i] = clock() - start;
        size = strlen(text);
    }
    qsort(times, N_ROUNDS, sizeof(*times), compare_times);

    clock_t median = times[N_ROUNDS / 2];

    printf("%-16s %6.1f ms of CPU %5zu KB\n", title, (double)median * 1000 / CLOCKS_PER_SEC,
           size / 1000);
    return 0;
}

int main(void)
{
    static const struct executor_calls calls = {.configure = configure,
                                                .resume = ignore,
                                                .refresh = ignore,
                                                .admit = admit,
                                                .launch = take_note,
                                                .warn = take_note,
                                                .means = means,
                                                .measure = measure};
    char path[] = "/tmp/gpuslice-overview-XXXXXX";
    struct home home = {.path = path, .fd = open(mkdtemp(path) ?: "", O_DIRECTORY | O_CLOEXEC)};
    struct executor executor = {&calls};
    struct control *control = NULL;
    struct store *store = NULL;
    struct error err;
    int result = store_open(home.fd, path, HOME_DATABASE, &store, &err)
                     ?: control_new(event_base_new(), store, &home, on_ready, NULL, &control, &err);

    if (result == 0) {
        events = control_executor_events(control);
        control_set_executor(control, &executor);
        result = occupy(control, &err)
                     ?: time_query(control, "brief=true", (struct overview_query){NULL, true, 20}, &err)
                     ?: time_query(control, "node=node-007", (struct overview_query){"node-007", false, 20}, &err)
                     ?: time_query(control, "everything", (struct overview_query){NULL, false, 20}, &err);
    }
    if (result < 0)
        fprintf(stderr, "%s\n", err.message);
    file_remove_tree(AT_FDCWD, path);
    return result < 0;
}
