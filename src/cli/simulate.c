/* `gpuslice simulate`: its flags and files. It needs no server. */
#include "cli/simulate.h"

#include "base/file.h"
#include "cli/command.h"
#include "model/document/csv.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_SEEDS 10
#define MAX_SEEDS 1000
#define MAX_FIRST_SEED 1000000000
#define MAX_INFLATION (10 * PORTION_WHOLE)

const struct option simulate_flags[] = {
    {0, "--nodes", NULL, "FILE", "CSV: sn,cpu_milli,memory_mib,gpu,model", .key = "nodes"},
    {0, "--tasks", NULL, "FILE", "CSV: name,cpu_milli,memory_mib,num_gpu,gpu_milli",
     .key = "tasks"},
    {0, "--policy", NULL, "NAME", "default, or best-fit or fgd to compare with", .key = "policy"},
    {0, "--in-order", .help = "offer each task once, in the file's order (default)",
     .key = "in-order"},
    {0, "--placements", NULL, "FILE", "with it, write where each task went, as CSV",
     .key = "placements"},
    {0, "--inflate", NULL, "RATIO", "shuffle and redraw tasks up to this demand: 1.3",
     .key = "inflate"},
    {0, "--seeds", NULL, "N", "with it, how many runs (default: 10)", .key = "seeds"},
    {0, "--first-seed", NULL, "N", "and the first one's seed (default: 1)", .key = "first-seed"},
    {0, "--replay", .help = "queue tasks at their times, with sharing and without",
     .key = "replay"},
    {0},
};

static const char *const policies[] = {
    [PACKING_DEFAULT] = "default", [PACKING_BEST_FIT] = "best-fit", [PACKING_FGD] = "fgd"};

struct input {
    const char *path;
    struct buf bytes;
    struct stat status;
};

struct study {
    struct strv flags; /* as NAME=VALUE */
    enum packing packing;
    int64_t inflation, n_seeds, first_seed; /* the first is 0 without --inflate */
    struct input nodes, tasks;
    struct trace trace;
    bool *hopeless;
    json_t *report;
};

static void study_clear(struct study *study)
{
    strv_clear(&study->flags);
    buf_clear(&study->nodes.bytes);
    buf_clear(&study->tasks.bytes);
    trace_clear(&study->trace);
    free(study->hopeless);
    json_decref(study->report);
}

static const char *flag(const struct study *study, const char *key)
{
    return strv_getenv(&study->flags, key);
}

static int check_flags(const struct invocation *call, const struct study *study, struct error *err)
{
    bool inflate = flag(study, "inflate"), replay = json_flag_at(call->fields, "replay");

    if (!flag(study, "nodes") || !flag(study, "tasks"))
        return error_invalid(err, "--%s is missing. Usage: gpuslice simulate %s",
                             flag(study, "nodes") ? "tasks" : "nodes", call->command->usage);
    if (text_equal(flag(study, "nodes"), "-") && text_equal(flag(study, "tasks"), "-"))
        return error_invalid(err, "only one of --nodes and --tasks can be read from stdin.");
    if (json_flag_at(call->fields, "in-order") + inflate + replay > 1)
        return error_invalid(err, "choose one of --in-order, --inflate and --replay.");
    if (flag(study, "placements") && (inflate || replay))
        return error_invalid(err, "--placements goes with --in-order.");
    if (text_equal(flag(study, "placements"), "-"))
        return error_invalid(err, "--placements needs a file, since the report goes to stdout.");
    if ((flag(study, "seeds") || flag(study, "first-seed")) && !inflate)
        return error_invalid(err, "seeds go with --inflate, as in: --inflate 1.3 --seeds 10");
    return 0;
}

static int read_count(const struct study *study, const char *key, int64_t least, int64_t most,
                      int64_t *count, struct error *err)
{
    const char *text = flag(study, key);

    if (text && (!text_to_count(text, count) || *count < least || *count > most))
        return error_invalid(
            err, "--%s %.100s: expected a whole number from %" PRId64 " to %" PRId64 ".", key, text,
            least, most);
    return 0;
}

static int read_flags(struct study *study, struct error *err)
{
    const char *policy = flag(study, "policy"), *inflate = flag(study, "inflate");

    while (policy && strcasecmp(policy, policies[study->packing]) != 0)
        if (++study->packing == ARRAY_LEN(policies))
            return error_invalid(err, "--policy %.100s: expected default, best-fit or fgd.",
                                 policy);
    if (inflate && (quantity_parse_thousandths(inflate, &study->inflation, err) < 0 ||
                    study->inflation <= 0 || study->inflation > MAX_INFLATION))
        return error_invalid(err,
                             "--inflate %.100s: expected the demand over the capacity, above 0 and "
                             "up to 10, such as 1.3 or 130%%.",
                             inflate);
    if (read_count(study, "seeds", 1, MAX_SEEDS, &study->n_seeds, err) < 0)
        return error_result(err);
    return read_count(study, "first-seed", 0, MAX_FIRST_SEED, &study->first_seed, err);
}

static int read_input(struct input *input, const char *path, struct error *err)
{
    bool is_stdin = text_equal(path, "-");
    auto_close int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 || fstat(fd, &input->status) < 0
                     ? -errno
                     : file_read_fd(fd, TRACE_MAX_BYTES, &input->bytes);

    input->path = is_stdin ? "stdin" : path;
    if (result == -EFBIG)
        return error_invalid(err, "%s is over %s. Leave out columns or rows.", input->path,
                             quantity_format_bytes(TRACE_MAX_BYTES).text);
    if (result < 0)
        return error_refuse(err, -result, "cannot read %s: %s.", input->path, strerror(-result));
    return 0;
}

static int read_trace(struct study *study, bool for_replay, struct error *err)
{
    struct input *nodes = &study->nodes, *tasks = &study->tasks;

    if (read_input(nodes, flag(study, "nodes"), err) < 0 ||
        read_input(tasks, flag(study, "tasks"), err) < 0 ||
        trace_read_nodes(&study->trace, nodes->path, &nodes->bytes, err) < 0)
        return error_result(err);
    return trace_read_tasks(&study->trace, tasks->path, &tasks->bytes, for_replay, err);
}

/* Usually a mistake in the files, such as a model that is spelt in two ways. */
static void warn_of_hopeless(struct study *study)
{
    const bool *hopeless = study->hopeless = offers_find_hopeless(&study->trace);
    const struct trace_task *first = NULL;
    int64_t count = 0;

    for (size_t i = 0; i < study->trace.n_tasks; i++)
        if (hopeless[i] && !count++)
            first = &study->trace.tasks[i];
    json_put(study->report, "never_fit", json_integer(count));
    if (first)
        output_note("%" PRId64 " task%s would not fit even on the empty cluster, such as \"%s\" "
                    "(GPU %s, CPU %s, memory %s).",
                    count, plural(count), first->name,
                    gpu_request_summary(&first->resources.gpu).text,
                    quantity_format_cpu(first->resources.cpu_millis.request).text,
                    quantity_format_bytes(first->resources.memory_bytes.request).text);
}

static void add_placement(void *context, const struct trace_task *task, const struct member *member)
{
    struct buf *out = context;

    csv_add_text(out, task->name);
    buf_puts(out, ",");
    csv_add_text(out, member ? member->node : "");
    buf_puts(out, ",");
    for (size_t i = 0; member && i < member->n_gpus; i++)
        buf_printf(out, "%s%d", i ? "|" : "", member->gpus[i].index);
    buf_puts(out, "\n");
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return S_ISREG(a->st_mode) && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static int write_placements(const struct study *study, const char *path, const struct buf *text,
                            struct error *err)
{
    struct stat status;

    if (stat(path, &status) == 0 && (is_same_file(&status, &study->nodes.status) ||
                                     is_same_file(&status, &study->tasks.status)))
        return error_invalid(err, "--placements %s would overwrite an input. Choose another name.",
                             path);

    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int result = fd < 0 ? -errno : file_write_all(fd, text->data, text->length);

    return result < 0 ? error_sys(err, -result, "cannot write %s", path) : 0;
}

static int run_in_order(struct study *study, struct error *err)
{
    const char *path = flag(study, "placements");
    auto_buf struct buf placements = {0};

    buf_puts(&placements, "name,node,gpus\n");

    struct standing standing =
        offers_in_order(&study->trace, study->packing, path ? add_placement : NULL, &placements);

    simulate_put_in_order(study->report, &standing);
    return path ? write_placements(study, path, &placements, err) : 0;
}

static int run_inflated(struct study *study, struct error *err)
{
    auto_free struct inflated *runs = xcalloc(study->n_seeds, sizeof(*runs));

    for (int64_t i = 0; i < study->n_seeds; i++)
        if (offers_inflated(&study->trace, study->packing, study->inflation, study->first_seed + i,
                            &runs[i], err) < 0)
            return error_result(err);
    json_put(study->report, "inflate", json_real((double)study->inflation / PORTION_WHOLE));
    simulate_put_inflated(study->report, runs, study->n_seeds, study->first_seed);
    return 0;
}

static void run_replay(struct study *study)
{
    struct replay shared = replay_run(&study->trace, study->hopeless, study->packing, false);
    struct replay whole = replay_run(&study->trace, study->hopeless, study->packing, true);

    simulate_put_replay(study->report, &shared, &whole);
}

int command_simulate(struct invocation *call, struct error *err)
{
    __attribute__((cleanup(study_clear))) struct study study = {
        .n_seeds = DEFAULT_SEEDS, .first_seed = 1, .report = json_object()};
    bool replay = json_flag_at(call->fields, "replay");
    const char *key;
    const json_t *value;

    /* A path need not be UTF-8. */
    json_object_foreach(call->fields, key, value) {
        auto_free char *text = json_to_bytes(value);

        strv_setenv(&study.flags, key, text);
    }
    if (check_flags(call, &study, err) < 0 || read_flags(&study, err) < 0 ||
        read_trace(&study, replay, err) < 0)
        return error_result(err);
    json_put(study.report, "simulated", json_true());
    json_put(study.report, "mode",
             json_text(replay            ? "replay"
                       : study.inflation ? "inflate"
                                         : "in-order"));
    json_put(study.report, "policy", json_text(policies[study.packing]));
    json_put(study.report, "nodes", json_integer((json_int_t)study.trace.n_nodes));
    json_put(study.report, "gpus", json_integer(study.trace.n_gpus));
    json_put(study.report, "tasks", json_integer((json_int_t)study.trace.n_tasks));
    warn_of_hopeless(&study);
    if (replay)
        run_replay(&study);
    else if ((study.inflation ? run_inflated(&study, err) : run_in_order(&study, err)) < 0)
        return error_result(err);
    if (!output_data(call->format, study.report))
        simulate_print(study.report);
    return EXIT_DONE;
}
